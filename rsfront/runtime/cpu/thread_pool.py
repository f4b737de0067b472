"""The process-wide worker threads. They run only machine code, and start at the first multi-tile launch."""

import ctypes
import functools
import os
import threading
from ctypes import c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

from rsfront.abi import layouts
from rsfront.backends.cpu.target import get_host_target
from rsfront.runtime.cpu import native_library
from rsfront.support.fork_safety import ChildReset, register_child_reset

MAX_THREADS = 256
_MAX_SPINS = 24000  # under half a millisecond, but longer than the Python between two launches


def get_thread_count() -> int:
    """Returns RSFRONT_NUM_THREADS, or else the number of cores that this process may use."""
    if setting := os.environ.get("RSFRONT_NUM_THREADS"):
        if not (setting.isdecimal() and 1 <= int(setting) <= MAX_THREADS):
            raise ValueError(f"RSFRONT_NUM_THREADS is {setting!r}, but needs to be from 1 to {MAX_THREADS}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


# These mirror the types in thread_pool.ll.
class _Worker(ctypes.Structure):
    _fields_ = (
        ("pool", c_void_p),
        ("lock", c_void_p),
        ("thread_index", c_int32),
        ("is_sleeping", c_int32),
        ("", c_int64 * 5),
    )


class _PoolState(ctypes.Structure):
    _fields_ = (
        ("launch", c_int64 * 18),
        ("is_busy", c_int32),
        ("worker_count", c_int32),
        ("workers", c_void_p),
        ("wait_lock", c_void_p),
    )


def _get_python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _allocate_held_lock() -> int:
    lock: int = _get_python_function("PyThread_allocate_lock", c_void_p)()
    _get_python_function("PyThread_acquire_lock", c_int32, c_void_p, c_int32)(lock, 0)
    return lock


class ThreadPool:
    def __init__(self) -> None:
        is_x86 = get_host_target().triple.startswith("x86")
        pause, argument = ("x86.sse2.pause", "") if is_x86 else ("aarch64.hint", "i32 1")
        convention, attribute = get_host_target().preserving_convention
        library = native_library.load_library(
            Path(__file__).with_name("thread_pool.ll"),
            Path(__file__).with_name("signals.ll"),
            level=0,  # on the first launch's critical path; its only hot loop is a spin wait
            declare_pause=f"declare void @llvm.{pause}({argument[:3]})",
            pause=f"call void @llvm.{pause}({argument})",
            max_spins=_MAX_SPINS,
            saving_convention=convention,
            # LLVM would clear the upper halves of the vectors that it has just restored.
            saving_attributes=attribute
            + f' "target-features"="{get_host_target().features},-vzeroupper"' * is_x86,
            in_handler=layouts.IN_HANDLER,
            stopped=layouts.STOPPED,
            **layouts.HOST.offsets,
        )
        self.poll_address = library.get_function_address("poll_preserving_registers")
        self.raise_signal_exception = ctypes.PYFUNCTYPE(None, c_void_p)(
            library.get_function_address("raise_signal_exception")
        )
        self._main_thread = ctypes.c_ulong.from_address(library.get_variable_address("main_thread"))
        self._worker_address = library.get_function_address("run_worker")
        self.run_address = library.get_function_address("run_tiles")
        self._run_tiles = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_int32)(self.run_address)
        self._state, self._workers = _PoolState(), (_Worker * MAX_THREADS)()
        self.address = ctypes.addressof(self._state)
        self._reset_state()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # the workers outlive the interpreter
        register_child_reset(ChildReset.THREAD_POOL, self._reset_state)

    def _reset_state(self) -> None:
        ctypes.memset(self.address, 0, ctypes.sizeof(_PoolState))
        self._state.workers, self._state.wait_lock = ctypes.addressof(self._workers), _allocate_held_lock()
        self._main_thread.value = threading.main_thread().ident or 0
        self._start_lock = threading.Lock()
        self._is_started = False
        self.thread_count = get_thread_count()

    def _start_workers(self) -> None:
        with self._start_lock:
            start = _get_python_function("PyThread_start_new_thread", ctypes.c_long, c_void_p, c_void_p)
            for index in range(self._state.worker_count, self.thread_count - 1):
                self._workers[index] = _Worker(self.address, _allocate_held_lock(), index + 1)
                # Incremented first, or an interrupt could leave two threads with one index. If the thread
                # never starts, the others steal its tiles.
                self._state.worker_count = index + 1
                if start(self._worker_address, ctypes.addressof(self._workers[index])) == -1:
                    self._state.worker_count = index
                    break  # at the system's thread limit; the existing threads suffice
            self._is_started = True

    def run_tiles(self, entry: int, state: int, tile_count: int) -> bool:
        """Runs `tile_count` tiles of `entry`, and returns whether one failed."""
        if tile_count > 1 and not self._is_started:
            self._start_workers()
        return bool(self._run_tiles(self.address, entry, state, tile_count))


@functools.cache
def get_pool() -> ThreadPool:
    return ThreadPool()
