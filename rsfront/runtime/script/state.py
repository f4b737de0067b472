"""The mutable state of one script instance, independent of the device that runs its code."""

from __future__ import annotations

import ctypes
import hashlib
import operator
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from rsfront.abi.compiled_code import KernelInfo
from rsfront.abi.interface import ExportedGlobal
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu import target
from rsfront.language.types import Type
from rsfront.runtime.memory.borrowed_arrays import BorrowSet
from rsfront.runtime.memory.object_table import ObjectTable
from rsfront.runtime.memory.storage import invalidate_plans
from rsfront.runtime.script import log, marshalling
from rsfront.runtime.script.handles import HandleBinder
from rsfront.runtime.script.program import CompiledProgram, LoadedCpuCode
from rsfront.support.fork_safety import ChildReset, register_child_reset
from rsfront.support.message_format import describe_type

_SEED_INCREMENT = 0x9E3779B97F4A7C15


def _add_weakly[T](references: set[weakref.ref[T]], item: T) -> None:
    """Replaces WeakSet, whose callback is Python code in which a KeyboardInterrupt would be ignored."""
    references.add(weakref.ref(item, references.discard))


def _list_referents[T](references: set[weakref.ref[T]]) -> list[T]:
    return [item for reference in tuple(references) if (item := reference()) is not None]


def _make_initial_seed(seed: int | None) -> int:
    """Hashes `seed`, so that related seeds do not produce shifted copies of one sequence."""
    if seed is None:
        return int.from_bytes(os.urandom(8))
    return int.from_bytes(hashlib.sha256(b"%d" % operator.index(seed)).digest()[:8])


class LockUser(Protocol):
    """A launch cache that keeps its own reference to `ScriptState.lock`, which a forked child may replace."""

    def set_lock(self, lock: threading.RLock) -> None: ...


class ScriptState:
    """An instance's globals, bound objects, borrowed arrays and random seed, and their lock."""

    def __init__(
        self, program: CompiledProgram, bounds: str, on_message: log.OnMessage | None, seed: int | None
    ) -> None:
        if bounds not in ("check", "clamp"):
            raise ValueError(f"bounds is {bounds!r}, but needs to be 'check' or 'clamp'")
        if not (on_message is None or callable(on_message)):
            raise TypeError(f"on_message is {describe_type(on_message)}, but needs to be a function")
        self.program = program
        self.interface = program.interface
        self.variables = {variable.name: variable for variable in self.interface.variables}
        self.clamp = bounds == "clamp"
        self.on_message = on_message
        self.seed = _make_initial_seed(seed)
        self.target = target.select_target()
        self.table = ObjectTable(self.interface)
        self.handles = HandleBinder(self.table, self.interface, ScriptState)
        self.borrows = BorrowSet()
        self.lock = threading.RLock()
        self.call_depth = ctypes.c_int64()  # the number of nested calls in progress
        self.last_tick: int | None = None  # time of the last rsGetDt call, in nanoseconds
        self._lock_users: set[weakref.ref[LockUser]] = set()
        self._may_have_garbage = False  # the object table may hold unreferenced objects
        self._is_busy = False  # a launch or write-back is in progress, and is not inside a callback
        _add_weakly(_instances, self)

    def add_lock_user(self, user: LockUser) -> None:
        _add_weakly(self._lock_users, user)

    def load_cpu_code(self, key: VariantKey) -> LoadedCpuCode:
        """Returns the variant `key` for this instance's bounds mode and CPU target. It may compile."""
        return self.program.load_for_cpu(key, self.clamp, self.target)

    def get_global(self, name: str) -> Any:
        """Returns the current value of the exported variable `name`."""
        variable = self.variables[name]
        start = self.table.statics[variable.number].offset
        with self.lock:
            data = self.table.globals.get_host_bytes()[start : start + variable.type.size].tobytes()
            return marshalling.decode_value(variable.type, data, self.handles.get_object)

    def store_global(self, variable: ExportedGlobal, data: bytes) -> None:
        """Writes encoded bytes to a global. The caller holds the lock."""
        static = self.table.statics[variable.number]
        host = self.table.globals.get_host_bytes(write=True).data
        if (
            variable.number in self.table.handle_globals
            and host[static.offset : static.offset + len(data)] != data
        ):
            self._may_have_garbage = True
            invalidate_plans()
        host[static.offset : static.offset + len(data)] = data

    def encode_value(self, type: Type, value: Any, name: str, read_as: Sequence[Type] = ()) -> bytes:
        """Returns the bytes of `value`, adding any objects that it refers to to the object table."""

        def bind_object(item: Any, type: Type, name: str) -> int:
            self._may_have_garbage = True
            return self.handles.bind_object(item, type, name, read_as)

        return marshalling.encode_value(type, value, name, bind_object)

    def advance_seed(self, code: KernelInfo) -> int:
        if code.uses_random:
            self.seed = (self.seed + _SEED_INCREMENT) % (1 << 64)
        return self.seed


_instances: set[weakref.ref[ScriptState]] = set()


def _reset_after_fork() -> None:
    """Replaces each lock that is held by a thread which does not exist in the child."""
    for instance in _list_referents(_instances):
        if instance.lock.acquire(blocking=False):
            instance.lock.release()
        else:
            instance.lock = threading.RLock()
            for user in _list_referents(instance._lock_users):
                user.set_lock(instance.lock)
            instance.call_depth.value, instance._is_busy = 0, False
    invalidate_plans()


register_child_reset(ChildReset.SCRIPT_INSTANCES, _reset_after_fork)
