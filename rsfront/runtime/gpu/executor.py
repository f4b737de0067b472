"""Packs and queues one script's launches on a GPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CudaCode
from rsfront.abi.variant_key import VariantKey
from rsfront.runtime.device.driver import DeviceMemory, Gpu
from rsfront.runtime.gpu import launch_config as grids
from rsfront.runtime.gpu.deferred_errors import (
    DeferredErrorQueue,
    PendingLaunch,
    collect_error_sources,
    make_pending_launch,
)
from rsfront.runtime.gpu.residency import ResidentArray, make_resident, select_variant
from rsfront.runtime.launch.object_access import (
    accesses_globals,
    find_accessed_objects,
    get_entry,
    writes_log,
)
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.memory.borrowed_arrays import BorrowSet
from rsfront.runtime.memory.object_table import EMPTY_ROW, ObjectTable, pack_memory_row
from rsfront.runtime.memory.storage import Array, BorrowedStorage, PendingErrors
from rsfront.runtime.script import log
from rsfront.runtime.script.program import LoadedCudaCode


@dataclass
class GpuLaunchRecord:
    """A queued launch, from which a cached launch plan can be recorded."""

    code: LoadedCudaCode
    key: VariantKey
    grid: grids.Dimensions
    block: grids.Dimensions
    parameters: list[bytes]  # one for each range from `split_launch`
    addresses: dict[int, int]  # by object number
    pending_launch: PendingLaunch | None
    error_sources: frozenset[PendingErrors]
    is_deferred: bool


class GpuExecutor:
    def __init__(self, gpu: Gpu, table: ObjectTable, borrows: BorrowSet) -> None:
        self.gpu = gpu
        self.error_queue = DeferredErrorQueue(gpu)
        self.last_launch: GpuLaunchRecord | None = None
        self._table = table
        self._borrows = borrows
        self._log: DeviceMemory | None = None

    def queue_launch(
        self,
        code: CudaCode,
        request: LaunchRequest,
        load_variant: Callable[[VariantKey], LoadedCudaCode],
        seed: int,
        may_defer: bool,
    ) -> GpuLaunchRecord:
        """Queue `request`. Unless the result `is_deferred`, the caller must raise its pending errors."""
        table, gpu = self._table, self.gpu
        resident = make_resident(
            find_accessed_objects(code, request, table), code, request, self._borrows, gpu
        )
        key = select_variant(code, request, resident)
        loaded = load_variant(key)
        code = loaded.code
        grid, block = grids.choose_grid(code, request, gpu)
        if request.allocate_partials(grids.count_partials(code, grid, block)):
            partials = request.arguments[layouts.OUTPUT].storage
            resident[layouts.OUTPUT] = ResidentArray(
                partials, True, partials.get_device_address(gpu, write=True, discard=True)
            )

        storages = [item.storage for item in resident.values()]
        written = [item.storage for item in resident.values() if item.is_written]
        written += [table.globals] * accesses_globals(code.writes, table)
        error_sources = collect_error_sources(
            [*storages, table.globals], self.error_queue if code.fault_sites else None
        )
        # A fault can be deferred only if every read goes through an Allocation, which then raises it.
        are_reads_tracked = not any(isinstance(item, BorrowedStorage) or item.is_shared for item in storages)
        is_deferred = (
            may_defer and are_reads_tracked and bool(written) and not (writes_log(code) or request.state_size)
        )
        pending_launch = make_pending_launch(code, request, table, is_deferred) if code.fault_sites else None
        # This comes last, because reading a handle copies the globals back to the host.
        temporaries: list[DeviceMemory] = []  # kept alive until the launch is queued
        trailing_parameters = self._pack_parameters(
            code, request, key, resident, math.prod(grid) * math.prod(block), temporaries
        )
        assert loaded.function
        with self.error_queue.lock:
            fault_record = layouts.FAULT_RECORD.packer.pack(
                self.error_queue.fault_record.address, self.error_queue.register_launch(pending_launch)
            )
            parameters = [
                layouts.LAUNCH.packer.pack(*x, *y, *z, *request.dims, 1, seed)
                + fault_record
                + trailing_parameters
                for x, y, z in grids.split_launch(code, request, grid, block)
            ]
            for storage in written:
                storage.set_error_sources(error_sources)
            for item in parameters:
                loaded.function.launch(grid, block, item)
        addresses = {number: item.address for number, item in resident.items()}
        self.last_launch = GpuLaunchRecord(
            loaded, key, grid, block, parameters, addresses, pending_launch, error_sources, is_deferred
        )
        return self.last_launch

    def _pack_parameters(
        self,
        code: CudaCode,
        request: LaunchRequest,
        key: VariantKey,
        resident: dict[int, ResidentArray],
        thread_count: int,
        temporaries: list[DeviceMemory],
    ) -> bytes:
        """The parameters from `layouts.DEVICE` on. An object that is not resident has only a shape."""
        table, gpu, rows = self._table, self.gpu, {}
        row_numbers = [
            table.get_bound_object(number) if is_holder else number for number, is_holder in code.table_rows
        ]
        invariant_globals = [
            table.globals.get_host_bytes()[start:end].tobytes() for start, end in code.invariant_ranges
        ]
        writes_globals, globals_address = accesses_globals(code.writes, table), 0
        if writes_globals or accesses_globals(code.reads, table):
            globals_address = table.globals.get_device_address(gpu, writes_globals)
        if writes_log(code):
            self._log = self._log or gpu.allocate_memory(log.LOG_SIZE)
            gpu.fill_memory(self._log.address, 0, layouts.LOG_HEADER.size)
            rows[layouts.LOG] = pack_memory_row(self._log.address, log.LOG_SIZE)
        if code.stack_size:
            temporaries.append(gpu.allocate_memory(code.stack_size * thread_count))
            rows[layouts.STACK] = pack_memory_row(temporaries[-1].address, 0, code.stack_size)
        if code.call_stack_size:
            gpu.reserve_stack(code.call_stack_size)

        def pack_row(number: int) -> bytes:
            if number in rows:
                return rows[number]
            if static := table.statics.get(number):
                return pack_memory_row(globals_address + static.offset, static.size)
            entry = get_entry(number, request, table)
            return (
                table.pack_row(entry, resident[number].address if number in resident else 0)
                if entry
                else EMPTY_ROW
            )

        row_count = table_address = 0
        if code.needs_table:
            for number in resident:
                pack_row(number)  # which may add its element to the table
            data = b"".join(map(pack_row, range(table.length)))
            temporaries.append(table_memory := gpu.allocate_memory(len(data)))
            gpu.copy_to_device(table_memory.address, data)
            row_count, table_address = len(data) // layouts.OBJECT.size, table_memory.address
        strides = [layouts.STRIDES.packer.pack(*resident[strided.number].strides) for strided in key.strided]
        return b"".join(
            [
                layouts.DEVICE.packer.pack(globals_address, table_address, row_count),
                *map(pack_row, row_numbers),
                *strides,
                *invariant_globals,
            ]
        )

    def read_log(self) -> Array:
        assert self._log
        header = np.empty(layouts.LOG_HEADER.size, np.uint8)
        self.gpu.copy_to_host(header, self._log.address)
        token_count = min(layouts.LOG_HEADER.packer.unpack(header.data)[0], layouts.MAX_LOG_TOKENS)
        data = np.empty(header.size + token_count * layouts.LOG_TOKEN.size, np.uint8)
        self.gpu.copy_to_host(data, self._log.address)
        return data
