"""The public `Allocation` class: an array that rsfront owns, and can keep on a GPU between launches."""

from __future__ import annotations

__lazy_modules__ = ["rsfront.runtime.memory.yuv_planes"]

import collections.abc
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from rsfront.runtime.elements import PACKED_CHANNEL_BITS, Element, get_element, pack_channels, unpack_channels
from rsfront.runtime.memory import export_array, host_arrays, pillow_images
from rsfront.runtime.memory.buffer import AllocationType, Buffer, Shape, as_shape
from rsfront.runtime.memory.storage import Array, Storage
from rsfront.runtime.memory.yuv_planes import check_plane_shapes, check_yuv_format, label_planes, view_planes

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_PREVIEW_PIXELS = 1600  # a notebook file embeds every image that it displays


def _make_layout(element: Element, shape: Shape, mipmaps: bool, faces: bool) -> AllocationType:
    has_invalid_rank = len(shape) not in ((2,) if faces else (1, 2))
    if (mipmaps or faces) and (has_invalid_rank or 0 in shape):
        raise ValueError(
            f"mipmaps and faces need a non-empty two-dimensional allocation, not the shape {shape}"
        )
    return AllocationType(element, shape, mipmaps, faces)


def as_image_shape(value: Any) -> Shape:
    if len(shape := as_shape(value)) != 2:
        raise ValueError(f"shape is {shape}, but needs to be (height, width)")
    return shape


def _read_cells(data: Any, name: str, element: Element | None) -> Array:
    has_pixel_format = isinstance(data, Allocation) and data.element.kind
    if has_pixel_format and element and element.kind and element != data.element:
        raise TypeError(
            f"{name} has the pixel format {data.element.name}, but needs {element.name}; "
            "convert it with a kernel, or pass its numpy() to copy the raw values"
        )
    return host_arrays.read_values(data, name, element)


class Allocation:
    """A copy of `data`, which is an array, a nested list or a PIL image, as cells of `element`.

    Without `element`, the last of three or more axes holds a vector's lanes if its length is 2 to 4.
    With `mipmaps`, the smaller levels are generated. With `faces`, the first axis has the six faces.
    """

    __slots__ = ("__weakref__", "_buffer", "_is_element_inferred")
    _buffer: Buffer

    def __init__(self, data: Any, element: Any = None, *, mipmaps: bool = False, faces: bool = False) -> None:
        # Only an element that the caller names may differ from the type of the script's accessors.
        self._is_element_inferred: bool = element is None
        cell_element = None if element is None else get_element(element)
        if isinstance(data, Allocation):
            self._is_element_inferred &= data._is_element_inferred
            cell_element = cell_element or data.element
            if cell_element == data.element and not (mipmaps or faces):
                self._buffer = _copy_to_buffer(data._buffer.layout, data._buffer.storage.get_host_bytes())
                return
            if faces and data._buffer.layout.faces:
                data = np.stack([data._get_view(face=face) for face in range(6)])
        array = _read_cells(data, "data", cell_element)
        if faces and array.shape[:1] != (6,):
            raise ValueError(f"data has shape {array.shape}, but needs a first axis of 6 faces")
        face_arrays = list(array) if faces else [array]
        cell_element = cell_element or host_arrays.infer_element(face_arrays[0], "data")
        self._buffer = Buffer(
            _make_layout(
                cell_element, host_arrays.get_cell_shape(face_arrays[0], cell_element, "data"), mipmaps, faces
            )
        )
        for face, face_array in enumerate(face_arrays):
            self.copy_from(face_array, face=face)
        if mipmaps:
            self.generate_mipmaps()

    @classmethod
    def _from_buffer(cls, buffer: Buffer, is_element_inferred: bool = False) -> Allocation:
        allocation = cls.__new__(cls)
        allocation._buffer, allocation._is_element_inferred = buffer, is_element_inferred
        return allocation

    @classmethod
    def _create_output(cls, layout: AllocationType, will_be_filled: bool) -> Allocation:
        buffer = Buffer(layout)
        buffer.storage.skips_zero_fill = will_be_filled
        return cls._from_buffer(buffer, is_element_inferred=True)

    @property
    def _host_cells(self) -> Array | None:
        """For native dispatch: a view with one opaque item per cell, if the data is only on the host."""
        buffer = self._buffer
        if buffer.storage.memory or buffer.size != buffer.cell_count * buffer.cell_size:
            return None
        if buffer.opaque_cells is None:
            buffer.opaque_cells = np.ndarray(
                buffer.shape, buffer.element.opaque_dtype, buffer.storage.get_host_bytes()
            )
        return buffer.opaque_cells

    @classmethod
    def zeros(
        cls,
        shape: SupportsIndex | Iterable[SupportsIndex],
        element: Any,
        *,
        mipmaps: bool = False,
        faces: bool = False,
    ) -> Allocation:
        """Returns a zero-filled allocation. `shape` counts cells, in NumPy's order: (z, y, x)."""
        return cls._from_buffer(Buffer(_make_layout(get_element(element), as_shape(shape), mipmaps, faces)))

    @classmethod
    def yuv(cls, data: Any, shape: tuple[int, int], format: str = "nv21") -> Allocation:
        """A 4:2:0 frame of `shape` (height, width), stored in `format`.

        `data` is its bytes in that format, with no padding between rows; or a tuple of the Y, U and V planes,
        as arrays with any strides.
        """
        check_yuv_format(format)
        allocation = cls._from_buffer(
            Buffer(AllocationType(get_element("yuv"), as_image_shape(shape), yuv=format))
        )
        allocation.copy_from(data)
        return allocation

    @property
    def element(self) -> Element:
        """The type of each cell."""
        return self._buffer.element

    @property
    def shape(self) -> Shape:
        """The size in cells, as (z, y, x) without absent axes or a vector's lanes."""
        return self._buffer.shape

    @property
    def levels(self) -> int:
        """The number of mipmap levels, including the full-size one."""
        return self._buffer.layout.levels

    def _get_view(self, level: int = 0, face: int = 0, write: bool = False) -> Array:
        return self._buffer.view_cells(self._buffer.storage.get_host_bytes(write), level, face)

    def numpy(self, *, level: int = 0, face: int = 0) -> Array:
        """Returns a copy of one mipmap level of one face. For YUV, returns the luma plane."""
        return self._get_view(level, face).copy()

    def __rsfront_values__(self) -> Array:
        """For `host_arrays.read_values`. A DLPack export would be permanent, and slow later launches."""
        return self._get_view()

    def image(self) -> Image:
        """Returns a copy as a PIL image. A packed pixel format is expanded to 8 bits per channel."""
        if len(self.shape) != 2:
            raise ValueError(f"an image needs two axes, but this allocation has the shape {self.shape}")
        if self._buffer.layout.yuv:
            raise TypeError(
                "this allocation is a YUV frame; convert it with rsfront.intrinsics.yuv_to_rgb, "
                "or read its luma plane with numpy()"
            )
        return pillow_images.convert_to_image(self.numpy(), self.element)

    def copy_from(self, data: Any, *, level: int = 0, face: int = 0) -> None:
        """Replaces the cells of one level of one face. For YUV, `data` is a whole frame, as for `yuv`."""
        buffer = self._buffer
        if buffer.layout.yuv:
            frame = self._pack_frame(data)
            buffer.storage.get_host_bytes(write=True, discard=True)[:] = frame
            buffer.storage.write_back()
            return
        array = _read_cells(data, "data", self.element)
        shape, expected = (
            host_arrays.get_cell_shape(array, self.element, "data"),
            buffer.layout.get_level_shape(level),
        )
        if shape != expected:
            raise ValueError(f"data has {shape} cells, but the allocation has {expected}")
        # A full overwrite needs no download from the GPU.
        is_overwritten = array.nbytes == buffer.size and not (level or face or self.element.is_padded)
        if is_overwritten and buffer.storage.valid_gpu and not array.dtype.names:
            buffer.storage.get_host_bytes(write=True, discard=True)
        self._get_view(level, face, write=True)[...] = array[..., :3] if self.element.is_padded else array
        buffer.storage.write_back()

    def _pack_frame(self, data: Any) -> Array:
        """Converts `data` to the bytes of a frame in this allocation's YUV format."""
        buffer = self._buffer
        if isinstance(data, Allocation) and data._buffer.layout.yuv:
            data = view_planes(data._buffer.storage.get_host_bytes(), data._buffer.layout)
        if isinstance(data, tuple | list):
            planes = [self._read_samples(*named_plane) for named_plane in label_planes(data, "data")]
            check_plane_shapes([plane.shape for plane in planes], self.shape)
            frame = np.empty(buffer.size, np.uint8)
            for target, plane in zip(view_planes(frame, buffer.layout), planes):
                target[...] = plane
            return frame
        if isinstance(data, collections.abc.Buffer) and not isinstance(data, np.ndarray):
            data = np.frombuffer(data, np.uint8)
        frame = self._read_samples(data, "data")
        if frame.size != buffer.size:
            raise ValueError(
                f"data has {frame.size:,} bytes, but a frame of {self.shape} needs {buffer.size:,}"
            )
        return frame.reshape(-1)

    def _read_samples(self, data: Any, name: str) -> Array:
        samples = host_arrays.read_values(data, name, self.element)
        host_arrays.check_dtype(samples, self.element, name)
        return samples

    def generate_mipmaps(self) -> None:
        """Recomputes each smaller mipmap level with a 2x2 box filter. Integers round down."""
        if self.element.dtype.kind not in "iuf":
            raise TypeError(f"mipmaps need a numeric element, but the element is {self.element.name}")
        rank = len(self.shape)
        for face in range(6 if self._buffer.layout.faces else 1):
            for level in range(1, self.levels):
                larger, smaller = self._get_view(level - 1, face), self._get_view(level, face, write=True)
                if (format := self.element.name) in PACKED_CHANNEL_BITS:
                    smaller[...] = pack_channels(_downsample(unpack_channels(larger, format), rank), format)
                else:
                    smaller[...] = _downsample(larger, rank)
        self._buffer.storage.write_back()

    def __getitem__(self, index: Any) -> Any:
        """Returns a copy of `numpy()[index]`. It is read-only, since changes to it would be lost."""
        part = self._get_view()[index].copy()
        if isinstance(part, np.ndarray | np.void):
            part = np.array(part)
            part.flags.writeable = False
        return part[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        element = self.element
        # An index can select fields of a struct, or some of an image's channels.
        if element.dtype.names:
            element = get_element(self._get_view()[index].dtype)
        elif pillow_images.is_image(value) and (target := self._get_view()[index]).shape[2:] != element.lanes:
            element = host_arrays.infer_element(target)
        array = _read_cells(value, "the value", element)
        host_arrays.check_dtype(array, element, "the value")
        self._get_view(write=True)[index] = array
        self._buffer.storage.write_back()

    def wait(self) -> None:
        """Blocks until the launches that write this allocation end, and raises the first one's fault."""
        storage = self._buffer.storage
        storage.raise_pending_errors()
        if storage.valid_gpu:
            storage.valid_gpu.synchronize()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Exports a view on the GPU that holds the data, or else on the first GPU in use."""
        return export_array.export_cuda_interface(self._buffer)

    def __dlpack_device__(self) -> tuple[int, int]:
        return export_array.get_dlpack_device(self._buffer)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports a view: on a GPU if a launch has moved the data there, and otherwise on the host."""
        return export_array.export_capsule(self._buffer, stream, max_version, dl_device, copy)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("copy is False, but an Allocation can only be read as a copy")
        return np.array(self._get_view(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = self._buffer
        return _restore, (tuple(buffer.layout), buffer.storage.get_host_bytes(), self._is_element_inferred)

    def _repr_png_(self) -> bytes | None:
        """Renders an 8-bit image in a notebook. Returns None for any other allocation."""
        has_byte_channels = self.element.dtype == np.uint8 or self.element.name in PACKED_CHANNEL_BITS
        if len(self.shape) != 2 or 0 in self.shape or not has_byte_channels or self._buffer.layout.yuv:
            return None
        image, file = self.image(), io.BytesIO()
        image.thumbnail((_MAX_PREVIEW_PIXELS, _MAX_PREVIEW_PIXELS))
        image.save(file, "PNG")
        return file.getvalue()

    def __repr__(self) -> str:
        return f"<Allocation of {self.element.name}, shape {self.shape}>"


def _copy_to_buffer(layout: AllocationType, data: Array) -> Buffer:
    buffer = Buffer(layout, Storage(data.size))
    buffer.storage.get_host_bytes(write=True, discard=True)[:] = data
    return buffer


def _restore(layout: tuple[Any, ...], data: Array, is_element_inferred: bool = False) -> Allocation:
    """Pickles refer to this function by name."""
    return Allocation._from_buffer(_copy_to_buffer(AllocationType(*layout), data), is_element_inferred)


def _downsample(cells: Array, rank: int) -> Array:
    is_float = cells.dtype.kind == "f"
    total = cells.astype(np.float64 if is_float else object if cells.itemsize == 8 else np.int64)
    count = 1
    for axis in range(rank):
        if pair_count := total.shape[axis] // 2:
            evens = 2 * np.arange(pair_count)
            total, count = total.take(evens, axis) + total.take(evens + 1, axis), count * 2
    return np.asarray(total / count if is_float else total // count, cells.dtype)
