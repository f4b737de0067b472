"""Runs the kernels of one intrinsic call. Its arrays are validated, so this bypasses the launchers."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

from rsfront.abi import layouts
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.elements import get_element
from rsfront.runtime.launch.request import Span, make_request
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.object_table import ObjectEntry, join_pointer
from rsfront.runtime.script.marshalling import WORD

# On the CPU, a band is sized to stay in the cache between passes. On a GPU, fewer launches matter more.
_BAND_BYTES = {False: 6 << 20, True: 1 << 30}  # by whether the device is a GPU


class PassQueue:
    """Queues steps in a `with` block, and runs them as one script call on exit. The script retains no array.

    The block itself holds no lock and borrows no array, so it can be interrupted at any point.
    """

    def __init__(self, script: Any) -> None:
        self._instance: Dispatcher = script._instance_
        self._ints: dict[str, int] = vars(script).setdefault("_ints_", {})  # the current values
        self._temporary_globals: list[str] = []
        self._steps: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if not exception_type:
            self._instance.run_call(self._run_steps)

    def _run_steps(self) -> None:
        steps, self._steps = self._steps, []  # breaks a reference cycle that would keep the arrays alive
        try:
            for step in steps:
                step()
        finally:
            for name in self._temporary_globals:
                self._store_handle(name, layouts.NULL)

    def _store_handle(self, name: str, object_index: int) -> None:
        self._instance.store_global(self._instance.variables[name], WORD.pack(join_pointer(object_index, 0)))

    def _set_ints(self, ints: dict[str, int]) -> None:
        for name, value in ints.items():
            if self._ints.get(name) != value:
                self._ints.pop(name, None)
                self._instance.set_global(name, value)
                self._ints[name] = value

    def _bind_buffers(self, buffers: dict[str, Buffer]) -> None:
        for name, buffer in buffers.items():
            self._store_handle(name, self._instance.handles.add_entry(ObjectEntry(None, buffer)))

    def set_globals(self, **ints: int) -> None:
        self._steps.append(functools.partial(self._set_ints, ints))

    def bind_tables(self, **buffers: Buffer) -> None:
        """Binds internal tables, which stay bound after the call."""
        self._steps.append(functools.partial(self._bind_buffers, buffers))

    def bind_temporarily(self, **buffers: Buffer) -> None:
        """Binds buffers until the call ends."""
        self._temporary_globals += buffers
        self.bind_tables(**buffers)

    def allocate_band(self, element_name: str, width: int, max_rows: int, min_rows: int = 1) -> Buffer:
        """Binds a scratch buffer for a band of rows of the intermediate image between two kernels."""
        element = get_element(element_name)
        rows = _BAND_BYTES[self._instance.gpu_executor is not None] // (width * element.size)
        # With bands of equal height, each thread accesses the same rows of this buffer in every launch.
        rows = math.ceil(max_rows / math.ceil(max_rows / max(rows, 1))) + min_rows - 1
        band = Buffer(AllocationType(element, (min(rows, max_rows), width)))
        band.storage.skips_zero_fill = True
        self.bind_temporarily(band=band)
        return band

    def launch_kernel(self, name: str, out: Buffer | None, x: Span, y: Span) -> None:
        kernel = next(kernel for kernel in self._instance.interface.kernels if kernel.name == name)
        arguments, dims = ({layouts.OUTPUT: out}, out.dims) if out else ({}, (x[1], y[1], 0))
        request = make_request(kernel, arguments, dims, (x, y, (0, 1)))
        request.output_is_new = True  # its old contents are not needed, even after a fault
        request.fills_output &= out is not None and out.size == out.storage.size  # mipmaps may follow
        self._steps.append(functools.partial(self._instance.run_request, request))
