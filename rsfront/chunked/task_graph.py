"""Splits a launch into chunks, and builds the Dask graph that passes each chunk its blocks and windows."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from rsfront.chunked.geometry import ChunkRegion
from rsfront.runtime.cpu.executor import is_single_threaded
from rsfront.runtime.memory.buffer import Shape
from rsfront.runtime.memory.dask_arrays import is_dask_array
from rsfront.runtime.memory.storage import Array

# Takes the chunk's region, the blocks of the inputs and the windows.
ChunkFunction = Callable[[ChunkRegion, Sequence[Array], Sequence[Array]], Array]


def _import_dask() -> tuple[Any, Any]:
    """Returns `dask` and `dask.array`, which are optional dependencies."""
    import dask.array.overlap  # noqa: PLC0415

    return dask, dask.array


def defer_call(method: Callable[..., Array], receiver: object, array: Any, dtype: np.dtype[Any]) -> Any:
    """Returns `method(receiver, array, dtype.base)` as a Dask array that holds one value of `dtype`."""
    dask, da = _import_dask()
    result = dask.delayed(method)(dask.delayed(receiver, traverse=False), array, dtype.base)
    return da.from_delayed(result, dtype.shape, dtype.base)


def reject_out_argument(out: object) -> None:
    if out is not None:
        raise TypeError("out= cannot be used with Dask arrays; store the result with dask.array.store")


def _normalize_halo(halo: Any, rank: int) -> Shape:
    try:
        depths = tuple(map(operator.index, halo if isinstance(halo, Iterable) else [halo] * rank))
    except TypeError:
        raise TypeError(f"halo is {halo!r}, but needs to be an integer, or one for each axis") from None
    if len(depths) != rank or min(depths) < 0:
        raise ValueError(
            f"halo is {halo!r}, but needs to be a non-negative integer, or {rank} in NumPy's order"
        )
    return depths


class _ChunkTask:
    """One node of the graph that all chunks share, so that each worker receives it once."""

    def __init__(
        self, function: ChunkFunction, chunks: Sequence[Shape], depths: Shape, input_count: int
    ) -> None:
        self._function, self._depths, self._input_count = function, depths, input_count
        self._edges = [(0, *accumulate(sizes)) for sizes in chunks]

    def run_chunk(self, flat_index: Array, *blocks: Array) -> Array:
        indices = np.unravel_index(flat_index.item(), [len(edges) - 1 for edges in self._edges])
        start = tuple(edges[index] for edges, index in zip(self._edges, indices))
        region = ChunkRegion(
            tuple(edges[-1] for edges in self._edges),
            start,
            tuple(edges[index + 1] - edges[index] for edges, index in zip(self._edges, indices)),
            tuple(max(offset - depth, 0) for offset, depth in zip(start, self._depths)),
        )
        # Dask already runs one thread per core.
        token = is_single_threaded.set(True)
        try:
            # Device blocks produce an Allocation, but the result must have the type that `meta` declares.
            return np.asarray(
                self._function(region, blocks[: self._input_count], blocks[self._input_count :])
            )
        finally:
            is_single_threaded.reset(token)


class ChunkGrid:
    """The chunk boundaries and halo depths that all arrays of a launch share."""

    def __init__(self, template: Any, rank: int, halo: Any) -> None:
        """Uses the chunks of `template`, and merges those that are smaller than the halo."""
        _, da = _import_dask()
        template_chunks = [tuple(filter(None, sizes)) or (0,) for sizes in da.asarray(template).chunks[:rank]]
        self._depths = tuple(
            min(depth, sum(sizes)) for depth, sizes in zip(_normalize_halo(halo, rank), template_chunks)
        )
        self._chunks = tuple(map(da.overlap.ensure_minimum_chunksize, self._depths, template_chunks))

    def _rechunk_array(self, source: Any) -> Any:
        _, da = _import_dask()
        array = (
            da.asarray(source) if is_dask_array(source) else da.from_array(np.array(source), -1, name=False)
        )
        chunks = self._chunks + tuple((size,) for size in array.shape[len(self._chunks) :])
        # `rechunk` may leave the chunks of an empty array unchanged.
        return (
            array.rechunk(chunks) if array.size else da.zeros(array.shape, dtype=array.dtype, chunks=chunks)
        )

    def map_chunks(
        self,
        name: str,
        function: ChunkFunction,
        inputs: Sequence[Any],
        windows: Sequence[Any],
        dtype: np.dtype[Any],
        cell_shape: Shape,
        is_reduction: bool = False,
    ) -> Any:
        """With `is_reduction`, each chunk produces one cell instead of one per work item."""
        dask, da = _import_dask()
        counts = tuple(map(len, self._chunks))
        axes = tuple("zyx"[-len(counts) :])
        task = dask.delayed(_ChunkTask(function, self._chunks, self._depths, len(inputs)), traverse=False)
        flat_indices = da.from_array(np.arange(math.prod(counts)).reshape(counts), 1)
        depths = dict(enumerate(self._depths))
        arrays = [self._rechunk_array(array) for array in inputs]
        arrays += [da.overlap.overlap_internal(self._rechunk_array(array), depths) for array in windows]
        arguments = [task, None, flat_indices, axes]
        for index, array in enumerate(arrays):
            arguments += array, (*axes, *(f"input {index} {axis}" for axis in range(len(axes), array.ndim)))
        new_axes = {f"lanes {axis}": size for axis, size in enumerate(cell_shape)}
        return da.blockwise(
            _ChunkTask.run_chunk,
            (*axes, *new_axes),
            *arguments,
            token=name,
            adjust_chunks=dict.fromkeys(axes, 1) if is_reduction else dict(zip(axes, self._chunks)),
            new_axes=new_axes,
            align_arrays=False,
            concatenate=True,
            meta=np.empty((0,) * (len(axes) + len(cell_shape)), dtype),
        )
