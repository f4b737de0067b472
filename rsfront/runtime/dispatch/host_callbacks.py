"""Handles the callbacks that the script library makes to the runtime from CPU code."""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CpuCode
from rsfront.abi.interface import ExportedKernel, ScriptInterface
from rsfront.abi.kernel_signature import Signature
from rsfront.errors import KernelError
from rsfront.language.type_layout import find_reference_offsets
from rsfront.language.types import Type
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.cpu.executor import CpuExecutor
from rsfront.runtime.cpu.plan_cache import NestedLaunchPlan
from rsfront.runtime.dispatch import rs_create
from rsfront.runtime.elements import Element
from rsfront.runtime.launch import aliasing
from rsfront.runtime.launch.kernel_errors import make_kernel_error
from rsfront.runtime.launch.request import FaultRecord, LaunchRequest, Span, get_full_spans, make_request
from rsfront.runtime.memory.borrowed_arrays import BorrowSet, get_identity
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.object_table import ObjectEntry, ObjectTable, split_pointer
from rsfront.runtime.memory.overlap import find_overlaps
from rsfront.runtime.memory.rebinding import check_arrays_unchanged
from rsfront.runtime.memory.storage import Array, HostArrayStorage, epoch
from rsfront.runtime.script.handles import HandleBinder
from rsfront.runtime.script.log import OnMessage
from rsfront.runtime.script.program import CompiledProgram

_MAX_LAUNCH_DEPTH = 32
_MAX_PLANS = 64
_HANDLE_PADDING = bytes(24)


class ScriptDispatcher(Protocol):
    """The part of `Dispatcher` that callbacks use, of the calling script and of one that it launches."""

    program: CompiledProgram
    interface: ScriptInterface
    table: ObjectTable
    handles: HandleBinder
    borrows: BorrowSet
    cpu_executor: CpuExecutor
    call_depth: ctypes.c_int64
    on_message: OnMessage | None
    last_tick: int | None

    def run_request(self, request: LaunchRequest, /) -> None: ...
    def run_callback(self, function: Callable[..., object], *arguments: Any) -> None: ...
    def run_nested_launch(self, caller: ScriptDispatcher, launch: Callable[[], None]) -> None: ...
    def record_nested_launch(self, request: LaunchRequest, /) -> NestedLaunchPlan | None: ...
    def drain_log(self, log_buffer: Array, /) -> None: ...


class CallbackError(Exception):
    """An invalid callback argument. It is reported as a KernelError at the calling line of the script."""


class HostCallbacks:
    """The callback handlers of one running request. Each `_handle_NAME` implements the callback NAME."""

    def __init__(self, instance: ScriptDispatcher, code: CpuCode, request: LaunchRequest) -> None:
        self._instance = instance
        self._table = instance.table
        self._code = code
        self._request = request
        self._thread = 0
        self._plans: dict[object, NestedLaunchPlan | None] = {}  # recorded at a launch's second occurrence
        self._overlap_epoch, self._has_overlap = -1, False
        self._raised: BaseException | None = None

    def serve_callbacks(self) -> Generator[int, int, None]:
        """Is sent each callback's address. A plain function could be interrupted before its `try`."""
        try:
            while True:
                address = yield layouts.CALLBACK_SUCCESS
                index, self._thread, count = (ctypes.c_int64 * 3).from_address(address)
                words = (ctypes.c_int64 * (count + 3)).from_address(address)
                words[0] = getattr(self, f"_handle_{layouts.HOST_CALLBACKS[index]}")(*words[3:]) or 0
        except GeneratorExit:
            return
        except BaseException as error:  # nothing may unwind through machine code
            self._raised = error
        yield 0

    def make_error(self, fault: FaultRecord) -> BaseException:
        """Returns the exception for `fault`, which may be one that a handler raised."""
        raised, self._raised = self._raised, None
        if raised and not isinstance(raised, CallbackError | KernelError):
            return raised
        error = make_kernel_error(fault, self._code, self._request, self._table, str(raised or ""))
        if isinstance(raised, KernelError):
            raised.stack += error.stack
            callers = (
                f"\n  launched by {frame.function} ({frame.file}:{frame.line})" for frame in error.stack[:1]
            )
            raised.args = (str(raised) + "".join(callers),)
            return raised
        return error

    def _reacquire_objects(self) -> None:
        """Reacquires the caller's objects, which other code may have moved, rebound or reshaped."""
        instance, request = self._instance, self._request
        check_arrays_unchanged(self._table)
        resolution = aliasing.resolve_request(self._code, request, self._table, instance.program)
        aliasing.make_snapshots(resolution, request, self._table, instance.borrows)
        instance.cpu_executor.acquire_objects(self._code, request)

    def _has_overlapping_arrays(self) -> bool:
        """Whether two distinct objects that the script can name share memory."""
        if self._overlap_epoch != epoch.value:
            self._overlap_epoch = epoch.value
            bound = (entry.buffer for entry in self._table.entries.values())
            buffers = filter(None, [*bound, *self._request.arguments.values()])
            storages = {get_identity(buffer.storage): buffer.storage for buffer in buffers}
            self._has_overlap = any(find_overlaps([*storages.values()]))
        return self._has_overlap

    def _write_back_overlapping_arrays(self) -> None:
        """Called before a launch or a copy, so that it sees the earlier writes through every view."""
        if self._has_overlapping_arrays():
            self._instance.borrows.write_back()

    def _reacquire_after_writes(self) -> None:
        """After a launch or a copy, an invokable reads the current contents of its arrays."""
        self._write_back_overlapping_arrays()
        if not self._request.key.is_launch:
            aliasing.refresh_snapshots(self._request, self._table, self._instance.borrows)
        self._reacquire_objects()

    def _handle_read_through(self, word: int, size: int) -> None:
        number, offset = split_pointer(word)
        if array := self._request.write_through.get(number):
            array.read_range(offset, size)

    def _handle_write_through(self, word: int, size: int) -> None:
        number, offset = split_pointer(word)
        if array := self._request.write_through.get(number):
            array.write_range(offset, size)

    # Callback arguments

    def _get_entry(self, word: int) -> ObjectEntry | None:
        number = split_pointer(word)[0]
        buffer = self._request.arguments.get(number)
        return ObjectEntry(None, buffer) if buffer else self._table.entries.get(number)

    def _get_value(self, word: int) -> Any:
        entry = self._get_entry(word)
        return entry and entry.value

    def _get_buffer(self, word: int) -> Buffer | None:
        entry = self._get_entry(word)
        return entry.buffer if entry else None

    def _read_memory(self, word: int, size: int | None, description: str) -> Array:
        """Returns `size` bytes at the pointer `word`, or the rest of its object if `size` is None."""
        number, offset = split_pointer(word)
        entry, memory = self._get_entry(word), np.empty(0, np.uint8)
        if static := self._table.statics.get(number):
            memory = self._table.globals.get_host_bytes()[static.offset : static.offset + static.size]
        elif entry and entry.storage:
            memory = self._instance.borrows.open_storage(entry.storage).get_host_bytes()
        elif number >= layouts.ON_STACK:
            words = (ctypes.c_int64 * len(layouts.THREAD_WORDS)).from_address(self._thread)
            thread = dict(zip(layouts.THREAD_WORDS, words))
            start = (number - layouts.ON_STACK) * layouts.STACK_ALIGN
            if layouts.STACK_ALIGN <= start <= thread["stack_top"]:
                address = thread["stack_base"] + start
                object_size = ctypes.c_uint64.from_address(address - layouts.STACK_ALIGN).value
                length = min(object_size, thread["stack_top"] - start)
                memory = np.ctypeslib.as_array((ctypes.c_uint8 * length).from_address(address))
        if not 0 <= offset <= offset + (size or 0) <= memory.size:
            raise CallbackError(f"{description} is null or out of range: it needs {size or 0:,} bytes")
        return memory[offset:][:size]

    # Messages and time

    def _handle_flush(self) -> None:
        if (log := self._instance.cpu_executor.log) is not None:
            self._instance.drain_log(log)
            self._reacquire_objects()

    def _handle_send(self, id: int, data: int, size: int) -> int:
        payload = self._read_memory(data, size, "the message").tobytes() if size else b""
        if handler := self._instance.on_message:
            self._instance.run_callback(handler, id, payload)
            self._reacquire_objects()
        return 1

    def _handle_clock(self, clock_id: int) -> int:
        """By `clock_id`: 0, Unix time in seconds; 1, monotonic nanoseconds; 2, those since the last 2."""
        now, instance = time.monotonic_ns(), self._instance
        if clock_id < 2:
            return now if clock_id else int(time.time())
        previous, instance.last_tick = instance.last_tick, now
        return now - (previous or now)

    def _handle_local_time(self, seconds: int, field: int) -> int:
        try:
            local = time.localtime(seconds)
        except (OverflowError, OSError, ValueError):
            raise CallbackError(f"the time {seconds} is out of range") from None
        date = (
            local.tm_mday,
            local.tm_mon - 1,
            local.tm_year - 1900,
            (local.tm_wday + 1) % 7,
            local.tm_yday - 1,
        )
        return (local.tm_sec, local.tm_min, local.tm_hour, *date, local.tm_isdst)[field]

    # Objects

    def _handle_create_element(self, *codes: int) -> int:
        element = rs_create.decode_element(*codes)
        return self._table.add_element(element) << layouts.OFFSET_BITS if element else 0

    def _handle_create_type(self, element: int, *codes: int) -> int:
        value = self._get_value(element)
        layout = rs_create.decode_type(value, *codes) if isinstance(value, Element) else None
        return self._table.add_layout(layout) << layouts.OFFSET_BITS if layout else 0

    def _handle_create_allocation(self, type: int, usage: int) -> int:
        layout = self._get_value(type)
        if not isinstance(layout, AllocationType) or usage & ~rs_create.SUPPORTED_USAGES:
            return 0
        try:
            buffer = Buffer(layout)
            if buffer.size >= layouts.NARROW_LIMIT and not self._request.key.wide_offsets:
                raise MemoryError(f"size is {buffer.size:,} bytes; create one of 2 GiB or more in Python")
            entry = ObjectEntry(Allocation._from_buffer(buffer), buffer)
            number = self._instance.handles.add_entry(entry)
        except (MemoryError, ValueError) as error:
            raise CallbackError(f"cannot create the allocation: {error}") from None
        if self._code.reads.may_access_any or self._code.writes.may_access_any:
            self._instance.cpu_executor.acquire_object(number, entry, self._code.writes.may_access_any)
        return number << layouts.OFFSET_BITS

    def _handle_copy_range(self, rank: int, width: int, height: int, *operands: int) -> None:
        """`operands` is the destination, then the source, each as (allocation, x, y, level, face)."""
        regions = []
        self._write_back_overlapping_arrays()
        for name, (word, x, y, level, face) in {"destination": operands[:5], "source": operands[5:]}.items():
            if not (buffer := self._get_buffer(word)):
                raise CallbackError(f"the {name} is a null handle")
            if len(buffer.shape) != rank:
                raise CallbackError(
                    f"the {name} has {len(buffer.shape)} dimensions, but this copy needs {rank}"
                )
            host = self._instance.borrows.open_storage(buffer.storage).get_host_bytes(
                write=name == "destination"
            )
            try:
                rows = buffer.view_rows(host, level, face)
            except ValueError as error:
                raise CallbackError(f"in the {name}, {error}") from None
            if x + width > rows.shape[1] or y + height > rows.shape[0]:
                required, actual = f"{x + width} x {y + height}", f"{rows.shape[1]} x {rows.shape[0]}"
                raise CallbackError(f"the copy reaches {required} cells into the {name}, which has {actual}")
            regions.append(rows[y : y + height, x : x + width])
        if regions[0].shape != regions[1].shape:
            raise CallbackError(
                f"the copy is from cells of {regions[1].shape[2]} bytes to cells of {regions[0].shape[2]}"
            )
        regions[0][...] = regions[1]
        self._reacquire_after_writes()

    # Launches

    def _handle_launch(self, slot: int, options: int, *words: int) -> None:
        instance, ranges = self._instance, self._read_ranges(options)
        key = slot, ranges, words, *map(self._table.read_word, instance.interface.reference_offsets)
        if (plan := self._plans.get(key)) and plan.try_launch():
            return
        kernel = instance.interface.get_kernel(slot)
        buffers = list(map(self._get_buffer, words))
        output = buffers.pop() if kernel.output else None
        request = self._launch_kernel(instance, kernel, buffers, output, ranges)
        if len(self._plans) > _MAX_PLANS:
            self._plans.clear()
        is_repeated = key in self._plans and not self._has_overlapping_arrays()
        self._plans[key] = instance.record_nested_launch(request) if is_repeated else None

    def _read_ranges(self, options: int) -> tuple[int, ...]:
        return (
            struct.unpack("<6I", self._read_memory(options, 28, "the options")[4:].data)
            if options
            else (0,) * 6
        )

    def _handle_launch_script(self, script: int, input: int, output: int, data: int, options: int) -> None:
        callee = getattr(self._get_value(script), "_instance_", None)
        if callee is None:
            raise CallbackError("the rs_script is a null handle; assign a Script to it")
        kernel = callee.interface.kernels[0] if callee.interface.kernels else None
        if kernel is None or kernel.slot != 0:
            raise CallbackError(f"{callee.interface.file} has no kernel called root")
        inputs = [self._get_buffer(input), *[None] * (len(kernel.inputs) - 1)]
        memory = self._read_memory(data, None, "the user data") if data and kernel.user_data else None
        self._launch_kernel(
            callee, kernel, inputs, self._get_buffer(output), self._read_ranges(options), memory
        )

    def _translate_handles(self, callee: ScriptDispatcher, kernel: ExportedKernel, data: Array) -> Array:
        """Returns a copy of the user data with its handles renumbered for the callee's object table."""
        data = data.copy()
        if kernel.user_data and kernel.user_data.size:
            offsets = [
                offset for offset in find_reference_offsets(kernel.user_data) if offset + 8 <= data.size
            ]
        else:
            offsets = [
                offset
                for offset in range(0, data.size - 31, 8)
                if data[offset + 8 : offset + 32].tobytes() == _HANDLE_PADDING
            ]
        for offset in offsets:
            (word,) = struct.unpack_from("<Q", data.data, offset)
            if (entry := self._get_entry(word)) and split_pointer(word)[1] == 0:
                struct.pack_into(
                    "<Q", data.data, offset, callee.handles.add_entry(entry) << layouts.OFFSET_BITS
                )
        return data

    def _launch_kernel(
        self,
        callee: ScriptDispatcher,
        kernel: ExportedKernel,
        inputs: Sequence[Buffer | None],
        output: Buffer | None,
        ranges: tuple[int, ...],
        data: Array | None = None,
    ) -> LaunchRequest:
        if callee.call_depth.value > _MAX_LAUNCH_DEPTH:
            raise CallbackError(f"runaway recursion: launches are nested more than {_MAX_LAUNCH_DEPTH} deep")
        buffers = [buffer for buffer in (*inputs, output) if buffer]
        if any(buffer.dims != buffers[0].dims for buffer in buffers):
            shapes = " and ".join(dict.fromkeys(str(buffer.shape) for buffer in buffers))
            raise CallbackError(f"the allocations for {kernel.name} need one shape, but have {shapes}")
        dims = buffers[0].dims if buffers else (ranges[1], ranges[3], 0)
        if not buffers and not 0 < dims[0] <= max(dims) < 1 << 30:
            raise CallbackError(f"{kernel.name} has neither an allocation nor options to give its size")
        input_types: list[tuple[str, Type | None]] = [(f"'{p.name}'", p.type) for p in kernel.inputs]
        arguments = {}
        expected = [*zip(range(layouts.FIRST_INPUT, layouts.USER_DATA), input_types, inputs)]
        expected.append((layouts.OUTPUT, ("the output", kernel.output), output))
        for number, (name, cell), buffer in expected:
            if cell and not buffer and kernel.signature & Signature.KERNEL:
                raise CallbackError(f"{name} of {kernel.name} is a null handle")
            if cell and buffer and cell.size not in (0, buffer.cell_size):
                raise CallbackError(
                    f"{name} of {kernel.name} needs cells of {cell}, but has {buffer.element.name}"
                )
            if cell and buffer:
                arguments[number] = buffer
        spans = ((0, 0),) * 3 if buffers and buffers[0].cell_count == 0 else _clamp_ranges(ranges, dims)
        request = make_request(kernel, arguments, dims, spans)

        def run_launch() -> None:
            borrowed = None
            if data is not None:
                user_data = (
                    data if callee is self._instance else self._translate_handles(callee, kernel, data)
                )
                arguments[layouts.USER_DATA] = Buffer.from_bytes(
                    user_data, borrowed := HostArrayStorage(user_data, "the user data")
                )
            if request.work_item_count:
                callee.run_request(request)
            if borrowed:
                callee.borrows.open_storage(borrowed).write_back()  # the caller may modify it next

        self._write_back_overlapping_arrays()
        callee.run_nested_launch(self._instance, run_launch)
        self._reacquire_after_writes()
        return request


def _clamp_ranges(ranges: Sequence[int], dims: Sequence[int]) -> tuple[Span, ...]:
    """As on Android, an end of 0 selects the whole axis, and any other range is clamped to it."""
    spans = []
    for start, end, (_, size) in zip(ranges[::2], ranges[1::2], get_full_spans(dims)):
        spans.append((min(start, end, size), min(end, size)) if end else (0, size))
    return tuple(spans)
