"""The queue of asynchronous launches that may have faulted. Reading their results raises the first fault."""

import threading
from typing import NamedTuple

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CompiledCode
from rsfront.errors import KernelError
from rsfront.runtime.device.driver import Gpu
from rsfront.runtime.launch.kernel_errors import make_kernel_error
from rsfront.runtime.launch.request import FaultRecord, LaunchRequest
from rsfront.runtime.memory.object_table import ObjectTable
from rsfront.runtime.memory.storage import PendingErrors, Storage

MAX_PENDING_LAUNCHES = 4096


class _ObjectTableSnapshot(ObjectTable):
    """The parts of an object table that a fault's message needs, as of the launch. It retains no arrays."""

    def __init__(self, table: ObjectTable) -> None:
        self.statics, self.handle_globals, self.first_bound = (
            table.statics,
            table.handle_globals,
            table.first_bound,
        )
        self.entries = dict.fromkeys(table.entries)  # type: ignore[assignment]
        self._handles = {number: table.get_bound_object(number) for number in table.handle_globals}

    def get_bound_object(self, static: int) -> int:
        return self._handles[static]


class PendingLaunch(NamedTuple):
    """What is needed to report a launch's fault later."""

    code: CompiledCode
    request: LaunchRequest
    table: ObjectTable
    is_deferred: bool


def make_pending_launch(
    code: CompiledCode, request: LaunchRequest, table: ObjectTable, is_deferred: bool
) -> PendingLaunch:
    return PendingLaunch(
        code,
        LaunchRequest(request.key, dims=request.dims),
        _ObjectTableSnapshot(table) if is_deferred else table,
        is_deferred,
    )


class DeferredErrorQueue:
    """One script's queue. Hold `lock` from `register_launch` until the kernel is queued on the GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self.fault_record = gpu.allocate_memory(8 * (layouts.FAULT_SLICES + 1))
        gpu.fill_memory(self.fault_record.address, 255, self.fault_record.size)
        self.lock = threading.RLock()
        self.pending: list[PendingLaunch] = []  # by serial number

    def register_launch(self, launch: PendingLaunch | None) -> int:
        """Return the launch's serial number. Pass None for a launch that cannot fault."""
        if len(self.pending) >= MAX_PENDING_LAUNCHES:
            self.raise_pending_errors()
        serial = len(self.pending)
        if launch:
            self.pending.append(launch)
        return serial

    def raise_pending_errors(self) -> None:
        """Wait for the pending launches and raise the first fault. Later faults are discarded."""
        with self.lock:
            if not self.pending:
                return
            words, record = np.empty(layouts.FAULT_SLICES + 1, np.int64), self.fault_record
            record.gpu.copy_to_host(words, record.address)
            if words[-1] != -1:
                record.gpu.fill_memory(record.address, 255, record.size)
            pending = self.pending.copy()
            self.pending.clear()
        if words[-1] != -1:
            raise _decode_error(words[:-1], pending[words[-1] :])


def _decode_error(words: np.ndarray, launches: list[PendingLaunch]) -> KernelError:
    work_item = words[:1] >> 16
    fields = np.where(words >> 16 == work_item, words, 0).astype(np.uint16)
    (code, request, table, is_deferred), later_count = launches[0], len(launches) - 1
    error = make_kernel_error(
        FaultRecord.from_bytes(work_item.tobytes() + fields.tobytes()), code, request, table
    )
    if is_deferred:
        verb = "were" if later_count > 1 else "was"
        suffix = f"; {later_count} more that can fault {verb} queued after it" if later_count else ""
        error.args = (f"{error}\n  in an earlier launch of {code.name}, which ran asynchronously{suffix}",)
    return error


def collect_error_sources(
    storages: list[Storage], own_queue: DeferredErrorQueue | None
) -> frozenset[PendingErrors]:
    """The error queues that a launch's results depend on."""
    queues = {queue for storage in storages for queue in storage.error_sources if queue.pending}
    return frozenset(queues | {own_queue} if own_queue else queues)
