"""Runs the multi-kernel intrinsics on Dask arrays, one chunk at a time."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rsfront.chunked.geometry import ChunkRegion
from rsfront.chunked.task_graph import ChunkGrid, reject_out_argument
from rsfront.intrinsics.image_arguments import validate_image
from rsfront.runtime.launch.arguments import parse_spans
from rsfront.runtime.launch.request import Span
from rsfront.runtime.memory.storage import Array


def _filter_chunk(
    run_intrinsic: Callable[..., Array],
    spans: Sequence[Span],
    region: ChunkRegion,
    _: Any,
    windows: Sequence[Array],
) -> Array:
    """A window lacks a halo only at the image's edge, where the filter's edge clamping is correct."""
    x, y, _ = region.clip_spans(spans, region.window_start)
    offsets = (start - window_start for start, window_start in zip(region.start, region.window_start))
    interior = tuple(slice(offset, offset + size) for offset, size in zip(offsets, region.shape))
    return run_intrinsic(image=windows[0], x=x, y=y)[interior]


def _count_chunk(
    run_intrinsic: Callable[..., Array],
    spans: Sequence[Span],
    region: ChunkRegion,
    blocks: Sequence[Array],
    _: Any,
) -> Array:
    counts = run_intrinsic(image=blocks[0], **dict(zip("xyz", region.clip_spans(spans, region.start))))
    return counts[(None,) * len(region.shape)].astype(np.uint64)


def map_intrinsic(function: Callable[..., Array], arguments: dict[str, Any], halo: int | None) -> Any:
    """A `halo` of None means a histogram, whose counts are summed as uint64."""
    reject_out_argument(arguments.pop("out"))
    image = validate_image(arguments.pop("image"), "image", rank=None if halo is None else 2)
    spans = parse_spans([arguments.pop(axis, None) for axis in "xyz"], image.shape)
    run_intrinsic, rank = functools.partial(function, **copy.deepcopy(arguments)), len(image.shape)
    # A dry run validates the other arguments now, instead of on a worker.
    empty_result = run_intrinsic(image=np.empty((0,) * rank + image.element.lanes, image.element.dtype))
    grid, name = ChunkGrid(image.array, rank, halo or 0), function.__name__
    if halo is None:
        count_chunk = functools.partial(_count_chunk, run_intrinsic, spans)
        chunk_counts = grid.map_chunks(
            name, count_chunk, [image.array], [], np.dtype(np.uint64), empty_result.shape, is_reduction=True
        )
        return chunk_counts.sum(tuple(range(rank)))
    return grid.map_chunks(
        name,
        functools.partial(_filter_chunk, run_intrinsic, spans),
        [],
        [image.array],
        empty_result.dtype,
        empty_result.shape[2:],
    )
