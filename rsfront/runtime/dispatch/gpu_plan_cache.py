"""Cached GPU plans, which repeat a launch on similar arrays by patching its packed parameters."""

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rsfront.abi import layouts
from rsfront.abi.interface import ExportedReduction
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.device import import_array
from rsfront.runtime.dispatch import reductions
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.gpu.executor import GpuLaunchRecord
from rsfront.runtime.gpu.residency import ALIGNMENT
from rsfront.runtime.launch.object_access import (
    accesses_globals,
    find_accessed_objects,
    may_change_handles,
    writes_log,
)
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.launch.trace_context import trace_context
from rsfront.runtime.memory.buffer import AllocationType
from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.storage import BorrowedStorage, PendingErrors, Storage, epoch, storage_version

_SERIAL_WORD = (layouts.LAUNCH.size + layouts.FAULT_RECORD.offsets["serial"]) // 8
_ROWS_OFFSET = layouts.LAUNCH.size + layouts.FAULT_RECORD.size + layouts.DEVICE.size
_SCRATCH_WORD = -1  # a scratch word after the parameters, for the address of an unused argument
_MAX_CACHED_PARAMETERS = 16
_GUARD_FAILED = object()
# A weak reference's callback. It runs no Python, where an interrupt would be ignored and the change lost.
_advance_storage_version = functools.partial(setattr, storage_version, "latest")

LaunchFunction = Callable[..., Any]


class _ArgumentGuard(NamedTuple):
    layout: object  # an Allocation's layout, or another array's shape and dtype
    word: int  # the index of its address in the parameters
    size: int
    forbidden: frozenset[int]  # the addresses of the bound arrays that it must not alias


def make_gpu_plan(
    instance: Dispatcher,
    request: LaunchRequest,
    shape: Any,
    make_output: Callable[[], Any] | None,
    fallback: LaunchFunction,
) -> LaunchFunction | None:
    """Returns a fast `Kernel._launch` for a completed request, if it is cacheable.

    The function forwards a call to `fallback` if a guard fails.
    """
    record = instance.gpu_executor.last_launch if instance.gpu_executor else None
    if request.output_is_new and isinstance(request.arguments[layouts.OUTPUT].storage, BorrowedStorage):
        return None
    if (
        record is None
        or record.key.unaligned
        or len(record.parameters) > 1
        or request.uses_copies
        or not request.is_full_range
    ):
        return None
    code = record.code.code
    if code.uses_random or code.stack_size or code.needs_table or writes_log(code):
        return None
    if may_change_handles(code, instance.table) or layouts.USER_DATA in request.arguments:
        return None
    if not (shape is None or type(shape) is tuple):
        return None
    accessed = find_accessed_objects(code, request, instance.table)
    storages = [entry.storage for entry, _ in accessed.values()] + [
        item.storage for item in request.arguments.values()
    ]
    if not all(_is_cacheable_storage(item, instance) for item in storages):
        return None
    if any(
        write and number != layouts.OUTPUT and number in request.arguments
        for number, (_, write) in accessed.items()
    ):
        return None
    bound = [
        (entry.storage, write, record.addresses[number])
        for number, (entry, write) in accessed.items()
        if number not in request.arguments and entry.storage
    ]
    return _GpuPlan(instance, request, record, bound, shape, make_output, fallback).run_launch


class GpuReductionPlan:
    """Repeats a reduction's accumulation into the same partial results, and finalizes on the host."""

    def __init__(self, instance: Dispatcher, reduction: ExportedReduction) -> None:
        self._instance = instance
        self._reduction = reduction
        self._plan: tuple[LaunchFunction, Allocation] | None = None

    def record_plan(self, request: LaunchRequest) -> None:
        partials = request.arguments[layouts.OUTPUT]
        if request.key.kind == "accumulate" and partials.size <= reductions.MAX_HOST_PARTIAL_BYTES:
            launch = make_gpu_plan(self._instance, request, None, None, lambda *_: None)
            self._plan = (launch, Allocation._from_buffer(partials)) if launch else None

    def try_launch(self, inputs: tuple[Any, ...], x: Any, y: Any, z: Any) -> tuple[Any, ...]:
        """Returns the result in a tuple, which is empty if a guard fails."""
        with self._instance.lock:
            if not self._plan or self._plan[0](inputs, self._plan[1], x, y, z) is None:
                return ()
            partials = {layouts.FIRST_INPUT: self._plan[1]._buffer}
            return (
                self._instance.run_call(
                    reductions.finalize_reduction, self._instance, self._reduction, partials
                ),
            )


def _is_cacheable_storage(storage: Storage | None, instance: Dispatcher) -> bool:
    if isinstance(storage, ExternalStorage):
        array = storage.array
        is_same_gpu = instance.gpu_executor is not None and array.gpu is instance.gpu_executor.gpu
        return storage.is_direct and is_same_gpu and array.stream is None and array.is_writable
    return not (storage is None or isinstance(storage, BorrowedStorage) or storage.is_shared)


def _make_guards(
    request: LaunchRequest, record: GpuLaunchRecord, bound: Sequence[tuple[Storage, bool, int]]
) -> list[_ArgumentGuard]:
    """Returns the guards of the inputs, then of the output."""
    rows, arguments = record.code.code.table_rows, []
    for number in sorted(request.arguments, key=lambda number: (number == layouts.OUTPUT, number)):
        buffer = request.arguments[number]
        storage = buffer.storage
        layout = (
            (storage.array.shape, storage.array.dtype)
            if isinstance(storage, ExternalStorage)
            else buffer.layout
        )
        row = [number, False]
        word = (_ROWS_OFFSET + rows.index(row) * layouts.OBJECT.size) // 8 if row in rows else _SCRATCH_WORD
        forbidden = frozenset(address for _, write, address in bound if write or number == layouts.OUTPUT)
        arguments.append(_ArgumentGuard(layout, word, buffer.size, forbidden))
    return arguments


class _GpuPlan:
    def __init__(
        self,
        instance: Dispatcher,
        request: LaunchRequest,
        record: GpuLaunchRecord,
        bound: Sequence[tuple[Storage, bool, int]],
        shape: Any,
        make_output: Callable[[], Any] | None,
        fallback: LaunchFunction,
    ) -> None:
        assert instance.gpu_executor and record.code.function
        table, code = instance.table, record.code.code
        self._gpu, self._error_queue, self._globals = (
            instance.gpu_executor.gpu,
            instance.gpu_executor.error_queue,
            table.globals,
        )
        self._lock, self._call_depth, self._epoch = instance.lock, instance.call_depth, epoch.value
        instance.add_lock_user(self)
        self._record, self._enqueue = record, record.code.function.launch_in_current_context
        self._shape, self._make_output, self._fallback = shape, make_output, fallback
        self._guards = _make_guards(request, record, bound)
        self._has_output, self._fills_output = layouts.OUTPUT in request.arguments, request.fills_output
        self._may_run_in_place = record.key.aliased and request.is_pointwise
        self._table = table if table.get_mutable_arrays() else None
        storages = [*(item.storage for item in request.arguments.values()), *(item[0] for item in bound)]
        self._has_external = any(isinstance(storage, ExternalStorage) for storage in storages)
        self._external: list[ExternalStorage] = [
            weakref.proxy(row[0]) for row in bound if isinstance(row[0], ExternalStorage)
        ]
        self._bound = [(address, address + storage.size, write) for storage, write, address in bound]
        # Weak references: the script keeps these alive while the plan is valid.
        self._owned: list[tuple[Storage, bool, int]] = [
            (weakref.proxy(storage), write, address)
            for storage, write, address in bound
            if not isinstance(storage, ExternalStorage)
        ]

        buffer = memoryview(bytearray(record.parameters[0] + bytes(8)))
        self._words, self._parameters = buffer.cast("Q"), buffer[:-8]
        assert table.globals.host is not None
        host = table.globals.host.data
        self._invariants, offset = (
            [],
            len(self._parameters) - sum(end - start for start, end in code.invariant_ranges),
        )
        for start, end in code.invariant_ranges:
            self._invariants.append((buffer[offset : offset + end - start], host[start:end]))
            offset += end - start
        writes_globals = accesses_globals(code.writes, table)
        if writes_globals or accesses_globals(code.reads, table):
            self._owned.append((table.globals, writes_globals, table.globals.get_device_address(self._gpu)))

        # Packed parameters by the ids of the Allocation arguments, valid until any storage's residency
        # changes.
        self._cached: dict[tuple[int, ...], tuple[memoryview, object]] = {}
        self._cached_version: object = None

    def set_lock(self, lock: "threading.RLock") -> None:
        self._lock = lock

    def run_launch(
        self,
        inputs: tuple[Any, ...],
        out: Any,
        x: Any,
        y: Any,
        z: Any,
        shape: Any = None,
        user_data: Any = None,
    ) -> Any:
        with self._lock:
            has_same_options = x is y is z is user_data is None and (
                shape is self._shape or _is_same_shape(shape, self._shape)
            )
            is_current = epoch.value == self._epoch and not (
                self._table and self._table.find_changed_arrays()
            )
            if has_same_options and is_current and not (self._call_depth.value or trace_context.trace):
                key, record = (id(out), *map(id, inputs)), self._record
                if self._cached_version is storage_version.latest and (cached := self._cached.get(key)):
                    parameters = cached[0]
                elif (result := self._prepare_parameters(key, inputs, out)) is not _GUARD_FAILED:
                    parameters, out = self._parameters, result
                else:
                    return self._fallback(inputs, out, x, y, z, shape, user_data)
                if record.pending_launch is None:
                    self._enqueue(record.grid, record.block, parameters)
                else:
                    with self._error_queue.lock:
                        parameters.cast("Q")[_SERIAL_WORD] = self._error_queue.register_launch(
                            record.pending_launch
                        )
                        self._enqueue(record.grid, record.block, parameters)
                if not record.is_deferred:
                    for source in record.error_sources:
                        source.raise_pending_errors()
                return out
        return self._fallback(inputs, out, x, y, z, shape, user_data)

    def _prepare_parameters(self, key: tuple[int, ...], inputs: tuple[Any, ...], out: Any) -> Any:
        """Patches the parameters, and returns the output, or `_GUARD_FAILED`."""
        version, is_new, error_sources = (
            storage_version.latest,
            out is None and self._has_output,
            self._record.error_sources,
        )
        if is_new and self._make_output:
            out = self._make_output()
        # An output with no memory yet, such as that of a fused function or an intrinsic.
        if type(out) is Allocation and (output := out._buffer.storage).memory is None and output.host is None:
            if out._buffer.layout != self._guards[-1].layout or isinstance(output, BorrowedStorage):
                return _GUARD_FAILED
            output.get_device_address(self._gpu, True, self._fills_output and output.skips_zero_fill)
        arrays = (*inputs, out) if self._has_output else inputs
        if not (self._patch_arguments(arrays) and self._update_globals()):
            return _GUARD_FAILED
        if type(out) is Allocation:
            out._buffer.storage.is_host_valid = False
            out._buffer.storage.set_error_sources(error_sources)
        if self._cached_version is not version or len(self._cached) > _MAX_CACHED_PARAMETERS:
            self._cached_version = version
            self._cached.clear()
        elif not (is_new or self._has_external):
            storages = [row[0] for row in self._owned] + [item._buffer.storage for item in arrays]
            if all(storage.error_sources <= error_sources for storage in storages):
                # An id can be reused after its object is freed.
                references = [weakref.ref(item, _advance_storage_version) for item in arrays]
                self._cached[key] = memoryview(bytearray(self._parameters)), references
        return out

    def _patch_arguments(self, arrays: tuple[Any, ...]) -> bool:
        gpu, error_sources, addresses = self._gpu, self._record.error_sources, []
        for value, (layout, word, _, forbidden) in zip(arrays, self._guards):
            if type(value) is Allocation:
                storage = value._buffer.storage
                if storage.valid_gpu is not gpu or value._buffer.layout != layout or storage.is_shared:
                    return False
                if storage.error_sources is not error_sources and not _has_no_other_errors(
                    storage, error_sources
                ):
                    return False
                address = storage.memory.address  # type: ignore[union-attr]
            elif isinstance(layout, AllocationType) or not (
                address := _get_external_address(value, layout, gpu)
            ):
                return False
            if address in forbidden:
                return False
            self._words[word] = address
            addresses.append(address)
        if self._has_external:
            return not self._has_overlap(addresses)
        return not self._has_output or self._may_run_in_place or addresses.count(addresses[-1]) == 1

    def _has_overlap(self, addresses: Sequence[int]) -> bool:
        """Whether a written array overlaps anything but an input that it exactly aliases."""
        spans = [(start, start + item.size) for start, item in zip(addresses, self._guards)]
        pairs = [(span, item[:2]) for span in spans for item in self._bound if item[2]]
        if self._has_output:
            out = spans.pop()
            pairs += [(out, item[:2]) for item in self._bound]
            pairs += [(out, span) for span in spans if not (self._may_run_in_place and span == out)]
        return any(a[0] < b[1] and b[0] < a[1] for a, b in pairs)

    def _update_globals(self) -> bool:
        """Updates the globals and bound arrays, with no side effect that the slow path would not have."""
        if any(storage.array.current_stream for storage in self._external):
            return False
        if self._invariants:
            self._globals.get_host_bytes()
        for target, source in self._invariants:
            target[:] = source
        for storage, write, address in self._owned:
            if (
                not _has_no_other_errors(storage, self._record.error_sources)
                or storage.get_device_address(self._gpu, write) != address
            ):
                return False
            if write:
                storage.set_error_sources(self._record.error_sources)
        return True


def _has_no_other_errors(storage: Storage, error_sources: frozenset[PendingErrors]) -> bool:
    """Whether `storage` depends on no pending launch outside `error_sources`."""
    return storage.error_sources <= error_sources or not any(
        source.pending for source in storage.error_sources - error_sources
    )


def _is_same_shape(shape: Any, expected: Any) -> bool:
    return type(shape) is tuple and all(type(size) is int for size in shape) and shape == expected


def _get_external_address(value: Any, layout: object, gpu: object) -> int:
    """Returns the address of an external array that the kernel can use in place, or else 0."""
    array = (
        None
        if value is None or isinstance(value, Allocation)
        else import_array.import_device_array(value, "an argument")
    )
    if array is None or (array.shape, array.dtype) != layout or array.gpu is not gpu or array.stream:
        return 0
    return (
        array.address if array.is_writable and array.is_contiguous and array.address % ALIGNMENT == 0 else 0
    )
