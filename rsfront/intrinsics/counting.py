"""Histograms of 8-bit images."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rsfront.generated import Range
from rsfront.intrinsics.image_arguments import ImageArgument, read_numbers, validate_image
from rsfront.intrinsics.lazy_dispatch import support_lazy_inputs
from rsfront.intrinsics.scripts import get_script
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.elements import get_element
from rsfront.runtime.launch.arguments import check_writable
from rsfront.runtime.memory import host_arrays


def _get_output_format(out: Any, source: ImageArgument, max_channels: int) -> tuple[int, np.dtype[Any]]:
    """Returns the number of channels to count, and the dtype of the result."""
    if out is None:
        return max_channels, _get_counter_dtype(source)
    if isinstance(out, Allocation):
        dtype, shape = out.element.dtype, out.shape + out.element.lanes
    else:
        check_writable(array := host_arrays.as_host_or_device_array(out, "out"))
        dtype, shape = array.dtype, array.shape
    if dtype not in (np.int32, np.uint32, np.int64, np.uint64):
        raise TypeError(f"out has dtype {dtype}, but needs int32, uint32, int64 or uint64")
    allowed = [(256,), *((256, channels) for channels in range(2, max_channels + 1))]
    if shape not in allowed:
        raise ValueError(f"out has shape {shape}, but needs {' or '.join(map(str, allowed))}")
    return allowed.index(shape) + 1, dtype


def _get_counter_dtype(source: ImageArgument) -> np.dtype[Any]:
    """Returns a dtype that cannot overflow even if every pixel is in one bin."""
    return np.dtype(np.uint32 if math.prod(source.shape) < 2**32 else np.uint64)


def _prepare_script(source: ImageArgument, channel_count: int, device: str | None) -> Any:
    counter = get_element(_get_counter_dtype(source))
    defines = {"CHANNELS": source.channels, "COUNTED_CHANNELS": channel_count, "COUNTER": counter.name}
    script = get_script("histogram", device, **defines)
    script.counts = np.zeros(channel_count * 256, counter.dtype)
    return script


def _store_counts(script: Any, source: ImageArgument, out: Any, dtype: np.dtype[Any]) -> Any:
    counts = script.counts.reshape(-1, 256)
    if dtype != counts.dtype and (max_count := int(counts.max())) > np.iinfo(dtype).max:
        raise OverflowError(f"out has dtype {dtype}, which cannot hold the count {max_count}; use uint64")
    columns, lanes = (counts[0], "") if len(counts) == 1 else (counts.T, len(counts))
    columns = columns.astype(dtype, order="C")
    if out is None:
        return columns if source.is_on_host else Allocation(columns, f"{get_element(dtype).name}{lanes}")
    if isinstance(out, Allocation):
        out[...] = columns
    else:
        storage = host_arrays.borrow_storage(host_arrays.as_host_or_device_array(out, "out"), "out")
        storage.get_host_bytes(write=True, discard=True)[:] = columns.ravel().view(np.uint8)
        storage.write_back()
    return out


@support_lazy_inputs("it is a reduction", lambda _: None)
def histogram(
    image: Any,
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    z: Range = None,
    device: str | None = None,
) -> Any:
    """Counts the values of an 8-bit image. The result has shape (256,), or (256, channels).

    Counts are uint32, or uint64 for an image of 2**32 pixels or more. Raises OverflowError if a count
    does not fit the dtype of `out`.
    """
    source = validate_image(image, "image", ["uchar"])
    channel_count, dtype = _get_output_format(out, source, source.channels)
    script = _prepare_script(source, channel_count, device)
    script.count_channels(source.array, x=x, y=y, z=z)
    return _store_counts(script, source, out, dtype)


@support_lazy_inputs("it is a reduction", lambda _: None)
def histogram_dot(
    image: Any,
    weights: ArrayLike = (0.299, 0.587, 0.114, 0),
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    z: Range = None,
    device: str | None = None,
) -> Any:
    """Returns the histogram of each pixel's dot product with `weights`: by default, of its luminance."""
    source, coefficients = validate_image(image, "image", ["uchar"]), read_numbers(weights, "weights")
    # Weights that were rounded to float32 may sum to slightly more than 1.
    if (
        coefficients.ndim != 1
        or coefficients.size > 4
        or not (np.all(coefficients >= 0) and coefficients.sum() <= 1 + 1e-6)
    ):
        raise ValueError(f"weights is {weights!r}, but needs up to 4 numbers >= 0, whose sum is at most 1")
    channel_count, dtype = _get_output_format(out, source, 1)
    script = _prepare_script(source, channel_count, device)
    script.weights = [int(256 * coefficient + 0.5) for coefficient in (*coefficients, 0, 0, 0, 0)[:4]]
    script.count_weighted_sum(source.array, x=x, y=y, z=z)
    return _store_counts(script, source, out, dtype)
