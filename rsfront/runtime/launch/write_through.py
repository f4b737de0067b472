"""Forwards stores from a private copy to an array that overlaps another written array, in program order."""

import numpy as np

from rsfront.runtime.memory.storage import Array, HostArrayStorage, Storage


class WriteThrough:
    """Offsets are in bytes of `copy`, which is dense and in native byte order."""

    def __init__(self, copy: Array, storage: Storage) -> None:
        self._copy = copy
        self._name = storage.name if isinstance(storage, HostArrayStorage) else "an Allocation"
        array = storage.array if isinstance(storage, HostArrayStorage) else storage.get_host_bytes(write=True)
        self._target = array[..., None].view(np.uint8)
        if not array.dtype.isnative:
            if array.dtype.names:
                raise ValueError(f"{self._name} overlaps a written array, so it needs native byte order")
            self._target = self._target[..., ::-1]
        # A 3-vector has a padding lane in the copy, but may have none in the array.
        is_padded = copy.size != array.nbytes
        self._copy_stride = 4 * array.itemsize if is_padded else max(copy.size, 1)
        self._target_stride = 3 * array.itemsize if is_padded else self._copy_stride

    def _map_range(self, offset: int, size: int) -> list[tuple[slice, slice]]:
        """Returns corresponding slices of the copy and the array. A dropped store has none."""
        ranges = []
        end = offset + size
        while 0 <= offset < end <= self._copy.size:
            cell, start = divmod(offset, self._copy_stride)
            count = max(min(end - offset, self._target_stride - start), 0)
            target_offset = cell * self._target_stride + start
            ranges.append((slice(offset, offset + count), slice(target_offset, target_offset + count)))
            offset += self._copy_stride - start
        return ranges

    def write_range(self, offset: int, size: int) -> None:
        for copy_range, target_range in self._map_range(offset, size):
            if not self._target.flags.writeable:
                raise ValueError(f"the script wrote to {self._name}, but that array is read-only")
            self._target.flat[target_range] = self._copy[copy_range]

    def read_range(self, offset: int, size: int) -> None:
        for copy_range, target_range in self._map_range(offset, size):
            self._copy[copy_range] = self._target.flat[target_range]
