"""Exact tests for whether strided arrays, on the host or a GPU, have a byte in common."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.storage import Array, BorrowedStorage, HostArrayStorage, Storage, get_address

_MAX_OVERLAP_WORK = 10_000  # candidate solutions that NumPy may try before an overlap is assumed
_VIEWS = HostArrayStorage, ExternalStorage  # may have any strides


def _get_host_array(storage: Storage) -> Array | None:
    """Returns the memory that holds the contents between calls, if it is on the host."""
    if isinstance(storage, BorrowedStorage):
        return storage.array if isinstance(storage, HostArrayStorage) else None
    return None if storage.owning_gpu else storage.host


def _get_interface(array: Any) -> dict[str, Any]:
    """Describes the bytes of a NumPy array or a DeviceArray as an `__array_interface__`."""
    address = get_address(array) if isinstance(array, np.ndarray) else array.address
    layout = {"shape": array.shape, "strides": array.strides, "typestr": f"V{array.itemsize}"}
    return layout | {"data": (address, True), "version": 3}


def _has_common_byte(first: dict[str, Any], second: dict[str, Any]) -> bool:
    # NumPy does not dereference the addresses, so they may be a GPU's. The arrays are not bound to variables,
    # since their repr in a traceback would dereference them.
    try:
        return bool(
            np.shares_memory(
                np.asarray(SimpleNamespace(__array_interface__=first)),
                np.asarray(SimpleNamespace(__array_interface__=second)),
                max_work=_MAX_OVERLAP_WORK,  # type: ignore[arg-type, unused-ignore]
            )
        )
    except np.exceptions.TooHardError:
        return True


def _get_extent(storage: Storage) -> tuple[int, int, int]:
    """Returns the address space (0 for the host, 1 for GPUs, else unique), start and end address."""
    if (array := _get_host_array(storage)) is None:
        return (1, *bounds) if (bounds := storage.device_bounds) else (id(storage), 0, storage.size)
    if array.flags.c_contiguous:
        return 0, (address := get_address(array)), address + array.nbytes
    return 0, *np.lib.array_utils.byte_bounds(array)


def find_overlaps(storages: Sequence[Storage]) -> Iterator[tuple[int, int]]:
    """Yields the indices of each pair that has a byte in common. Interleaved views have none."""

    def get_interface(index: int) -> dict[str, Any]:
        if isinstance(storage := storages[index], _VIEWS):
            return _get_interface(storage.array)
        return {"shape": (storage.size,), "typestr": "u1", "data": (extents[index][1], True), "version": 3}

    extents = [_get_extent(storage) for storage in storages]
    active: list[int] = []
    for index in sorted(range(len(storages)), key=extents.__getitem__):
        space, start, end = extents[index]
        if start == end:
            continue
        active = [other for other in active if extents[other][0] == space and extents[other][2] > start]
        for other in active:
            if storages[other] is storages[index] or _has_common_byte(
                get_interface(other), get_interface(index)
            ):
                yield other, index
        active.append(index)


def are_dense_and_disjoint(storages: Sequence[Storage]) -> bool:
    """A fast sufficient test that none of `storages` overlaps another or itself."""
    if any(isinstance(storage, _VIEWS) and not storage.is_direct for storage in storages):
        return False
    previous = -1, 0
    for space, start, end in sorted(map(_get_extent, storages)):
        if (space, start) < previous:
            return False
        previous = space, end
    return True


def has_overlap(first: Storage, second: Storage) -> bool:
    return any(find_overlaps((first, second)))


def has_internal_overlap(array: Any) -> bool:
    """Whether two elements of a NumPy array or a DeviceArray share a byte."""
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:
        return False
    extent = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape)):
        if size > 1 and stride < extent:
            break
        extent += stride * (size - 1)
    else:
        return False
    # Two such elements first differ along some axis, and can be shifted so that one has index 0 there.
    interface = _get_interface(array)
    for axis, size in enumerate(array.shape if array.size else ()):
        strides, rest = array.strides[axis:], array.shape[axis + 1 :]
        first = interface | {"shape": (1, *rest), "strides": strides}
        others = first | {"shape": (size - 1, *rest), "data": (interface["data"][0] + strides[0], True)}
        if size > 1 and _has_common_byte(first, others):
            return True
    return False


def is_self_overlapping(storage: Storage) -> bool:
    return isinstance(storage, _VIEWS) and not storage.is_direct and has_internal_overlap(storage.array)
