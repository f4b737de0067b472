"""Cached CPU plans whose guards are evaluated by machine code, so that a repeated launch runs no Python."""

import ctypes
import functools
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.cpu import native_library, thread_pool
from rsfront.runtime.cpu.executor import LAUNCH_STATE_SIZE, count_tiles
from rsfront.runtime.cpu.plan_cache import is_cacheable
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.launch.aliasing import list_accesses
from rsfront.runtime.launch.kernel_errors import make_kernel_error
from rsfront.runtime.launch.object_access import find_accessed_objects
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.launch.trace_context import active_traces, trace_context
from rsfront.runtime.memory.storage import Array, HostArrayStorage, epoch, get_address
from rsfront.runtime.script.program import LoadedCpuCode

_MAX_ARRAYS = 24
_MAX_COST_WITH_GIL = 100_000  # work items times operations
_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400  # NumPy's flags
_METH_FASTCALL = 0x80
_CELLS_NAME, _TRACE_NAME = "_host_cells", sys.intern("trace")
_HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")

Guard = tuple[int, int, int]  # the address of a word, a mask, and the expected value of the masked bits


# These mirror the types in native_dispatch.ll.
class _NativeArgument(ctypes.Structure):
    _fields_ = (
        *(("type", py_object), ("dtype", py_object), ("rank", c_int64), ("shape", c_int64 * 4)),
        *((name, c_int64) for name in ("flags", "offset", "address", "size", "origin", "may_be_output")),
        ("strides", c_int64 * 4),
        ("is_written", c_int64),
    )


class _NativePlan(ctypes.Structure):
    _fields_ = (
        *(("epoch_address", c_void_p), ("epoch", c_int64), ("depth_address", c_void_p)),
        *((name, py_object) for name in ("fallback", "lock", "unlock", "make_output", "raise_fault")),
        *((name, c_int64) for name in ("pool", "entry", "state", "tile_count")),
        ("recorded_state", ctypes.c_char_p),
        *((name, c_int64) for name in ("input_count", "argument_count", "array_count")),
        ("options", py_object * 5),
        ("guards", ctypes.POINTER(c_uint64)),
        ("clear_faults", py_object),
        ("arrays", _NativeArgument * _MAX_ARRAYS),
    )


class _ArrayFields(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rank", ctypes.c_int),
        *((name, c_void_p) for name in ("shape", "strides", "base", "dtype")),
        ("flags", ctypes.c_int),
    )


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", c_void_p), ("flags", ctypes.c_int), ("doc", c_void_p))


@functools.cache
def _load_method() -> _MethodDef:
    header = object.__basicsize__
    library = native_library.load_library(
        Path(__file__).with_suffix(".ll"),
        level=1,
        header=header,
        type_offset=header - 8,
        launch_state_size=LAUNCH_STATE_SIZE,
    )
    objects = {
        "none": None,
        "tuple_type": tuple,
        "int_type": int,
        "array_type": np.ndarray,
        "cells_name": _CELLS_NAME,
        "active_traces": active_traces,
        "recorder": trace_context,
        "trace_name": _TRACE_NAME,
    }
    for name, value in objects.items():
        c_void_p.from_address(library.get_variable_address(name)).value = id(value)
    c_void_p.from_address(
        library.get_variable_address("run_tiles")
    ).value = thread_pool.get_pool().run_address
    method = _MethodDef(b"launch", library.get_function_address("dispatch_launch"), _METH_FASTCALL)
    ctypes.pythonapi.Py_IncRef(py_object(method))
    return method


def _is_comparable_option(option: Any) -> bool:
    return (
        option is None
        or type(option) is int
        or (type(option) is tuple and all(type(n) is int for n in option))
    )


def _guard_bytes(address: int, size: int) -> Guard:
    """Returns a guard that these bytes, which lie within one aligned word, keep their current value."""
    word, mask = address & -8, (1 << 8 * size) - 1 << 8 * (address & 7)
    return word, mask, c_uint64.from_address(word).value & mask


def _guard_metadata(array: Array) -> list[Guard]:
    """The shape and strides pointers are guarded first, since an in-place reshape frees their targets."""
    start = id(array) + object.__basicsize__
    members = [getattr(_ArrayFields, name) for name in ("data", "rank", "shape", "strides", "dtype", "flags")]
    fields = _ArrayFields.from_address(start)
    axes = [pointer + 8 * axis for axis in range(array.ndim) for pointer in (fields.shape, fields.strides)]
    return [_guard_bytes(start + item.offset, item.size) for item in members] + [
        _guard_bytes(item, 8) for item in axes
    ]


class NativeDispatcher:
    """Owns the plan behind the callable `function`, which is valid only while this object is alive."""

    def __init__(self, instance: Dispatcher, fallback: Callable[..., Any]) -> None:
        self._instance = instance
        self._plan = _NativePlan(ctypes.addressof(epoch), -1, ctypes.addressof(instance.call_depth), fallback)
        self.set_lock(instance.lock)
        instance.add_lock_user(self)
        self._plan.tile_count, self._plan.clear_faults = 1, instance.cpu_executor.clear_faults
        self._guarded_dtypes: list[np.dtype[Any]] = []  # kept alive, so that their addresses are not reused
        create_function = ctypes.PYFUNCTYPE(py_object, c_void_p, py_object, c_void_p)(
            ("PyCFunction_NewEx", ctypes.pythonapi)
        )
        self.function = create_function(ctypes.addressof(_load_method()), ctypes.addressof(self._plan), None)

    def set_lock(self, lock: "threading.RLock") -> None:
        self._plan.lock, self._plan.unlock = lock.acquire, lock.release

    def record_plan(
        self,
        request: LaunchRequest,
        arrays: Sequence[Any],
        options: Sequence[Any],
        make_output: Callable[[], Any] | None,
    ) -> bool:
        """Records the completed `request`, whose inputs and output are `arrays`. Returns whether it can."""
        instance, plan, current_epoch = self._instance, self._plan, epoch.value
        table, loaded = instance.table, instance.load_cpu_code(request.key)
        code = loaded.code
        if not (
            is_cacheable(code, request, table)
            and all(map(_is_comparable_option, options))
            and options[-1] is None
        ):
            return False
        accessed = find_accessed_objects(code, request, table)
        accesses = list_accesses(code, request, table)
        written = {item.number for item in accesses if item.is_written}
        bound = [item for item in accesses if item.role == "bound"]
        mutable_arrays = [table.entries[number].value for number in table.get_mutable_arrays()]
        if not all(isinstance(item, np.ndarray) for item in mutable_arrays):
            return False
        views: list[Any] = [item._host_cells if type(item) is Allocation else item for item in arrays]
        if len(arrays) + len(bound) > _MAX_ARRAYS or any(type(view) is not np.ndarray for view in views):
            return False

        plan.epoch = -1  # invalid until it is complete
        plan.input_count = input_count = len(arrays) - (layouts.OUTPUT in request.arguments)
        plan.argument_count, plan.array_count = len(arrays), len(arrays) + len(bound)
        for index, (item, view) in enumerate(zip(arrays, views)):
            number = layouts.FIRST_INPUT + index if index < input_count else layouts.OUTPUT
            is_written = number == layouts.OUTPUT or (number in accessed and accessed[number][1])
            argument = plan.arrays[index]
            argument.type, argument.dtype, argument.rank = type(item), view.dtype, view.ndim
            argument.shape[: view.ndim] = view.shape
            strides = request.strides.get(number)
            argument.flags = _ALIGNED | _CONTIGUOUS * (not strides) | _WRITEABLE * is_written
            argument.offset = layouts.TABLE_START + number * layouts.OBJECT.size
            argument.size, argument.origin = (
                (request.arguments[number].size, strides[0]) if strides else (view.nbytes, 0)
            )
            argument.strides[: view.ndim] = view.strides
            argument.is_written = number in written
            is_like_output = strides == request.strides.get(layouts.OUTPUT) and number not in written
            argument.may_be_output = number == layouts.OUTPUT or (
                is_like_output and (request.is_pointwise or number not in accessed)
            )
        for index, access in enumerate(bound, len(arrays)):
            storage, argument = access.storage, plan.arrays[index]
            argument.address = get_address(
                storage.array if isinstance(storage, HostArrayStorage) else storage.get_host_bytes()
            )
            argument.size, argument.is_written = storage.size, access.is_written
            argument.may_be_output = False
        plan.options[:] = options
        globals_address = get_address(table.globals.get_host_bytes())
        guards = [_guard_bytes(globals_address + offset, 1) for offset, _ in request.key.specialized_values]
        guards += [guard for item in mutable_arrays for guard in _guard_metadata(item)]
        self._guarded_dtypes = [item.dtype for item in mutable_arrays]
        # The guards hold the current values, which a signal handler or another thread may have changed.
        host = table.globals.get_host_bytes()
        if table.find_changed_arrays() or any(
            host[offset] != value for offset, value in request.key.specialized_values
        ):
            return False
        plan.guards = (c_uint64 * (3 * len(guards) + 1))(*(word for guard in guards for word in guard))
        plan.make_output = make_output or py_object()
        plan.raise_fault = functools.partial(
            _raise_fault, instance, loaded, LaunchRequest(request.key, dims=request.dims)
        )
        plan.pool, plan.entry, plan.state = thread_pool.get_pool().address, loaded.entry, table.address
        runs_python = make_output or any(options) or any(type(item) is not np.ndarray for item in arrays)
        keeps_gil = (
            _HAS_GIL
            and not (code.has_loops or runs_python)
            and request.work_item_count * code.cost < _MAX_COST_WITH_GIL
        )
        plan.tile_count, plan.recorded_state = (
            0 if keeps_gil else count_tiles(code, request),
            instance.cpu_executor.last_state,
        )
        plan.epoch = current_epoch
        return True


def _raise_fault(instance: Dispatcher, loaded: LoadedCpuCode, request: LaunchRequest) -> None:
    raise make_kernel_error(instance.cpu_executor.take_first_fault(), loaded.code, request, instance.table)


class CpuReductionPlan:
    """Repeats a reduction's accumulation and finalization, reusing the buffers for their results."""

    def __init__(self, instance: Dispatcher) -> None:
        self._instance = instance
        self._accumulate, self._finalize = (NativeDispatcher(instance, lambda *_: None) for _ in range(2))
        self._partials = self._result = np.empty(0, np.uint8)
        self._can_accumulate = self._can_finalize = False
        self._final_request: LaunchRequest | None = None

    def record_plan(self, inputs: Sequence[Any], ranges: Sequence[Any], request: LaunchRequest) -> None:
        output = request.arguments[layouts.OUTPUT].storage.get_host_bytes()
        if request.key.is_launch:
            self._partials, self._final_request = output, None
            self._can_accumulate = self._accumulate.record_plan(
                request, (*inputs, output), (*ranges, None, None), None
            )
        else:
            self._result, self._final_request = output, request
            self._can_finalize = self._finalize.record_plan(
                request, (self._partials, output), (None,) * 5, None
            )

    def try_launch(self, inputs: tuple[Any, ...], x: Any, y: Any, z: Any) -> bytearray | None:
        """Returns the result's bytes, or None if a guard fails."""
        with self._instance.lock:
            partials, result, final_request = self._partials, self._result, self._final_request
            if (
                not (final_request and self._can_accumulate)
                or self._accumulate.function(inputs, partials, x, y, z) is None
            ):
                return None
            result.fill(0)
            if (
                not self._can_finalize
                or self._finalize.function((partials,), result, None, None, None) is None
            ):
                self._instance.run_call(self._instance.run_request, final_request)
            return bytearray(result.data)
