"""Exports an Allocation's first level and face through DLPack and the CUDA Array Interface."""

from typing import Any

from rsfront.runtime.device import dlpack, driver
from rsfront.runtime.device.import_array import get_contiguous_strides, get_stream_handle
from rsfront.runtime.memory.buffer import Buffer
from rsfront.runtime.memory.storage import Storage


def _find_gpu(storage: Storage) -> driver.Gpu | None:
    if storage.is_shared:
        return storage.owning_gpu
    return storage.memory.gpu if storage.memory else None


def export_cuda_interface(buffer: Buffer) -> dict[str, Any]:
    storage, element = buffer.storage, buffer.element
    gpu = _find_gpu(storage) or (None if storage.is_shared else driver.get_first_open_gpu())
    if gpu is None:
        raise AttributeError("this Allocation is not on a GPU, so it has no __cuda_array_interface__")
    storage.mark_shared(gpu)
    if isinstance(storage.memory, driver.DeviceMemory):
        storage.memory.mark_exported()
    strides = get_contiguous_strides(buffer.shape + element.stored_lanes, element.dtype.itemsize)
    return {
        "shape": buffer.shape + element.lanes,
        "strides": strides if element.is_padded else None,
        "typestr": element.dtype.str,
        "descr": element.dtype.descr,
        "data": (storage.get_device_address(gpu) if buffer.size else 0, False),
        "stream": driver.DEFAULT_STREAM,
        "version": 3,
    }


def get_dlpack_device(buffer: Buffer) -> tuple[int, int]:
    gpu = _find_gpu(buffer.storage)
    return (dlpack.CUDA, gpu.index) if gpu else (dlpack.CPU, 0)


def export_capsule(
    buffer: Buffer,
    stream: int | None,
    max_version: tuple[int, int] | None,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    current = get_dlpack_device(buffer)
    requested = tuple(device or current)
    if requested != current and (copy is False or requested != (dlpack.CPU, 0)):
        raise BufferError(f"dl_device is {requested}, but this Allocation is on the DLPack device {current}")
    # Validate before exporting, which permanently slows launches on the Allocation.
    if buffer.element.dtype.names is not None:
        raise BufferError(f"DLPack has no type for cells of {buffer.element.name}")
    handle = None if stream == dlpack.NO_ORDERING else get_stream_handle(stream)
    is_copy = requested != current or bool(copy)
    if requested != current:
        buffer = Buffer(buffer.layout, Storage(buffer.size, buffer.storage.get_host_bytes().copy()))
    elif copy:
        buffer = Buffer(buffer.layout, buffer.storage.copy())
    if requested[0] == dlpack.CPU:
        buffer.storage.mark_shared(None)
        cells = buffer.view_cells(buffer.storage.get_host_bytes())
        return dlpack.export_capsule(cells.__array_interface__, None, cells, max_version, is_copy)
    gpu = driver.open_gpu(current[1])
    buffer.storage.mark_shared(gpu)
    # NumPy requires a non-null address even for an empty array.
    interface = export_cuda_interface(buffer) | {"data": (buffer.storage.get_device_address(gpu), False)}
    gpu.order_streams(None, handle)
    return dlpack.export_capsule(interface, gpu.index, buffer.storage, max_version, is_copy)
