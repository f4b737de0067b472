"""The shape and element of an allocation, and the byte layout of its levels, faces and chroma planes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import NamedTuple, SupportsIndex

from rsfront.abi import layouts
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.memory.storage import Array, Storage

Shape = tuple[int, ...]  # in NumPy's order, without the lanes

MAX_AXIS_LENGTH = (1 << 31) - (1 << 24)  # below INT32_MAX, since the last vector or grid may overshoot
_MAX_BUFFER_BYTES = 1 << layouts.OFFSET_BITS - 1
# By YUV format: whether V precedes U, and whether they are interleaved in one plane.
YUV_FORMATS = {"nv21": (True, True), "nv12": (False, True), "yv12": (True, False), "i420": (False, False)}


def as_shape(value: SupportsIndex | Iterable[SupportsIndex]) -> Shape:
    try:
        shape = tuple(map(operator.index, value if isinstance(value, Iterable) else (value,)))
    except TypeError:
        raise TypeError(f"shape is {value!r}, but needs to be integers: (z, y, x)") from None
    if len(shape) > 3 or min(shape, default=0) < 0:
        raise ValueError(f"shape is {shape}, but needs one to three sizes, none negative: (z, y, x)")
    return shape


class AllocationType(NamedTuple):
    """An `rs_type`. Rows are dense, and each face has a full mipmap chain. Pickles fix the field order."""

    element: Element
    shape: Shape
    mipmaps: bool = False
    faces: bool = False
    yuv: str = ""

    @property
    def levels(self) -> int:
        return max(self.shape).bit_length() if self.mipmaps else 1

    def get_level_shape(self, level: int) -> Shape:
        return tuple(max(size >> level, 1) for size in self.shape) if level else self.shape

    def get_level_offset(self, level: int) -> int:
        """Returns the byte offset of a mipmap level within its face."""
        return self.element.size * sum(math.prod(self.get_level_shape(index)) for index in range(level))


class Buffer:
    def __init__(self, layout: AllocationType, storage: Storage | None = None, cell_size: int = 0) -> None:
        """`cell_size` overrides the element's size, for 3-vectors stored without a padding lane."""
        self.layout = layout
        self.element = layout.element
        self.shape = shape = layout.shape
        self.cell_size = stride = cell_size or layout.element.size
        self.dims = x, y, z = (*reversed(shape or (1,)), 0, 0)[:3]
        if max(self.dims) > MAX_AXIS_LENGTH:
            raise ValueError(f"the shape {shape} has an axis of over {MAX_AXIS_LENGTH:,} cells")
        self.cell_count = math.prod(shape)
        size, chroma, levels = self.cell_count * stride, (0, 0, 0, 0), 1
        if layout.mipmaps or layout.faces:
            levels = layout.levels
            size = layout.get_level_offset(levels) * (6 if layout.faces else 1)
        elif layout.yuv:
            size, chroma = compute_yuv_layout(x, y, *YUV_FORMATS[layout.yuv])
        if size >= _MAX_BUFFER_BYTES and not storage:
            raise MemoryError(f"an allocation of {size:,} bytes is too large")
        self.size = size
        self.opaque_cells: Array | None = None
        self.storage = storage or Storage(size)
        # An empty buffer has a pitch of 0, so that every coordinate is out of range.
        self._geometry = size, x * stride if size else 0, stride, x, y, z
        self._extras = levels, layout.faces, layout.element.texture_format, *chroma

    @classmethod
    def from_bytes(cls, data: Array, storage: Storage | None = None) -> Buffer:
        storage = storage or Storage(data.size, data)
        return cls(AllocationType(get_element("uchar"), (storage.size,)), storage)

    def pack_row(self, base: int, element: int) -> bytes:
        """Returns the buffer's object table row. `element` is the object number of its element."""
        return layouts.OBJECT.packer.pack(base, *self._geometry, element, *self._extras)

    def view_rows(self, host: Array, level: int = 0, face: int = 0) -> Array:
        """Returns one level of one face of `host`, as a view with the axes (row, cell, byte)."""
        layout = self.layout
        if not 0 <= level < layout.levels:
            raise ValueError(f"there is no level {level}: the allocation has {layout.levels}")
        if not 0 <= face < (6 if layout.faces else 1):
            raise ValueError(f"there is no face {face}: the allocation has {6 if layout.faces else 1}")
        *others, width = layout.get_level_shape(level) or (1,)
        start = layout.get_level_offset(level) + face * (self.size // 6) if level or face else 0
        shape = math.prod(others), width, self.cell_size
        return host[start : start + math.prod(shape)].reshape(shape)

    def view_cells(self, host: Array, level: int = 0, face: int = 0) -> Array:
        element = self.element
        cells = self.view_rows(host, level, face).reshape(-1).view(element.dtype)
        cells = cells.reshape(self.layout.get_level_shape(level) + element.stored_lanes)
        return cells[..., :3] if element.is_padded else cells


def compute_yuv_layout(
    width: int, height: int, v_first: bool, interleaved: bool
) -> tuple[int, tuple[int, int, int, int]]:
    """Returns a 4:2:0 frame's size in bytes, and its (U offset, V offset, chroma pitch, chroma step)."""
    luma, columns, rows = width * height, (width + 1) // 2, (height + 1) // 2
    second = luma + (1 if interleaved else columns * rows)
    u, v = (second, luma) if v_first else (luma, second)
    step = 2 if interleaved else 1
    return luma + 2 * columns * rows, (u, v, columns * step, step)
