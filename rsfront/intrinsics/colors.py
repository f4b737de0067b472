"""Per-pixel intrinsics. Each is a single kernel launch, so it can be fused with other kernels."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsfront.generated import Range
from rsfront.intrinsics.image_arguments import ImageArgument, read_numbers, validate_image
from rsfront.intrinsics.scripts import get_script
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.elements import get_element
from rsfront.runtime.memory import host_arrays, pillow_images

_LUMA = (0.299, 0.587, 0.114)
COLOR_MATRICES: Mapping[str, tuple[tuple[float, ...], ...]] = MappingProxyType(
    {
        "greyscale": (_LUMA, _LUMA, _LUMA),
        "rgb_to_yuv": (_LUMA, (-0.14713, -0.28886, 0.436), (0.615, -0.51499, -0.10001)),
        "yuv_to_rgb": ((1, 0, 1.13983), (1, -0.39465, -0.5806), (1, 2.03211, 0)),
    }
)
BLEND_MODES = (
    *("clear", "src", "dst", "src_over", "dst_over", "src_in", "dst_in", "src_out", "dst_out"),
    *("src_atop", "dst_atop", "xor", "multiply", "add", "subtract"),
)
_TRUNCATION_BIAS = 1 / 1024  # keeps an integer result from being truncated to the one below


def _expand_matrix(argument: ArrayLike | str) -> NDArray[np.float64]:
    if isinstance(argument, str) and argument not in COLOR_MATRICES:
        raise ValueError(f"matrix is {argument!r}, but the presets are {', '.join(COLOR_MATRICES)}")
    rows = read_numbers(COLOR_MATRICES[argument] if isinstance(argument, str) else argument, "matrix")
    if rows.shape in ((9,), (16,)):
        rows = rows.reshape(3 if rows.size == 9 else 4, -1).T
    if rows.ndim != 2 or not 1 <= min(rows.shape) <= max(rows.shape) <= 4:
        raise ValueError(
            f"matrix has shape {rows.shape}, but needs 1 to 4 rows and columns, or 9 or 16 numbers"
        )
    matrix = np.eye(4)
    matrix[: len(rows)] = 0
    matrix[: len(rows), : rows.shape[1]] = rows
    return matrix


def color_matrix(
    image: Any,
    matrix: ArrayLike | str,
    add: ArrayLike = (),
    *,
    element: Any = None,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    z: Range = None,
    device: str | None = None,
) -> Any:
    """Returns `matrix @ pixel + add`, with bytes normalised to [0, 1]. Channels with no row pass through.

    `matrix` is a sequence of rows, 9 or 16 numbers in column-major order, or a key of COLOR_MATRICES.
    `element`, such as "float4", is the result's element; the default is that of `out`, or else of `image`.
    """
    source, weights, addends = (
        validate_image(image, "image"),
        _expand_matrix(matrix),
        read_numbers(add, "add"),
    )
    if addends.ndim != 1 or addends.size > 4:
        raise ValueError(f"add has shape {addends.shape}, but needs up to 4 numbers, one for each channel")
    result = source if out is None else validate_image(out, "out")
    if element is not None:
        result = result._replace(element=get_element(element))
        if result.scalar_type not in ("uchar", "float") or result.channels > 4:
            raise ValueError(f"element is {element!r}, but needs 1 to 4 channels of uchar or float")
    offsets = np.zeros(4)
    offsets[: addends.size] = addends
    is_same_type = source.scalar_type == result.scalar_type
    keeps_alpha = is_same_type and source.channels == 4 and [*weights[3], offsets[3]] == [0, 0, 0, 1, 0]
    if result.scalar_type == "uchar":
        offsets = offsets * 255 + (_TRUNCATION_BIAS if is_same_type else 0.5)
    if not is_same_type:
        weights *= 255 if result.scalar_type == "uchar" else 1 / 255
    script = get_script(
        "color_matrix",
        device,
        SCALAR=source.scalar_type,
        CHANNELS=source.channels,
        RESULT=result.scalar_type,
        RESULT_CHANNELS=result.channels,
        KEEPS_ALPHA=int(keeps_alpha),
    )
    script.matrix, script.add = weights.astype(np.float32).ravel(), offsets.astype(np.float32)
    return script.color_matrix(source.array, out=out, x=x, y=y, z=z)


def _reject_straight_alpha(image: Any, name: str, mode: str) -> None:
    """Raises TypeError if `image` is a PIL image whose colours would change if they were premultiplied."""
    if not (pillow_images.is_image(image) and image.has_transparency_data):
        return
    if pillow_images.convert_to_array(image, name)[..., -1].min(initial=255) < 255:
        raise TypeError(
            f"{name} is a PIL image of mode {image.mode} with straight alpha, but mode {mode!r} needs "
            f"premultiplied alpha; pass np.asarray({name}.convert('RGBA').convert('RGBa')), and convert "
            f"the result back with Image.frombytes('RGBa', {name}.size, result).convert('RGBA')"
        )


def blend(
    src: Any,
    dst: Any,
    mode: str = "src_over",
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    z: Range = None,
    device: str | None = None,
) -> Any:
    """Combines two 8-bit RGBA images by `mode`, one of BLEND_MODES. `out=dst` blends in place.

    The over, atop, in and out modes take and return premultiplied alpha. They raise TypeError for a
    PIL image that is not opaque, since its alpha is straight.
    """
    if mode not in BLEND_MODES:
        raise ValueError(f"mode is {mode!r}, but needs to be one of {', '.join(BLEND_MODES)}")
    operand, _, operator = mode.partition("_")
    for name, image in (("src", src), ("dst", dst)):
        if operator in ("over", "atop") or (operator and name == operand):  # else only its alpha is used
            _reject_straight_alpha(image, name, mode)
    return getattr(get_script("blend", device), mode)(src, dst, out=out, x=x, y=y, z=z)


def _read_byte_table(table: ArrayLike, name: str) -> NDArray[np.uint8]:
    array = host_arrays.read_values(table, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}, but needs to hold integers from 0 to 255")
    if array.dtype != np.uint8 and array.size and not 0 <= array.min() <= array.max() <= 255:
        raise ValueError(f"{name} has values from {array.min()} to {array.max()}, but needs 0 to 255")
    return array.astype(np.uint8, copy=False)


def lut(
    image: Any,
    table: ArrayLike,
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    z: Range = None,
    device: str | None = None,
) -> Any:
    """Maps each channel of an 8-bit image through a lookup table.

    A `table` of shape (256,) maps every channel. One of (256, n) maps the first n; the rest pass through.
    """
    source, columns = validate_image(image, "image", ["uchar"]), _read_byte_table(table, "table")
    if columns.shape == (256,):
        columns = np.broadcast_to(columns[:, None], (256, source.channels))
    if columns.ndim != 2 or len(columns) != 256 or not 1 <= columns.shape[1] <= source.channels:
        raise ValueError(
            f"table has shape {columns.shape}, but needs (256,) or up to (256, {source.channels})"
        )
    script = get_script("lut", device, CHANNELS=source.channels, MAPPED_CHANNELS=columns.shape[1])
    script.tables = columns.T.ravel()
    return script.lut(source.array, out=out, x=x, y=y, z=z)


def _read_3d_table(table: Any) -> ImageArgument:
    if not (isinstance(table, Allocation) or getattr(table, "shape", ())[3:] == (4,)):
        table = _read_byte_table(table, "table")
        if table.ndim == 4 and table.shape[-1] == 3:
            table = np.pad(table, [(0, 0)] * 3 + [(0, 1)])
    table_image = validate_image(table, "table", ["uchar"], rank=3)
    if table_image.element.size != 4 or 0 in table_image.shape:
        raise ValueError(
            f"table has {table_image.shape} cells of {table_image.element.name}, "
            "but needs at least one uchar3 or uchar4"
        )
    return table_image


def lut3d(
    image: Any,
    table: Any,
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    z: Range = None,
    device: str | None = None,
) -> Any:
    """Maps colours by trilinear interpolation in `table[blue, green, red]`. Alpha passes through."""
    source, table_image = validate_image(image, "image", ["uchar"]), _read_3d_table(table)
    if source.channels < 3:
        raise ValueError(f"image has cells of {source.element.name}, but needs 3 or 4 channels")
    script = get_script("lut3d", device, CHANNELS=source.channels)
    script.table = table_image.array
    try:
        return script.lut3d(source.array, out=out, x=x, y=y, z=z)
    finally:
        script.table = None  # the cached script must not keep the caller's array alive
