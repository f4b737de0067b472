"""Runs one script instance's launches and invokables on the host."""

import ctypes
import functools
from collections.abc import Generator
from contextvars import ContextVar
from ctypes import c_int32, c_void_p

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CpuCode
from rsfront.runtime.cpu import thread_pool
from rsfront.runtime.launch.object_access import accesses_globals, find_accessed_objects, writes_log
from rsfront.runtime.launch.request import FaultRecord, LaunchRequest
from rsfront.runtime.memory.borrowed_arrays import BorrowSet
from rsfront.runtime.memory.object_table import ObjectEntry, ObjectTable, pack_memory_row
from rsfront.runtime.memory.storage import Array, allocate_bytes, get_address
from rsfront.runtime.script import log
from rsfront.runtime.script.program import LoadedCpuCode

# The per-launch prefix of the state: HOST, LAUNCH, the strides and the reserved objects' rows.
LAUNCH_STATE_SIZE = layouts.TABLE_START + layouts.FIRST_STATIC * layouts.OBJECT.size
_NO_ROWS = bytes(layouts.FIRST_STATIC * layouts.OBJECT.size)

# In work items times operations. A tile must take several microseconds to repay its scheduling.
_MIN_TILE_COST = 600_000
_TILES_PER_THREAD = 16
_MIN_COLUMN_TILE_ROWS = 256
_MAX_TILE_WORK_ITEMS = 1 << 22  # Ctrl-C may have to wait for the end of a tile
_MAX_PARTIAL_BYTES = 1 << 17  # per thread

CallbackHandler = Generator[int, int, None]
_CALLBACK_TYPE = ctypes.CFUNCTYPE(c_int32, c_void_p)

# Set by a caller that already runs one thread per core, to disable the thread pool.
is_single_threaded = ContextVar("alone", default=False)


def count_tiles(code: CpuCode, request: LaunchRequest) -> int:
    thread_count = thread_pool.get_pool().thread_count
    if code.serial or not request.key.is_launch or is_single_threaded.get():
        return 1
    (start, end), *_ = request.iteration_spans
    vector_count = -((start - end) // code.lanes) * (1 if request.key.linearized else request.row_count)
    per_thread = min(_TILES_PER_THREAD, _MAX_PARTIAL_BYTES // (request.state_size * code.lanes or 1))
    if code.uses_column_tiles and request.row_count > 1:
        per_thread = min(per_thread, request.row_count // (_MIN_COLUMN_TILE_ROWS * thread_count))
    useful = min(
        vector_count * code.lanes * code.cost // _MIN_TILE_COST,
        thread_count * max(per_thread, 1),
        vector_count,
    )
    return max(useful if thread_count > 1 else 1, vector_count * code.lanes // _MAX_TILE_WORK_ITEMS, 1)


class CpuExecutor:
    def __init__(self, table: ObjectTable, borrows: BorrowSet) -> None:
        self._table = table
        self._borrows = borrows
        self._globals = get_address(table.globals.get_host_bytes())
        self._faults = np.full((thread_pool.MAX_THREADS, layouts.FAULT_SIZE), 255, np.uint8)
        self._faults_address = get_address(self._faults)
        # Runs no Python, so it cannot be interrupted.
        self.clear_faults = functools.partial(self._faults.fill, 255)
        self._free_stacks: list[Array] = []  # free list
        self.log: Array | None = None
        self.last_state = b""  # the per-launch state at the start of the latest launch

    def acquire_objects(self, code: CpuCode, request: LaunchRequest) -> None:
        """Transfers the objects that the code may access to the host, and sets their table addresses."""
        table = self._table
        table.globals.get_host_bytes(
            table.globals.memory is not None and accesses_globals(code.writes, table)
        )
        accessed = find_accessed_objects(code, request, table)
        # The output goes last: if it is also an input, it must be downloaded before it is discarded.
        for number, (entry, write) in sorted(accessed.items(), reverse=True):
            self.acquire_object(number, entry, write, discard=request.can_discard(number, code))

    def acquire_object(self, number: int, entry: ObjectEntry, write: bool, discard: bool = False) -> None:
        assert entry.storage
        host = self._borrows.open_storage(entry.storage).get_host_bytes(write, discard)
        self._table.set_row(number, self._table.pack_row(entry, get_address(host)))

    def run_request(
        self,
        loaded: LoadedCpuCode,
        request: LaunchRequest,
        tile_count: int,
        seed: int,
        handler: CallbackHandler | None = None,
    ) -> FaultRecord | None:
        """Returns the first fault, if any. Restores the per-launch state, since callbacks nest launches."""
        code, table, pool = loaded.code, self._table, thread_pool.get_pool()
        outer_state = bytes(table.state[:LAUNCH_STATE_SIZE])
        callback = _CALLBACK_TYPE(handler.send) if handler and next(handler) else None
        host = layouts.HOST.packer.pack(
            self._globals,
            self._faults_address,
            ctypes.cast(callback, c_void_p).value or 0 if callback else 0,
            pool.poll_address,
            0,
            0,
            b"",
        )
        stack = self._acquire_stack(code.stack_size * (pool.thread_count if tile_count > 1 else 1))
        try:
            table.state[:LAUNCH_STATE_SIZE] = host + request.pack_header(tile_count, seed) + _NO_ROWS
            for number, buffer in request.arguments.items():
                if number not in code.reads.objects and number not in code.writes.objects:
                    table.set_row(number, table.pack_row(ObjectEntry(None, buffer), 0))
            if stack is not None:
                table.set_row(layouts.STACK, pack_memory_row(get_address(stack), 0, code.stack_size))
            if writes_log(code):
                self.log = allocate_bytes(log.LOG_SIZE) if self.log is None else self.log
                table.set_row(layouts.LOG, pack_memory_row(get_address(self.log), log.LOG_SIZE))
            self.acquire_objects(code, request)
            self.last_state = bytes(table.state[:LAUNCH_STATE_SIZE])
            return (
                self.take_first_fault() if pool.run_tiles(loaded.entry, table.address, tile_count) else None
            )
        finally:
            table.state[:LAUNCH_STATE_SIZE] = outer_state
            if stack is not None:
                self._free_stacks.append(stack)

    def _acquire_stack(self, size: int) -> Array | None:
        if not size:
            return None
        stack = self._free_stacks.pop() if self._free_stacks else None
        return stack if stack is not None and stack.size >= size else allocate_bytes(size)

    def take_first_fault(self) -> FaultRecord:
        """Raises a signal handler's exception instead, if any. An unused record is all ones."""
        record = self._faults[self._faults.view(np.uint64)[:, 0].argmin()].tobytes()
        self.clear_faults()
        thread_pool.get_pool().raise_signal_exception(self._table.address)
        return FaultRecord.from_bytes(record)

    def is_in_handler(self) -> bool:
        """Whether a signal handler has interrupted a launch, whose other threads may still be running."""
        return (
            c_int32.from_address(self._table.address + layouts.HOST.offsets["phase"]).value
            == layouts.IN_HANDLER
        )
