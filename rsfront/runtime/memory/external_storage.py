"""Storage that borrows another library's GPU array for one call."""

__lazy_modules__ = ["rsfront.runtime.device.strided_copy"]

from dataclasses import replace

import numpy as np

from rsfront.runtime.device.driver import DeviceMemory, Gpu
from rsfront.runtime.device.import_array import DeviceArray, get_contiguous_strides
from rsfront.runtime.device.strided_copy import copy_elements
from rsfront.runtime.memory.storage import Array, BorrowedStorage, DeviceMemoryView, Storage


class ExternalStorage(BorrowedStorage):
    """A dense array is used in place. Any other is gathered into a copy on its own GPU."""

    def __init__(self, array: DeviceArray, name: str, pad: bool = False) -> None:
        super().__init__(array.nbytes // 3 * 4 if pad else array.nbytes)
        self.array = array
        self.name = name
        self.is_padded = pad
        self.is_direct = array.is_contiguous and not pad
        self._stream: int | None = None  # the producer's stream, during this call
        self._is_ordered = self._is_written = False

    @property
    def identity(self) -> object:
        array = self.array
        layout = None if self.is_direct else (array.shape, array.strides, array.dtype)
        return "gpu", array.address, self.size, layout

    @property
    def device_bounds(self) -> tuple[int, int]:
        return self.array.bounds

    def _as_dense_array(self, address: int) -> DeviceArray:
        shape = (*self.array.shape[:-1], 4) if self.is_padded else self.array.shape
        return replace(
            self.array, address=address, strides=get_contiguous_strides(shape, self.array.itemsize)
        )

    def acquire_in_place(self) -> DeviceArray:
        """Returns the array itself, for strided access, after ordering later work behind its stream."""
        if not self._is_ordered:
            self._stream = self.array.current_stream
            self.array.gpu.order_streams(self._stream, None)
            self._is_ordered = True
        return self.array

    def _gather_dense(self) -> DeviceMemory:
        array = self.acquire_in_place()
        memory = array.gpu.allocate_memory(self.size)
        if self.is_padded:
            array.gpu.fill_memory(memory.address, 0, self.size)
        copy_elements(self._as_dense_array(memory.address), array)
        return memory

    def _open_array(self, write: bool) -> None:
        array = self.acquire_in_place()
        needs_copy = not self.is_direct or (write and not array.is_writable)
        if self.memory is None or (needs_copy and isinstance(self.memory, DeviceMemoryView)):
            self.memory = self._gather_dense() if needs_copy else DeviceMemoryView(array.gpu, array.address)
            self.valid_gpu = array.gpu
        self._is_written |= write

    def get_host_bytes(self, write: bool = False, discard: bool = False) -> Array:
        self._open_array(write)
        return super().get_host_bytes(write, discard)

    def get_device_address(self, gpu: Gpu, write: bool = False, discard: bool = False) -> int:
        self._open_array(write)
        return super().get_device_address(gpu, write, discard)

    def copy(self) -> Storage:
        copy = Storage(self.size)
        copy.memory, copy.valid_gpu = self._gather_dense(), self.array.gpu
        self.array.gpu.order_streams(None, self._stream)
        return copy

    def write_back(self) -> None:
        array = self.array
        try:
            if self._is_written and not array.is_writable:
                if not np.array_equal(super().get_host_bytes(), self.copy().get_host_bytes()):
                    raise ValueError(f"the script wrote to {self.name}, but that array is read-only")
            elif self._is_written and (address := super().get_device_address(array.gpu)) != array.address:
                copy_elements(array, self._as_dense_array(address))
        finally:
            was_ordered, self._is_ordered, self._is_written = self._is_ordered, False, False
            self._drop_copies()
            if was_ordered:
                array.gpu.order_streams(None, self._stream)
