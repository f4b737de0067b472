"""Runs one chunk on a Dask worker. The script's source is sent along, so the worker needs only rsfront."""

from __future__ import annotations

# Only a cache miss imports the compiler.
__lazy_modules__ = ["rsfront.chunked.compilation", "rsfront.ir.module"]

import copy
import functools
import pickle
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rsfront import pickling
from rsfront.abi import layouts
from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.chunked.compilation import build_chunk_module
from rsfront.chunked.geometry import ChunkRegion, to_xyz
from rsfront.ir.module import Module
from rsfront.language import types
from rsfront.runtime.dispatch import reductions
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.elements import get_element
from rsfront.runtime.launch.arguments import RequestBuilder
from rsfront.runtime.launch.request import LaunchRequest, Span, make_request
from rsfront.runtime.memory import host_arrays
from rsfront.runtime.memory.buffer import MAX_AXIS_LENGTH
from rsfront.runtime.memory.storage import Array
from rsfront.runtime.script import snapshot
from rsfront.runtime.script.program import CompiledProgram
from rsfront.runtime.script.source import Source
from rsfront.support import disk_cache


@functools.lru_cache(maxsize=64)
def _load_source(pickled_keywords: bytes) -> Source:
    return Source(**pickle.loads(pickled_keywords))


@functools.lru_cache(maxsize=64)
def _get_chunk_program(source: Source, window_count: int) -> CompiledProgram:
    def build_module(clamp: bool) -> Module:
        return build_chunk_module(
            source.program.get_module().script, clamp, source.options.debug, window_count
        )

    return CompiledProgram(
        disk_cache.compute_key(source.program.cache_key, "chunk", window_count), build_module
    )


def _fit_coordinates(region: ChunkRegion) -> ChunkRegion:
    """Coordinates have 32 bits. On a longer axis, each chunk is launched as an array of its own."""
    if max(region.array_shape) <= MAX_AXIS_LENGTH:
        return region
    return region._replace(array_shape=region.shape, start=())


class ChunkRunner:
    """A launch, with a snapshot of the globals and arrays that it reads."""

    def __init__(
        self,
        source: Source,
        dispatcher: Dispatcher,
        slot: int,
        spans: Sequence[Span],
        user_data: Any,
        read_objects: set[int],
        window_objects: list[int],
    ) -> None:
        """`read_objects` and `window_objects` are object numbers. The latter are bound Dask arrays."""
        self._pickled_source = pickle.dumps(source.to_keywords())
        self._settings = pickling.get_settings(dispatcher)
        self._slot, self._spans = slot, spans
        state, numbers = snapshot.capture_snapshot(dispatcher)
        for index, number in enumerate(numbers):
            buffer = dispatcher.table.entries[number].buffer
            if buffer and (number in window_objects or number not in read_objects):
                state["objects"][index] = "array", None, buffer.element, buffer.shape
        self._state, self._user_data = copy.deepcopy((state, user_data))
        self._window_indices = [numbers.index(number) for number in window_objects]

    def _create_dispatcher(self, region: ChunkRegion, windows: Sequence[Array]) -> Dispatcher:
        program = _get_chunk_program(_load_source(self._pickled_source), len(windows))
        dispatcher, objects = Dispatcher(program, **self._settings), list(self._state["objects"])
        for index, window in zip(self._window_indices, windows):
            # A block can have a mask, or another dtype than its Dask array declares.
            name, element = "a chunk of a bound Dask array", objects[index][2]
            shape = host_arrays.get_cell_shape(
                host_arrays.as_host_or_device_array(window, name), element, name
            )
            objects[index] = "array", window, element, shape
        numbers = snapshot.restore_snapshot(dispatcher, self._state | {"objects": objects})
        metadata = [*to_xyz(_fit_coordinates(region).start, 0), *to_xyz(region.shape, 1)[:2]]
        for index in self._window_indices:
            metadata += numbers[index], len(region.array_shape)
            metadata += *to_xyz(region.window_start, 0), *to_xyz(region.array_shape, 0)
        static = dispatcher.interface.statics[-1]
        block = dispatcher.table.globals.get_host_bytes(write=True)[
            static.offset : static.offset + static.size
        ]
        block.view(np.int32)[:] = metadata
        return dispatcher

    def _translate_request(
        self, export: ExportedKernel | ExportedReduction, request: LaunchRequest, region: ChunkRegion
    ) -> LaunchRequest:
        """Converts a launch over the chunk to a launch over the same range of the whole array."""
        fitted = _fit_coordinates(region)
        spans = region.clip_spans(self._spans, () if fitted is region else region.start)
        translated = make_request(export, request.arguments, to_xyz(fitted.array_shape, 0), spans)
        translated.key = translated.key._replace(linearized=False)
        return translated

    def run_kernel(self, region: ChunkRegion, inputs: Sequence[Array], windows: Sequence[Array]) -> Array:
        dispatcher = self._create_dispatcher(region, windows)
        kernel = dispatcher.interface.get_kernel(self._slot)
        ranges = region.clip_spans(self._spans, region.start)
        request, output, _ = RequestBuilder(dispatcher, kernel).build_kernel(
            inputs, None, ranges, region.shape, self._user_data
        )
        request = self._translate_request(kernel, request, region)
        if request.work_item_count:
            dispatcher.run_call(dispatcher.run_request, request)
        return cast(Array, output)

    def accumulate_chunk(
        self, region: ChunkRegion, inputs: Sequence[Array], windows: Sequence[Array]
    ) -> Array:
        """Returns the bytes of the chunk's accumulator."""
        dispatcher = self._create_dispatcher(region, windows)
        reduction = dispatcher.interface.reductions[self._slot]
        request = RequestBuilder(dispatcher, reduction).build_reduction(inputs, [None] * 3)
        request = self._translate_request(reduction, request, region)
        byte_reduction = replace(reduction, result=types.Array(types.UCHAR, reduction.state_size))
        accumulator: Array = dispatcher.run_call(
            reductions.run_reduction, dispatcher, byte_reduction, request
        )
        return accumulator.reshape((1,) * len(region.shape) + (-1,))

    def finalize_reduction(self, accumulators: Array, dtype: np.dtype[Any]) -> Array:
        """Combines the chunks' accumulators, and applies the outconverter."""
        dispatcher = Dispatcher(_load_source(self._pickled_source).program, **self._settings)
        snapshot.restore_snapshot(dispatcher, self._state)
        reduction = dispatcher.interface.reductions[self._slot]
        state_dtype = np.dtype([("state", np.uint8, (reduction.state_size,))])
        states = np.ascontiguousarray(accumulators).reshape(-1).view(state_dtype)
        inputs = {
            layouts.FIRST_INPUT: host_arrays.borrow_buffer(
                states, get_element(state_dtype), "the accumulators"
            )
        }
        return np.asarray(
            dispatcher.run_call(reductions.finalize_reduction, dispatcher, reduction, inputs), dtype
        )
