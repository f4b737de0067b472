"""Cached CPU plans for invokables and for the launches that they make.

A plan holds the per-launch state of a completed request, and reruns the code from it while its guards hold.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CpuCode
from rsfront.language.types import Field, is_handle
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.cpu import thread_pool
from rsfront.runtime.cpu.executor import CpuExecutor, count_tiles
from rsfront.runtime.launch.kernel_errors import make_kernel_error
from rsfront.runtime.launch.object_access import find_accessed_objects, may_change_handles, writes_log
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.memory.object_table import (
    EMPTY_ROW,
    ObjectEntry,
    ObjectTable,
    get_array_metadata,
    split_pointer,
)
from rsfront.runtime.memory.storage import BorrowedStorage, HostArrayStorage, epoch
from rsfront.runtime.script import marshalling
from rsfront.runtime.script.state import ScriptState


def is_cacheable(code: CpuCode, request: LaunchRequest, table: ObjectTable) -> bool:
    """Whether a completed request can run again from its addresses alone, until the epoch changes."""
    if code.uses_random or code.stack_size or writes_log(code) or may_change_handles(code, table):
        return False
    if request.uses_copies or request.is_profiled:
        return False
    accessed = (
        (entry.storage, write) for entry, write in find_accessed_objects(code, request, table).values()
    )
    return not any(
        storage.needs_staging(write)
        if isinstance(storage, HostArrayStorage)
        else isinstance(storage, BorrowedStorage) or (storage and storage.memory)
        for storage, write in accessed
    )


def _get_metadata(array: Any) -> object:
    return None if type(array) is Allocation else get_array_metadata(array)


class _CpuPlan:
    """A completed request, with its code and initial per-launch state."""

    def __init__(self, instance: ScriptState, executor: CpuExecutor, request: LaunchRequest) -> None:
        self._loaded = instance.load_cpu_code(request.key)
        self._table, self._executor = instance.table, executor
        self._request, self._state = request, executor.last_state

    def _run_recorded(self, tile_count: int) -> None:
        table = self._table
        table.state[: len(self._state)] = self._state
        if thread_pool.get_pool().run_tiles(self._loaded.entry, table.address, tile_count):
            raise make_kernel_error(
                self._executor.take_first_fault(), self._loaded.code, self._request, table
            )


class InvokablePlan(_CpuPlan):
    """Repeats an invokable on the same arrays, which it holds weakly. Other arguments may change."""

    def __init__(
        self,
        instance: ScriptState,
        executor: CpuExecutor,
        request: LaunchRequest,
        fields: Sequence[Field],
        arguments: Sequence[Any],
    ) -> None:
        super().__init__(instance, executor, request)
        self.epoch = -1  # set by the dispatcher after the call has ended
        self._packed = (
            request.arguments[layouts.USER_DATA].storage.get_host_bytes().data if fields else memoryview(b"")
        )
        self._fields = fields
        self._array_guards = {
            field: (weakref.ref(value), _get_metadata(value))
            for field, value in zip(fields, arguments)
            if is_handle(field.type)
        }
        numbers = (
            split_pointer(marshalling.WORD.unpack_from(self._packed, field.offset)[0])[0]
            for field in self._array_guards
        )
        self._rows = {number: instance.table.get_row(number) for number in numbers}
        self._has_mutable_arrays = bool(instance.table.get_mutable_arrays().keys() - self._rows.keys())

    @classmethod
    def from_request(
        cls,
        instance: ScriptState,
        executor: CpuExecutor,
        request: LaunchRequest,
        fields: Sequence[Field],
        arguments: Sequence[Any],
    ) -> InvokablePlan | None:
        for field, value in zip(fields, arguments):
            if marshalling.holds_references(field.type) and not (
                is_handle(field.type) and type(value) in (np.ndarray, Allocation)
            ):
                return None
        code = instance.load_cpu_code(request.key).code
        return (
            cls(instance, executor, request, fields, arguments)
            if is_cacheable(code, request, instance.table)
            else None
        )

    def try_launch(self, instance: ScriptState, arguments: Sequence[Any]) -> bool:
        """Returns whether the guards held and the invokable ran. Requires an outermost `run_call`."""
        for field, value in zip(self._fields, arguments, strict=True):
            if guard := self._array_guards.get(field):
                if value is None or guard[0]() is not value or guard[1] != _get_metadata(value):
                    return False
            else:
                data = instance.encode_value(field.type, value, field.name)
                self._packed[field.offset : field.offset + len(data)] = data
        table = instance.table
        if self.epoch != epoch.value or (self._has_mutable_arrays and table.find_changed_arrays()):
            return False
        borrowed = self._rows.keys() - table.entries.keys()
        try:
            for number in borrowed:
                table.entries[number] = ObjectEntry(None)
                table.set_row(number, self._rows[number])
            self._run_recorded(1)
        finally:
            for number in borrowed:
                table.entries.pop(number, None)
                table.set_row(number, EMPTY_ROW)
        return True


class NestedLaunchPlan(_CpuPlan):
    """Repeats a launch made by a script, while its arguments and handles are the same."""

    def __init__(self, instance: ScriptState, executor: CpuExecutor, request: LaunchRequest) -> None:
        super().__init__(instance, executor, request)
        self._epoch, self._tile_count = epoch.value, count_tiles(self._loaded.code, request)

    @classmethod
    def from_request(
        cls, instance: ScriptState, executor: CpuExecutor, request: LaunchRequest
    ) -> NestedLaunchPlan | None:
        if not request.work_item_count:
            return None
        code = instance.load_cpu_code(request.key).code
        return cls(instance, executor, request) if is_cacheable(code, request, instance.table) else None

    def try_launch(self) -> bool:
        table, size = self._table, len(self._state)
        host = table.globals.get_host_bytes().data
        if self._epoch != epoch.value or any(
            host[offset] != value for offset, value in self._request.key.specialized_values
        ):
            return False
        outer_state = bytes(table.state[:size])
        try:
            self._run_recorded(self._tile_count)
        finally:
            table.state[:size] = outer_state
        return True
