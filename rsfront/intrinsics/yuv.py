"""Converts YUV 4:2:0 frames to RGBA. Every format is read in place, as three strided planes."""

from typing import Any, NamedTuple

import numpy as np

from rsfront.generated import Range, Shape
from rsfront.intrinsics.image_arguments import ImageArgument, OutputImage, validate_image
from rsfront.intrinsics.lazy_dispatch import support_lazy_inputs
from rsfront.intrinsics.multipass import PassQueue
from rsfront.intrinsics.scripts import get_script
from rsfront.runtime.allocation import as_image_shape
from rsfront.runtime.elements import get_element
from rsfront.runtime.memory.buffer import YUV_FORMATS, AllocationType, Buffer, compute_yuv_layout
from rsfront.runtime.memory.storage import HostArrayStorage, Storage, get_byte_span
from rsfront.runtime.memory.yuv_planes import check_plane_shapes, check_yuv_format, label_planes

_BYTE, _RGBA = get_element("uchar"), get_element("uchar4")
_MAX_PLANE_BYTES = 2**31 - 1  # the script's byte offsets are 32-bit


class _YuvPlane(NamedTuple):
    storage: Storage
    start: int
    pitch: int


class _YuvFrame(NamedTuple):
    like: ImageArgument  # the result's shape, element and array type
    planes: list[_YuvPlane]  # Y, U and V
    step: int  # bytes between chroma samples


def _read_packed_frame(frame: Any, shape: Shape | None, format: str) -> _YuvFrame:
    check_yuv_format(format)
    is_bytes = isinstance(frame, bytes | bytearray | memoryview)
    data = validate_image(np.frombuffer(frame, np.uint8) if is_bytes else frame, "frame", ["uchar"])
    storage = data.get_storage()
    if data.is_allocation and data.array._buffer.layout.yuv:
        shape, format = data.shape, data.array._buffer.layout.yuv
    if shape is None and (len(data.shape) != 2 or data.shape[0] % 3):
        raise TypeError(f"frame has shape {data.shape}, not (1.5 * height, width), so it needs shape=")
    size = (data.shape[0] // 3 * 2, data.shape[1]) if shape is None else as_image_shape(shape)
    length, (u, v, pitch, step) = compute_yuv_layout(size[1], size[0], *YUV_FORMATS[format])
    if storage.size != length:
        raise ValueError(f"frame has {storage.size:,} bytes, but a frame of {size} needs {length:,}")
    planes = [_YuvPlane(storage, 0, size[1]), _YuvPlane(storage, u, pitch), _YuvPlane(storage, v, pitch)]
    return _YuvFrame(ImageArgument(data.array, _RGBA, size), planes, step)


def _borrow_plane(array: Any, step: int) -> _YuvPlane:
    """Borrows the bytes from the first sample to the last, including any gaps."""
    if array.strides[1] != step or array.strides[0] < 0 or not array.size:
        array = np.repeat(array, step, 1)[:, ::step]
    return _YuvPlane(HostArrayStorage(get_byte_span(array), "a plane"), 0, array.strides[0])


def _read_separate_planes(frame: Any) -> _YuvFrame:
    images = y, u, v = [
        validate_image(plane, name, ["uchar"], 2) for plane, name in label_planes(frame, "frame")
    ]
    check_plane_shapes([image.shape + image.element.lanes for image in images], y.shape)
    step = 2 if all(source.is_on_host and source.array.strides[1] == 2 for source in (u, v)) else 1
    planes = [
        _borrow_plane(source.array, sample_step)
        if source.is_on_host
        else _YuvPlane(source.get_storage(), 0, source.shape[1])
        for source, sample_step in zip(images, (1, step, step))
    ]
    return _YuvFrame(y._replace(element=_RGBA), planes, step)


@support_lazy_inputs("its pixels share their chroma")
def yuv_to_rgb(
    frame: Any,
    shape: Shape | None = None,
    format: str = "nv21",
    *,
    out: Any = None,
    x: Range = None,
    y: Range = None,
    device: str | None = None,
) -> Any:
    """Converts a 4:2:0 frame of `shape`, (height, width), to RGBA by BT.601 with luma from 16 to 235.

    `frame` is its bytes in the `format` "nv21", "nv12", "yv12" or "i420"; or an `Allocation.yuv`; or a
    tuple of the Y, U and V planes, as arrays with any strides.
    """
    if shape is None and out is not None:
        shape = validate_image(out, "out", rank=2).shape
    source = (
        _read_separate_planes(frame)
        if isinstance(frame, tuple | list)
        else _read_packed_frame(frame, shape, format)
    )
    if (size := max(plane.storage.size for plane in source.planes)) > _MAX_PLANE_BYTES:
        raise ValueError(f"frame spans {size:,} bytes, but yuv_to_rgb reads at most {_MAX_PLANE_BYTES:,}")
    output = OutputImage(out, source.like, x, y)
    if output.is_empty:
        return output.result
    script = get_script("yuv", device, STEP=source.step)
    storages, (y_start, u_start, v_start), (y_pitch, u_pitch, v_pitch) = zip(*source.planes)
    buffers = {
        storage: Buffer(AllocationType(_BYTE, (storage.size,)), output.copy_if_overlapping(storage))
        for storage in set(storages)
    }
    with PassQueue(script) as passes:
        passes.set_globals(y_start=y_start, u_start=u_start, v_start=v_start)
        passes.set_globals(y_pitch=y_pitch, u_pitch=u_pitch, v_pitch=v_pitch)
        passes.bind_temporarily(
            **{f"{name}_plane": buffers[storage] for name, storage in zip("yuv", storages)}
        )
        if any(column % 2 for column in (*output.x, source.like.shape[1])):
            passes.launch_kernel("convert_pixel", output.view_rows("uchar4"), output.x, output.y)
        else:
            passes.launch_kernel(
                "convert_pair", output.view_rows("uint2"), (output.x[0] // 2, output.x[1] // 2), output.y
            )
    return output.result
