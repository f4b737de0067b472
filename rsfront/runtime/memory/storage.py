"""Byte storage with host and GPU copies, which are synchronized lazily when the other side accesses them."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sized
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from rsfront.runtime.device.driver import DeviceMemory, Gpu
from rsfront.support.fork_safety import epoch_lock, transfer_lock

Array = NDArray[Any]

# Incremented to invalidate every cached launch plan.
epoch = ctypes.c_int64()


def invalidate_plans() -> None:
    """Call this before the change, so that an interrupt cannot leave a stale plan valid."""
    with epoch_lock:
        epoch.value += 1


class _StorageVersion:
    """A version token. `latest` is replaced when any storage is transferred, or opened for a host write."""

    latest = object()

    def advance(self) -> None:
        self.latest = object()


storage_version = _StorageVersion()

_CACHE_LINE_BYTES = 64
_MIN_ALIGNED_BYTES = 1 << 14


def get_address(array: Array) -> int:
    """Reads the data pointer that follows the object header. `array.ctypes` is five times slower."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def get_byte_span(array: Array) -> Array:
    """Returns a byte view from the array's lowest address to its highest, including stride gaps."""
    if not array.size:
        return np.empty(0, np.uint8)
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
    size = array.itemsize + sum((count - 1) * abs(step) for count, step in zip(array.shape, array.strides))
    return np.lib.stride_tricks.as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,))


def allocate_bytes(size: int, zeroed: bool = True) -> Array:
    """Large buffers are aligned to a cache line, so that no vector access straddles two."""
    allocate = np.zeros if zeroed else np.empty
    if size < _MIN_ALIGNED_BYTES:
        return allocate(size, np.uint8)
    padded = allocate(size + _CACHE_LINE_BYTES, np.uint8)
    start = -get_address(padded) % _CACHE_LINE_BYTES
    return padded[start : start + size]


def copy_cells(target: Array, source: Array) -> None:
    """Copies a short last axis as one item, since NumPy would run an inner loop for each pixel."""
    has_lanes = target.dtype == source.dtype and target.ndim > 1 and 1 < target.shape[-1] <= 4
    if has_lanes and target.strides[-1] == source.strides[-1] == target.itemsize:
        size = target.shape[-1] * target.itemsize
        item_dtype = f"u{size}" if size in (2, 4, 8) else f"V{size}"
        target.view(item_dtype)[...] = source.view(item_dtype)
    elif has_lanes:
        for lane in range(target.shape[-1]):
            target[..., lane] = source[..., lane]
    else:
        target[...] = source


def make_array_allocator(shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool) -> Callable[[], Array]:
    """Returns a function that allocates an array of `shape` and `dtype`, aligned if it is large."""
    size = math.prod(shape) * dtype.itemsize
    if size < _MIN_ALIGNED_BYTES:
        return functools.partial(np.zeros if zeroed else np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, allocate_bytes(size, zeroed))


class PendingErrors(Protocol):
    """A source of errors from asynchronous launches, which are raised when their results are read."""

    @property
    def pending(self) -> Sized: ...

    def raise_pending_errors(self) -> None:
        """Waits for the pending launches, and raises the first KernelError among them."""


class DeviceMemoryView(NamedTuple):
    """A non-owning reference to device memory."""

    gpu: Gpu
    address: int


class Storage:
    """`size` bytes, initially zero.

    In the accessors, `write` invalidates the other copy, and `discard` promises that every byte will be
    overwritten, so that no transfer is needed.
    """

    def __init__(self, size: int, host: Array | None = None) -> None:
        self.size = size
        self.host = host
        self.write_count = 0  # incremented each time it is opened for writing
        self.skips_zero_fill = False  # a launch will overwrite it, so it needs no zero fill
        self.memory: DeviceMemory | DeviceMemoryView | None = None
        self.is_host_valid = host is not None  # `host` is up to date
        self.valid_gpu: Gpu | None = None  # the GPU of `memory`, while that is up to date
        self.error_sources: frozenset[PendingErrors] = frozenset()  # that its contents depend on
        self.is_shared = False  # exported: another library may access it at any time
        self.owning_gpu: Gpu | None = None  # where it is exported; None for the host

    @property
    def identity(self) -> object:
        """A key that is equal for two storages that view the same elements in the same order."""
        return self

    @property
    def device_bounds(self) -> tuple[int, int] | None:
        """The range of device addresses that an external array may overlap, if any."""
        return (
            (self.memory.address, self.memory.address + self.size)
            if self.owning_gpu and self.memory
            else None
        )

    def set_error_sources(self, error_sources: frozenset[PendingErrors]) -> None:
        if error_sources != self.error_sources:
            storage_version.advance()
        self.error_sources = error_sources

    def raise_pending_errors(self) -> None:
        """Raises the fault of any asynchronous launch that the contents depend on."""
        for source in self.error_sources:
            source.raise_pending_errors()

    def get_host_bytes(self, write: bool = False, discard: bool = False) -> Array:
        if not self.is_host_valid or (self.owning_gpu and self.valid_gpu):
            if not discard:
                self.raise_pending_errors()
            with transfer_lock:
                if self.host is None:
                    self.host = allocate_bytes(
                        self.size, zeroed=not (discard or self.skips_zero_fill or self.valid_gpu)
                    )
                if self.memory and self.valid_gpu and not discard:
                    self.memory.gpu.copy_to_host(self.host, self.memory.address)
                self.is_host_valid, storage_version.latest = True, object()
        if write:
            self.write_count += 1
            self.valid_gpu, storage_version.latest = None, object()  # no interrupt can separate these stores
        assert self.host is not None
        return self.host

    def get_device_address(self, gpu: Gpu, write: bool = False, discard: bool = False) -> int:
        if self.valid_gpu is not gpu:
            with transfer_lock:
                self._upload_to(gpu, discard)
        if write:
            self.write_count += 1
            self.is_host_valid = False
        assert self.memory
        return self.memory.address

    def mark_shared(self, gpu: Gpu | None) -> None:
        """Permanently exports the storage to another library, on `gpu` or else on the host."""
        self.raise_pending_errors()
        if not self.is_shared:
            invalidate_plans()
            self.is_shared, self.owning_gpu = True, gpu
        self.write_back()

    def write_back(self) -> None:
        """If the storage is exported, updates the exported copy and invalidates the other."""
        if self.owning_gpu:
            self.get_device_address(self.owning_gpu, write=True)
        elif self.is_shared:
            self.get_host_bytes(write=True)

    def copy(self) -> Storage:
        """Returns a copy on the device that has the current contents."""
        if self.memory is None or not self.valid_gpu:
            return Storage(self.size, self.get_host_bytes().copy())
        gpu, copy = self.memory.gpu, Storage(self.size)
        gpu.copy_on_device(
            copy.get_device_address(gpu, write=True, discard=True), self.memory.address, self.size
        )
        copy.error_sources = self.error_sources
        return copy

    def save_residency(self) -> dict[str, Any]:
        """For `restore_residency`. Empty if both sides are current, since a write then discards nothing."""
        return {} if self.is_host_valid and self.valid_gpu else vars(self).copy()

    def restore_residency(self, saved: dict[str, Any]) -> None:
        """Undoes the `discard` of a failed launch, so that no uninitialized byte is ever read."""
        storage_version.advance()
        vars(self).update(saved)

    def _upload_to(self, gpu: Gpu, discard: bool) -> None:
        if self.memory is None or self.memory.gpu is not gpu:
            if self.owning_gpu and self.memory and self.owning_gpu is self.memory.gpu:
                raise ValueError(
                    f"an Allocation that is shared on GPU {self.owning_gpu.index} cannot move to another"
                )
            if self.valid_gpu:
                self.get_host_bytes(write=True, discard=discard)
            if self.host is not None and not isinstance(self, BorrowedStorage):
                invalidate_plans()  # a cached CPU launch may hold its host address
            self.memory = gpu.allocate_memory(self.size)
        if not discard and self.is_host_valid:
            gpu.copy_to_device(self.memory.address, self.host)
        elif not discard:
            gpu.fill_memory(self.memory.address, 0, self.size)
        self.valid_gpu, storage_version.latest = gpu, object()


class BorrowedStorage(Storage):
    """An array that the caller owns. Each call uses a clone, so that calls and threads share no state."""

    name: str
    metadata: object = None  # from `get_array_metadata`, when the array was bound

    def clone(self) -> Self:
        clone = object.__new__(type(self))
        clone.__dict__ = vars(self).copy()
        return clone

    def _drop_copies(self) -> None:
        self.memory = self.valid_gpu = None
        self.is_host_valid, self.error_sources = False, frozenset()


class HostArrayStorage(BorrowedStorage):
    """A borrowed NumPy array. It is staged in a copy unless it is dense, aligned and in native byte order."""

    def __init__(self, array: Array, name: str, pad: bool = False) -> None:
        self.array = array
        self.name = name
        self._shape = (*array.shape[:-1], 4) if pad else array.shape
        flags = array.flags
        self.is_direct = flags.c_contiguous and flags.aligned and array.dtype.isnative and not pad
        self._is_writable = flags.writeable
        self._staging_buffer: Array | None = None  # allocated once, so that its address does not change
        self._staged: Array | None = None
        self._is_open = self._is_written = False
        super().__init__(array.nbytes // 3 * 4 if pad else array.nbytes)

    @functools.cached_property
    def identity(self) -> object:
        array = self.array
        layout = None if self.is_direct else (array.shape, array.strides, array.dtype)
        return get_address(array), self.size, layout

    def needs_staging(self, write: bool) -> bool:
        """Whether compiled code must use a staging copy instead of the array's own memory."""
        return not self.is_direct or (write and not self._is_writable)

    def _open_array(self, write: bool, discard: bool) -> None:
        if self._staged is None and self.needs_staging(write):
            if self.is_direct:
                invalidate_plans()  # its object table row is about to point to the copy
            if self._staging_buffer is None:
                self._staging_buffer = allocate_bytes(self.size, zeroed=self._shape != self.array.shape)
            self.host = self._staging_buffer
            cells = self.host.view(self.array.dtype.newbyteorder("=")).reshape(self._shape)
            self._staged = cells if self._shape == self.array.shape else cells[..., :3]
            if not discard:
                copy_cells(self._staged, self.array)
            self.is_host_valid = True
        elif not self._is_open:
            self.host = self.array.reshape(-1).view(np.uint8)
            self.is_host_valid = True
        self._is_open = True
        self._is_written |= write

    def get_host_bytes(self, write: bool = False, discard: bool = False) -> Array:
        self._open_array(write, discard)
        return super().get_host_bytes(write, discard)

    def get_device_address(self, gpu: Gpu, write: bool = False, discard: bool = False) -> int:
        self._open_array(write, discard)
        return super().get_device_address(gpu, write, discard)

    def copy(self) -> Storage:
        """Returns a snapshot of the caller's array."""
        host = self.clone().get_host_bytes()
        return Storage(self.size, host.copy() if self.is_direct else host)

    def write_back(self) -> None:
        """Writes results to the array, and invalidates all copies, since the caller may modify it next."""
        try:
            if self._is_written:
                super().get_host_bytes()
                if self._staged is not None:
                    self._copy_back(self._staged)
        finally:
            self._staged, self._is_open, self._is_written = None, False, False
            self._drop_copies()

    def _copy_back(self, staged: Array) -> None:
        if self._is_writable:
            copy_cells(self.array, staged)
        elif staged.tobytes() != self.array.astype(staged.dtype).tobytes():
            raise ValueError(f"the script wrote to {self.name}, but that array is read-only")
