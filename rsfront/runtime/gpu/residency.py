"""Makes a launch's arrays resident on the GPU, and selects the variant for their alignment and strides."""

from typing import NamedTuple

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CudaCode
from rsfront.abi.variant_key import StridedArgument, VariantKey
from rsfront.runtime.device.driver import Gpu
from rsfront.runtime.launch.request import LaunchRequest, compute_strides
from rsfront.runtime.memory.borrowed_arrays import BorrowSet
from rsfront.runtime.memory.buffer import Buffer
from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.object_table import ObjectEntry
from rsfront.runtime.memory.storage import Storage

ALIGNMENT = 16


class ResidentArray(NamedTuple):
    storage: Storage
    is_written: bool
    address: int  # the lowest
    strides: tuple[int, ...] = ()  # the fields of a `layouts.STRIDES`, if the kernel uses strided access

    @property
    def end(self) -> int:
        bounds = self.storage.device_bounds if self.strides else None
        return bounds[1] if bounds else self.address + self.storage.size


def make_resident(
    accessed: dict[int, tuple[ObjectEntry, bool]],
    code: CudaCode,
    request: LaunchRequest,
    borrows: BorrowSet,
    gpu: Gpu,
) -> dict[int, ResidentArray]:
    storages = {
        number: borrows.open_storage(entry.storage)
        for number, (entry, _) in accessed.items()
        if entry.storage
    }
    bound = [storage for number, storage in storages.items() if number not in request.arguments]
    resident = {}
    # Inputs come first, so that an output that is also read is uploaded before its contents are discarded.
    for number, storage in sorted(storages.items(), reverse=True):
        entry, write = accessed[number]
        # A pointer or a handle may access neighboring cells, so those need contiguous arrays.
        by_value = (
            request.allows_strides
            and storage not in bound
            and not (code.reads.may_access_any or code.writes.may_access_any)
        )
        if (
            by_value
            and entry.buffer
            and isinstance(storage, ExternalStorage)
            and _can_use_in_place(storage, gpu)
        ):
            resident[number] = _use_in_place(storage, entry.buffer, write)
        else:
            resident[number] = ResidentArray(
                storage, write, storage.get_device_address(gpu, write, request.can_discard(number, code))
            )
    return resident


def _can_use_in_place(storage: ExternalStorage, gpu: Gpu) -> bool:
    return not (storage.is_direct or storage.is_padded or storage.memory) and storage.array.gpu is gpu


def _use_in_place(storage: ExternalStorage, buffer: Buffer, write: bool) -> ResidentArray:
    array, rank = storage.acquire_in_place(), len(buffer.shape)
    lowest = array.bounds[0]
    return ResidentArray(storage, write, lowest, compute_strides(array, rank, array.address - lowest))


def select_variant(code: CudaCode, request: LaunchRequest, resident: dict[int, ResidentArray]) -> VariantKey:
    key = request.key
    if strided := {number: array for number, array in resident.items() if array.strides}:
        return key._replace(
            wide_offsets=key.wide_offsets
            or any(array.end - array.address >= layouts.NARROW_LIMIT for array in strided.values()),
            unaligned=True,
            strided=tuple(
                _describe_strides(number, request.arguments[number], strided[number]) for number in strided
            ),
        )
    if any(array.address % ALIGNMENT for array in resident.values()):
        return key._replace(unaligned=True)
    # The coarsening factor must divide the width, so that every row is aligned like the first.
    width = request.dims[0]
    return (
        key._replace(max_coarsening=width & -width)
        if not key.linearized and request.dims[1] > 1 and width % code.lanes
        else key
    )


def _describe_strides(number: int, buffer: Buffer, array: ResidentArray) -> StridedArgument:
    return StridedArgument(number, buffer.cell_size, array.strides[-1] != buffer.element.dtype.itemsize)
