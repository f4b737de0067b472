"""Fork safety: every fork hook in rsfront, in the order in which they run.

A forked child has only the thread that forked, so it must inherit no lock that another thread holds.
A fork therefore waits for the process-wide locks here, and the child then resets what remains.
"""

import enum
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

# A thread that needs several of these must acquire them in this order, and llvmlite's own lock last.
transfer_lock = threading.RLock()  # held while a storage is copied between the host and a GPU
compiler_lock = threading.RLock()  # compiling is bound by the GIL, so serializing it costs nothing
llvm_lock = threading.RLock()  # LLVM's global context is not thread-safe, and llvmlite locks single calls
interpreter_settings_lock = threading.RLock()  # held while changing a setting such as the recursion limit
epoch_lock = threading.RLock()  # held while invalidating cached launches
_LOCKS = transfer_lock, compiler_lock, llvm_lock, interpreter_settings_lock, epoch_lock


class ChildReset(enum.Enum):
    """State that a fork cannot wait for. The child resets it in this order."""

    GPU_DRIVER = enum.auto()
    THREAD_POOL = enum.auto()
    SCRIPT_INSTANCES = enum.auto()


_reset_functions: dict[ChildReset, list[Callable[[], None]]] = {stage: [] for stage in ChildReset}
_acquired_llvmlite_locks: list[Any] = []


def register_child_reset(stage: ChildReset, function: Callable[[], None]) -> None:
    """Call `function` in each forked child, during `stage`."""
    _reset_functions[stage].append(function)


def get_llvmlite_lock() -> Any:
    """llvmlite's lock, which has no public accessor, or None if llvmlite has not been imported."""
    library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    return library._lock._lock if library else None


def _acquire_llvmlite_lock() -> None:
    """`llvm_lock` is not enough: Numba takes this lock too, and so do llvmlite's finalizers."""
    if lock := get_llvmlite_lock():
        lock.acquire()
        _acquired_llvmlite_locks.append(lock)


def _release_llvmlite_lock() -> None:
    if _acquired_llvmlite_locks:
        _acquired_llvmlite_locks.pop().release()


def _reset_child() -> None:
    for functions in _reset_functions.values():
        for function in functions:
            function()


if sys.platform != "win32":
    # Python runs `before` hooks in the reverse order of registration.
    os.register_at_fork(
        before=_acquire_llvmlite_lock,
        after_in_parent=_release_llvmlite_lock,
        after_in_child=_release_llvmlite_lock,
    )
    for lock in reversed(_LOCKS):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    os.register_at_fork(after_in_child=_reset_child)
