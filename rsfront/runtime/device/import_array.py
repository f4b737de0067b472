"""Imports other libraries' GPU arrays and streams, through `__cuda_array_interface__` and DLPack.

All of rsfront's work goes to the default stream. Queue work on a `DeviceArray` inside
`with array.gpu.order_with_stream(array.stream):`, and likewise for the handle of a `stream=` argument.
"""

import contextlib
import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rsfront.errors import DeviceError, KernelError
from rsfront.language.types import BFLOAT16
from rsfront.runtime.conversion import check_plain_values
from rsfront.runtime.device import dlpack, driver
from rsfront.runtime.elements import get_dtype

_StreamQuery = Callable[[], int | None] | None


@dataclass(frozen=True)
class DeviceArray:
    """A descriptor of another library's GPU array. It keeps the array's memory alive."""

    gpu: driver.Gpu
    address: int  # of the first element, which is not the lowest if a stride is negative
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]
    is_writable: bool
    # The stream that its owner queues work on. None means that no ordering with the default stream is
    # needed, and lets a cached launch drop this descriptor before the kernel is queued.
    stream: int | None
    owner: object = field(repr=False, compare=False)
    # PyTorch and CuPy use the current stream, so a retained array must query it at each call.
    query_stream: _StreamQuery = field(default=None, repr=False, compare=False)

    @property
    def current_stream(self) -> int | None:
        return self.query_stream() if self.query_stream else self.stream

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, get_contiguous_strides(self.shape, self.itemsize))
        return not self.size or all(
            size == 1 or stride == contiguous_stride for size, stride, contiguous_stride in axes
        )

    @property
    def bounds(self) -> tuple[int, int]:
        """The half-open range of addresses that the array spans."""
        if not self.size:
            return self.address, self.address
        extents = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        low = self.address + sum(extent for extent in extents if extent < 0)
        return low, low + sum(map(abs, extents)) + self.itemsize


def get_contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def import_device_array(array: Any, name: str) -> DeviceArray | None:
    """A descriptor of `array`, or None if it is not a GPU array. `name` is for error messages."""
    if isinstance(array, np.ndarray):
        return None
    if isinstance(array, DeviceArray):
        return array
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return _import_torch_tensor(torch, array, name) if dlpack.is_on_gpu(array) else None
    interface = getattr(array, "__cuda_array_interface__", None)
    # The interface has no stream before version 3, whereas DLPack always orders streams.
    if not (interface and "stream" in interface) and dlpack.is_on_gpu(array):
        imported = _import_dlpack_tensor(
            dlpack.import_tensor(array, name, driver.DEFAULT_STREAM), driver.DEFAULT_STREAM, name
        )
        # A pre-1.0 capsule has no read-only flag, which JAX's arrays need.
        is_writable = imported.is_writable and not (interface and interface["data"][1])
        return replace(imported, is_writable=is_writable, owner=_CapsuleGuard(imported.gpu, imported.owner))
    return None if interface is None else _import_cuda_interface(array, interface, name)


class _CapsuleGuard:
    """Keeps a capsule until the GPU is idle, because its producer may then reuse the memory on any stream."""

    def __init__(self, gpu: driver.Gpu, capsule: object) -> None:
        self._gpu, self._capsule = gpu, capsule

    def __del__(self) -> None:
        # These errors are sticky, so the next call raises them.
        with contextlib.suppress(DeviceError, KernelError):
            self._gpu.synchronize()


def _import_torch_tensor(torch: Any, tensor: Any, name: str) -> DeviceArray:
    """Neither protocol names PyTorch's stream, and it exports only from its current device."""
    check_plain_values(tensor, name)

    def query_stream() -> int | None:
        return get_stream_handle(torch.cuda.current_stream(tensor.device).cuda_stream)

    with torch.cuda.device(tensor.device):
        return _import_dlpack_tensor(
            dlpack.import_tensor(tensor, name, dlpack.NO_ORDERING), query_stream(), name, query_stream
        )


def _import_dlpack_tensor(
    tensor: dlpack.ImportedTensor, stream: int | None, name: str, query_stream: _StreamQuery = None
) -> DeviceArray:
    device, address, shape, strides, dtype, is_writable, capsule = tensor
    gpu = _find_owning_gpu(address, shape, name) if device is None else driver.open_gpu(device)
    strides = strides or get_contiguous_strides(shape, dtype.itemsize)
    return DeviceArray(gpu, address, shape, strides, dtype, is_writable, stream, capsule, query_stream)


def _find_owning_gpu(address: int, shape: tuple[int, ...], name: str) -> driver.Gpu:
    gpu = driver.find_gpu_by_address(address) if math.prod(shape) else driver.open_gpu()
    if gpu is None:
        raise ValueError(f"{name} has the address {address:#x}, which is not in any GPU's memory")
    return gpu


def _import_cuda_interface(array: Any, interface: dict[str, Any], name: str) -> DeviceArray:
    if interface.get("mask") is not None:
        raise TypeError(f"{name} is a masked array, but needs a value in every cell")
    dtype = np.dtype(interface["typestr"])
    if interface["typestr"] == dlpack.BFLOAT_TYPESTR:
        dtype = get_dtype(BFLOAT16)
    elif dtype.kind == "V" and interface.get("descr"):
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    if not dtype.isnative:
        raise TypeError(f"{name} has dtype {dtype}, but a GPU array needs the machine's byte order")
    shape = tuple(map(operator.index, interface["shape"]))
    strides = tuple(
        map(operator.index, interface.get("strides") or get_contiguous_strides(shape, dtype.itemsize))
    )
    address, is_read_only = int(interface["data"][0] or 0), interface["data"][1]
    gpu, stream = _find_owning_gpu(address, shape, name), get_stream_handle(interface.get("stream"))

    def query_stream() -> int | None:
        return get_stream_handle(array.__cuda_array_interface__.get("stream"))

    return DeviceArray(gpu, address, shape, strides, dtype, not is_read_only, stream, array, query_stream)


def get_stream_handle(stream: Any) -> int | None:
    """The driver's handle for a stream of PyTorch, CuPy, Numba, PyCUDA or cuda.core, or for a handle itself.

    The default stream is None.
    """
    if stream is None:
        return None
    if protocol := getattr(stream, "__cuda_stream__", None):
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        names = ("cuda_stream", "ptr", "handle")
        handle = next((getattr(stream, name) for name in names if hasattr(stream, name)), stream)
        handle = getattr(handle, "value", handle) or 0 if handle is not stream else handle  # a ctypes pointer
    if (
        isinstance(handle, bool | float | str | np.ndarray)
        or not hasattr(handle, "__int__")
        or int(handle) < 0
    ):
        raise TypeError(f"stream is {stream!r}, but needs to be a CUDA stream or its handle")
    return int(handle) if int(handle) > driver.DEFAULT_STREAM else None
