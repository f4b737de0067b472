"""Runs a script's launches and invokables: selects the variant and device, and resolves aliasing."""

from __future__ import annotations

__lazy_modules__ = ["rsfront.runtime.gpu.executor"]

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CompiledCode, CpuCode
from rsfront.abi.variant_key import VariantKey
from rsfront.errors import KernelError, TraceError
from rsfront.language.type_layout import find_reference_offsets, pack_parameters
from rsfront.language.types import Field, Scalar
from rsfront.runtime.cpu.executor import CpuExecutor, count_tiles
from rsfront.runtime.cpu.plan_cache import InvokablePlan, NestedLaunchPlan
from rsfront.runtime.cpu.specialization import VariantSelector
from rsfront.runtime.device import device_selection
from rsfront.runtime.device.driver import get_first_open_gpu, get_unavailable_reason, open_gpu
from rsfront.runtime.device.import_array import get_stream_handle
from rsfront.runtime.dispatch.host_callbacks import HostCallbacks, ScriptDispatcher
from rsfront.runtime.gpu.executor import GpuExecutor
from rsfront.runtime.launch import aliasing
from rsfront.runtime.launch.kernel_errors import make_kernel_error
from rsfront.runtime.launch.object_access import may_change_handles, writes_log
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.launch.trace_context import trace_context
from rsfront.runtime.memory.buffer import Buffer
from rsfront.runtime.memory.object_table import split_pointer
from rsfront.runtime.memory.rebinding import check_arrays_unchanged, rebind_changed_arrays
from rsfront.runtime.memory.storage import epoch, invalidate_plans
from rsfront.runtime.script import log, marshalling
from rsfront.runtime.script.program import CompiledProgram
from rsfront.runtime.script.state import ScriptState


class Dispatcher(ScriptState):
    """A script instance: its state, and the executors that run its code.

    A signal handler may raise on entry to any function, after any call and in any loop. Locks are therefore
    acquired by `with` on the lock itself, and state is restored by plain stores in `finally`: a context
    manager written in Python can be interrupted before its `__exit__` has run a statement.
    """

    def __init__(
        self,
        program: CompiledProgram,
        device: str | None = None,
        bounds: str = "check",
        on_message: log.OnMessage | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(program, bounds, on_message, seed)
        gpu = device_selection.select_device(device)
        self.requested_device = device
        self.device = f"cuda:{gpu.index}" if gpu else "cpu"
        self.cpu_executor = CpuExecutor(self.table, self.borrows)
        self.gpu_executor = GpuExecutor(gpu, self.table, self.borrows) if gpu else None
        self._invokable_plans: dict[int, InvokablePlan] = {}

    def run_init(self) -> None:
        if self.interface.has_init:
            self.run_call(self.run_request, LaunchRequest(VariantKey("init")))

    def run_call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Runs `function` under the lock as one call, then writes results back to the caller's arrays."""
        with self.lock:
            depth = self.call_depth.value
            if depth and (self._is_busy or self.cpu_executor.is_in_handler()):
                raise RuntimeError(f"a signal handler cannot call {self.interface.file} while it is running")
            borrow_count = len(self.borrows) if depth else 0
            try:
                self.call_depth.value = depth + 1
                self.borrows.truncate(borrow_count)  # an interrupted call may have left some
                return function(*arguments)
            except BaseException:
                self._may_have_garbage = True
                self.cpu_executor.clear_faults()
                if not depth:
                    self._discard_pending_output()
                raise
            finally:
                try:
                    self._is_busy = True
                    self._finish_call(borrow_count)
                except BaseException:
                    self._finish_call(borrow_count)  # it may have been interrupted
                    raise
                finally:
                    self.call_depth.value, self._is_busy = depth, False

    def _discard_pending_output(self) -> None:
        """Drops the messages and GPU fault of an interrupted call, so that the next does not report them."""
        if self.cpu_executor.log is not None:
            self.cpu_executor.log[: layouts.LOG_HEADER.size] = 0
        if self.gpu_executor and not any(
            launch.is_deferred for launch in self.gpu_executor.error_queue.pending
        ):
            with contextlib.suppress(KernelError):
                self.gpu_executor.error_queue.raise_pending_errors()

    def _finish_call(self, borrow_count: int) -> None:
        self.table.restore_globals()
        self.borrows.write_back()
        self.borrows.truncate(borrow_count)
        if self._may_have_garbage and self.call_depth.value == 1:
            self.table.collect_garbage()
            self._may_have_garbage = False

    def run_callback(self, function: Callable[..., object], *arguments: Any) -> None:
        """Runs a message handler or another script, either of which may call this script."""
        self.borrows.write_back()
        was_busy = self._is_busy
        try:
            self._is_busy = False
            function(*arguments)
        finally:
            self._is_busy = was_busy

    def run_nested_launch(self, caller: ScriptDispatcher, launch: Callable[[], None]) -> None:
        """Runs a launch made by `caller`. A script's own launch needs no write-back until its call ends."""

        def launch_and_collect() -> None:
            self._may_have_garbage = True
            launch()

        if caller is not self:
            return caller.run_callback(self.run_call, launch_and_collect)
        depth = self.call_depth.value
        try:
            self.call_depth.value = depth + 1
            launch()
        finally:
            self.call_depth.value = depth

    def order_on_stream[T](self, stream: object, launch: Callable[..., T]) -> Callable[..., T]:
        """Wraps `launch` to be ordered on another library's stream. CPU launches on GPU arrays need it."""
        if trace_context.get_trace():
            raise TraceError("a fused function cannot give stream=, because its kernels run after it returns")
        handle, gpu = (
            get_stream_handle(stream),
            self.gpu_executor.gpu if self.gpu_executor else get_first_open_gpu(),
        )
        if handle and not (gpu or get_unavailable_reason()):
            gpu = open_gpu()

        def launch_on_stream(*arguments: Any) -> T:
            with gpu.order_with_stream(handle) if gpu else contextlib.nullcontext():
                return launch(*arguments)

        return launch_on_stream

    # Globals and invokables

    def set_global(self, name: str, value: Any) -> None:
        """Assigns `value` to the exported variable `name`."""
        variable = self.variables[name]
        if isinstance(variable.type, Scalar):
            with self.lock:
                self.store_global(variable, marshalling.encode_scalar(variable.type, value, name))
        else:
            self.run_call(
                lambda: self.store_global(
                    variable, self.encode_value(variable.type, value, name, variable.read_as)
                )
            )

    def call_invokable(self, slot: int, arguments: Sequence[Any]) -> None:
        with self.lock:
            if plan := self.run_call(self._run_invokable, slot, arguments):
                plan.epoch, self._invokable_plans[slot] = epoch.value, plan

    def _run_invokable(self, slot: int, arguments: Sequence[Any]) -> InvokablePlan | None:
        is_outermost, plan = self.call_depth.value == 1, self._invokable_plans.get(slot)
        if plan and is_outermost and plan.try_launch(self, arguments):
            return None
        request, fields = self._make_invoke_request(slot, arguments)
        self.run_request(request)
        return (
            InvokablePlan.from_request(self, self.cpu_executor, request, fields, arguments)
            if is_outermost and not self.gpu_executor
            else None
        )

    def _make_invoke_request(self, slot: int, arguments: Sequence[Any]) -> tuple[LaunchRequest, list[Field]]:
        invokable = self.interface.invokables[slot]
        packed = pack_parameters((parameter.name, parameter.type) for parameter in invokable.parameters)
        data = bytearray(packed.size)
        for field, value, read_as in zip(packed.fields, arguments, invokable.read_as, strict=True):
            encoded = self.encode_value(field.type, value, field.name, read_as)
            data[field.offset : field.offset + len(encoded)] = encoded
        buffers = {layouts.USER_DATA: Buffer.from_bytes(np.frombuffer(data, np.uint8))} if data else {}
        parameters = {
            offset: split_pointer(marshalling.WORD.unpack_from(data, offset)[0])[0]
            for offset in find_reference_offsets(packed)
        }
        return LaunchRequest(VariantKey("invoke", slot), buffers, parameters=parameters), packed.fields

    # Launch requests

    def _select_variant[Code: CompiledCode](
        self, request: LaunchRequest, load_code: Callable[[VariantKey], Code]
    ) -> Code:
        """Sets the data-dependent fields of `request.key`, and returns the code for it."""
        if self.table.is_wide or any(
            buffer.size >= layouts.NARROW_LIMIT for buffer in request.arguments.values()
        ):
            request.key = request.key._replace(wide_offsets=True)
        code = load_code(request.key)
        has_race = aliasing.has_alias_race(code, request, self.table, self.program)
        if has_race or (code.serial_across_rows and request.row_count > 1):
            request.key = request.key._replace(serial=True)
            return load_code(request.key)
        return code

    def run_request(self, request: LaunchRequest) -> None:
        """Runs `request` on the GPU if possible, or else on the CPU. Requires an enclosing `run_call`."""
        was_busy = self._is_busy
        try:
            self._is_busy = True
            request.snapshots.clear()  # a reduction's final request may run again
            (rebind_changed_arrays if self.call_depth.value == 1 else check_arrays_unchanged)(self.table)
            if not (
                request.key.is_launch and self.gpu_executor and self._run_on_gpu(self.gpu_executor, request)
            ):
                self._run_on_cpu(request)
        finally:
            self._is_busy = was_busy

    def record_nested_launch(self, request: LaunchRequest) -> NestedLaunchPlan | None:
        """Returns a plan that repeats `request`, which the script has just launched, if it is cacheable."""
        return None if self.gpu_executor else NestedLaunchPlan.from_request(self, self.cpu_executor, request)

    def _run_executor[T](self, code: CompiledCode, request: LaunchRequest, execute: Callable[[], T]) -> T:
        """Calls an executor. If that raises, restores an output whose contents were marked as discarded."""
        output = request.arguments.get(layouts.OUTPUT) if request.can_discard(layouts.OUTPUT, code) else None
        storage = self.borrows.open_storage(output.storage) if output else None
        residency = storage.save_residency() if storage else {}
        try:
            return execute()
        except BaseException:
            if storage:
                storage.restore_residency(residency)
            raise
        finally:
            self.table.restore_globals()

    def _run_on_gpu(self, executor: GpuExecutor, request: LaunchRequest) -> bool:
        """Returns False if the work items, or the stores to overlapping arrays, must run in order."""
        compile = functools.partial(self.program.load_for_cuda, clamp=self.clamp, gpu=executor.gpu)
        executor.last_launch, code = None, self._select_variant(request, lambda key: compile(key).code)
        resolution = aliasing.resolve_request(code, request, self.table, self.program)
        if code.serial or resolution.written_through:
            return False
        aliasing.make_snapshots(resolution, request, self.table, self.borrows)
        aliasing.separate_stencil_sources(code, request, self.table, self.borrows, self.program)
        # Code that may write any object already treats none as read-only.
        if not code.writes.may_access_any and aliasing.has_written_alias(resolution, code, self.table):
            request.key = request.key._replace(aliased=True)
        self._record_handle_changes(code)
        # A nested launch must stop the script at a fault, as it would on the CPU.
        may_defer = self.call_depth.value == 1 and not may_change_handles(code, self.table)
        seed = self.advance_seed(code)
        record = self._run_executor(
            code, request, lambda: executor.queue_launch(code, request, compile, seed, may_defer)
        )
        if writes_log(code):
            self.drain_log(executor.read_log())
        for source in () if record.is_deferred else record.error_sources:
            source.raise_pending_errors()
        return True

    def _run_on_cpu(self, request: LaunchRequest) -> None:
        def load_code(key: VariantKey) -> CpuCode:
            return self.load_cpu_code(key).code

        selector = VariantSelector(self.program, request, self.table)
        if self.call_depth.value == 1 and selector.try_strided_access(
            lambda strided: self._select_variant(strided, load_code)
        ):
            code = load_code(request.key)
        else:
            code = self._select_variant(request, load_code)
            resolution = aliasing.resolve_request(code, request, self.table, self.program)
            if resolution.written_through:
                request.key = request.key._replace(aliased=True, serial=True, writes_through=True)
            elif resolution.is_output_bound and not request.returns_output:  # else the cell stays in a local
                request.key = request.key._replace(aliased=True)
            code = load_code(request.key)
            aliasing.make_snapshots(resolution, request, self.table, self.borrows)
        aliasing.separate_stencil_sources(code, request, self.table, self.borrows, self.program)
        selector.specialize_globals(code)
        loaded = self.load_cpu_code(request.key)
        code, tile_count = loaded.code, count_tiles(loaded.code, request)
        request.allocate_partials(tile_count * code.lanes)
        self._record_handle_changes(code)
        callbacks = HostCallbacks(self, code, request) if code.uses_host_callbacks else None
        seed, handler = self.advance_seed(code), callbacks.serve_callbacks() if callbacks else None
        fault = self._run_executor(
            code, request, lambda: self.cpu_executor.run_request(loaded, request, tile_count, seed, handler)
        )
        selector.record_time()
        if writes_log(code) and self.cpu_executor.log is not None:
            self.drain_log(self.cpu_executor.log)
        if fault and callbacks:
            raise callbacks.make_error(fault)
        if fault:
            raise make_kernel_error(fault, code, request, self.table)

    def _record_handle_changes(self, code: CompiledCode) -> None:
        if may_change_handles(code, self.table):
            self._may_have_garbage = True
            invalidate_plans()

    def drain_log(self, log_buffer: Any) -> None:
        def deliver_message(id: int, payload: bytes) -> None:
            if self.on_message:
                self.run_callback(self.on_message, id, payload)

        log.drain_log(log_buffer, self.interface, deliver_message)
