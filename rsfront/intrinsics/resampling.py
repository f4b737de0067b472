"""Separable bicubic resampling. The source indices and weights are cached for each pair of sizes."""

import functools
from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsfront.generated import Range, Shape
from rsfront.intrinsics.image_arguments import ImageArgument, OutputImage, scale_span, validate_image
from rsfront.intrinsics.lazy_dispatch import support_lazy_inputs
from rsfront.intrinsics.multipass import PassQueue
from rsfront.intrinsics.scripts import get_script
from rsfront.runtime.allocation import Allocation, as_image_shape
from rsfront.runtime.memory.buffer import Buffer

_TAP_COUNT = 4
# A row for each power of the fraction, and a column for each tap.
_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2


class _ResizePlan(NamedTuple):
    tables: dict[str, Buffer]  # by the names of the script's globals
    # For each output row, the first and last indices in `rows` that it reads.
    first_rows: list[int]
    last_rows: list[int]


def _compute_taps(old_size: int, new_size: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Returns, for each output index, the first source index and the four weights."""
    position = (np.arange(new_size) + 0.5) * old_size / new_size - 0.5
    floor = np.floor(position)
    weights = np.vander(position - floor, _TAP_COUNT, increasing=True) @ _CATMULL_ROM
    return floor.astype(np.int32) - 1, weights.astype(np.float32)


def _compute_clamped_taps(old_size: int, new_size: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Folds the weights of out-of-range taps into the edge pixel, so the four taps are always contiguous."""
    starts, weights = _compute_taps(old_size, new_size)
    clamped_starts, folded_weights = np.clip(starts, 0, max(old_size - _TAP_COUNT, 0)), np.zeros_like(weights)
    taps = np.clip(starts[:, None] + np.arange(_TAP_COUNT), 0, old_size - 1) - clamped_starts[:, None]
    np.add.at(folded_weights, (np.arange(new_size)[:, None], taps), weights)
    return clamped_starts, folded_weights


@functools.lru_cache(maxsize=16)
def _plan_resize(
    old_shape: tuple[int, ...], new_shape: tuple[int, ...], channels: int, scale: int
) -> _ResizePlan:
    (first_rows, row_weights), (columns, column_weights) = (
        _compute_taps(old_shape[0], new_shape[0]),
        _compute_clamped_taps(old_shape[1], new_shape[1]),
    )
    rows, indices = np.unique(
        np.clip(first_rows[:, None] + np.arange(_TAP_COUNT), 0, old_shape[0] - 1), return_inverse=True
    )
    row_taps = indices.reshape(-1, _TAP_COUNT).astype(np.int32)
    tables = {
        "rows": Allocation(rows.astype(np.int32), "int"),
        "columns": Allocation(columns * channels, "int"),
        "column_weights": Allocation(column_weights.T * scale, "float"),
        "row_taps": Allocation(row_taps, "int4"),
        "row_weights": Allocation(row_weights, "float4"),
    }
    buffers = {name: table._buffer for name, table in tables.items()}
    return _ResizePlan(buffers, row_taps[:, 0].tolist(), row_taps[:, -1].tolist())


def _describe_result(source: ImageArgument, shape: Shape | None, out: Any) -> ImageArgument:
    if shape is None and out is None:
        raise TypeError("resize needs shape=(height, width), or out=")
    size = validate_image(out, "out", rank=2).shape if shape is None else as_image_shape(shape)
    if 0 in source.shape and 0 not in size:
        raise ValueError(f"image has {source.shape} cells, but needs at least one")
    return source._replace(shape=size)


@support_lazy_inputs("it reads neighbouring pixels")
def resize(
    image: Any,
    shape: Shape | None = None,
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    device: str | None = None,
) -> Any:
    """Resamples `image` to `shape`, which is (height, width), or to the shape of `out`, by Catmull-Rom."""
    source = validate_image(image, "image", rank=2)
    like = _describe_result(source, shape, out)
    output = OutputImage(out, like, x, y)
    if output.is_empty:
        return output.result
    scalar, channels, (start, end) = source.scalar_type, output.channels, output.y
    is_fixed, is_narrow = int(scalar == "uchar"), int(source.shape[1] < _TAP_COUNT)
    script = get_script(
        "resize", device, SCALAR=scalar, CHANNELS=channels, FIXED_POINT=is_fixed, NARROW=is_narrow
    )
    tables, first_rows, last_rows = _plan_resize(source.shape, like.shape, channels, 64 if is_fixed else 1)
    with PassQueue(script) as passes:
        passes.bind_tables(**tables)
        passes.bind_temporarily(image=output.view_source_rows(source, scalar))
        row_count = last_rows[end - 1] - first_rows[start] + 1
        band = passes.allocate_band(
            "short" if is_fixed else "float", like.shape[1] * channels, row_count, _TAP_COUNT
        )
        rows = output.view_rows(scalar)
        while start < end:
            passes.set_globals(first_row=(top := first_rows[start]))
            stop = bisect_left(last_rows, top + band.shape[0], start, end)
            passes.launch_kernel("filter_rows", None, output.x, (0, last_rows[stop - 1] + 1 - top))
            passes.launch_kernel("filter_columns", rows, scale_span(output.x, channels), (start, stop))
            start = stop
    return output.result
