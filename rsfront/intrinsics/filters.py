"""Stencil intrinsics: blur and convolution, with coordinates clamped to the image's edges."""

import functools
import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsfront.generated import Range
from rsfront.intrinsics.image_arguments import OutputImage, read_numbers, scale_span, validate_image
from rsfront.intrinsics.lazy_dispatch import support_lazy_inputs
from rsfront.intrinsics.multipass import PassQueue
from rsfront.intrinsics.scripts import get_script
from rsfront.runtime.conversion import convert_numbers
from rsfront.support.message_format import describe_type

_MAX_FIXED_POINT_RADIUS = 25  # above this, the rounding errors of a 16-bit sum could exceed 1 in the result
_ROW_ALIGNMENT = 32  # cells


def _compute_pixel_radius(radius: float) -> int:
    if not isinstance(radius, Real):
        raise TypeError(f"radius is {describe_type(radius)}, but needs to be a number")
    if not 0 < radius < math.inf:
        raise ValueError(f"radius is {radius}, but needs to be finite and above 0")
    return math.ceil(radius)


@functools.lru_cache(maxsize=64)
def _compute_gaussian_weights(radius: float, is_fixed_point: bool) -> NDArray[Any]:
    """Returns half of the symmetric kernel, centre first. Fixed-point weights have 16 fractional bits."""
    weights = np.exp(-0.5 * (np.arange(math.ceil(radius) + 1) / (0.4 * radius + 0.6)) ** 2)
    weights /= 2 * weights.sum() - weights[0]
    if not is_fixed_point:
        return np.asarray(weights, np.float32)
    fixed_weights = np.zeros(_MAX_FIXED_POINT_RADIUS + 1, np.uint16)
    fixed_weights[1 : len(weights)] = np.rint(weights[1:] * 65536)
    fixed_weights[0] = 65536 - 2 * int(fixed_weights.sum())
    return fixed_weights


@support_lazy_inputs(
    "it reads neighbouring pixels", lambda arguments: _compute_pixel_radius(arguments["radius"])
)
def blur(
    image: Any,
    radius: float = 5,
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    device: str | None = None,
) -> Any:
    """Applies a Gaussian blur with a sigma of `0.4 * radius + 0.6`, truncated at `ceil(radius)` pixels."""
    source, pixel_radius = validate_image(image, "image", rank=2), _compute_pixel_radius(radius)
    output = OutputImage(out, source, x, y)
    if output.is_empty:
        return output.result
    scalar, channels, width = source.scalar_type, output.channels, source.shape[1]
    is_fixed_point = scalar == "uchar" and pixel_radius <= _MAX_FIXED_POINT_RADIUS
    script = get_script("blur", device, SCALAR=scalar, CHANNELS=channels, FIXED_POINT=int(is_fixed_point))
    margin, row_length = (
        length + -length % _ROW_ALIGNMENT for length in (pixel_radius * channels, width * channels)
    )
    script.weights = _compute_gaussian_weights(float(radius), is_fixed_point)
    if not is_fixed_point:
        script.truncation_bias = 1 / 64 if scalar == "uchar" else 0
    start, end = scale_span(
        (max(output.x[0] - pixel_radius, 0), min(output.x[1] + pixel_radius, width)), channels
    )
    with PassQueue(script) as passes:
        passes.set_globals(radius=pixel_radius, margin=margin)
        passes.bind_temporarily(image=output.view_source_rows(source, scalar))
        band = passes.allocate_band(
            "ushort" if is_fixed_point else "float", row_length + 2 * margin, output.y[1] - output.y[0]
        )
        rows = output.view_rows(scalar)
        for top in range(*output.y, band.shape[0]):
            bottom = min(top + band.shape[0], output.y[1])
            passes.set_globals(first_row=top)
            passes.launch_kernel("filter_columns", band, (start + margin, end + margin), (0, bottom - top))
            passes.launch_kernel("filter_rows", rows, scale_span(output.x, channels), (top, bottom))
    return output.result


def _read_square_weights(weights: ArrayLike) -> NDArray[np.float32]:
    array = read_numbers(weights, "weights")
    if array.shape not in ((3, 3), (5, 5), (9,), (25,)):
        raise ValueError(f"weights has shape {array.shape}, but needs 3x3 or 5x5, as rows or flat")
    size = math.isqrt(array.size)
    return convert_numbers(array, np.dtype(np.float32), "weights", "float").reshape(size, size)


@support_lazy_inputs(
    "it reads neighbouring pixels", lambda arguments: len(_read_square_weights(arguments["weights"])) // 2
)
def convolve(
    image: Any,
    weights: ArrayLike,
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    device: str | None = None,
) -> Any:
    """Correlates `image` with 3x3 or 5x5 `weights`, as rows or flat. As on Android, they are not flipped."""
    source, matrix = validate_image(image, "image", rank=2), _read_square_weights(weights)
    output, scalar = OutputImage(out, source, x, y), source.scalar_type
    if output.is_empty:
        return output.result
    script = get_script("convolve", device, SCALAR=scalar, CHANNELS=output.channels, SIZE=len(matrix))
    script.weights = matrix.ravel()
    with PassQueue(script) as passes:
        passes.bind_temporarily(image=output.view_source_rows(source, scalar))
        passes.launch_kernel(
            "convolve", output.view_rows(scalar), scale_span(output.x, output.channels), output.y
        )
    return output.result
