"""The `rs_element` object, and the mapping between script types and NumPy dtypes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsfront.language import types
from rsfront.language.constants import ENUMERATIONS
from rsfront.language.type_layout import get_numpy_name
from rsfront.language.types import (
    Array,
    Field,
    Record,
    Scalar,
    Type,
    Vector,
    get_lane_type,
    is_handle,
    is_matrix,
)

ENUMS = {name: value for enumeration in ENUMERATIONS for name, value in enumeration.parse_members().items()}

# A struct's dtype does not distinguish a vector field from an array field, but a script can query that.
_records_by_dtype: dict[np.dtype[Any], Record] = {}


def _make_matrix_type(side: int) -> Record:
    values = Array(types.FLOAT, side * side)
    return Record(
        f"rs_matrix{side}x{side}", False, False, fields=[Field("m", values, 0)], layout=(values.size, 4)
    )


_TYPES_BY_NAME: dict[str, Type] = {
    **types.SCALARS,
    **{f"{t}{n}": Vector(t, n) for t in types.SCALARS.values() if t is not types.BOOL for n in (2, 3, 4)},
    **{str(matrix): matrix for matrix in map(_make_matrix_type, (2, 3, 4))},
}
_SCALARS_BY_DTYPE = {
    np.dtype(getattr(np, get_numpy_name(scalar))): scalar for scalar in types.SCALARS.values()
}
# By pixel format: the cell type, Android's data kind and data type, and rsSample's texture format code.
PIXEL_FORMATS = {
    "a_8": ("uchar", "A", "8", 1),
    "l_8": ("uchar", "L", "8", 2),
    "la_88": ("uchar2", "LA", "8", 3),
    "rgb_888": ("uchar3", "RGB", "8", 4),
    "rgba_8888": ("uchar4", "RGBA", "8", 5),
    "rgb_565": ("ushort", "RGB", "5_6_5", 6),
    "rgba_5551": ("ushort", "RGBA", "5_5_5_1", 7),
    "rgba_4444": ("ushort", "RGBA", "4_4_4_4", 8),
    "depth_8": ("uchar", "DEPTH", "8", 0),
    "depth_16": ("ushort", "DEPTH", "16", 0),
    "yuv": ("uchar", "YUV", "8", 0),
}
# Channel widths of the packed 16-bit formats, from the least significant bits. Red is last.
PACKED_CHANNEL_BITS = {"rgb_565": (5, 6, 5), "rgba_5551": (1, 5, 5, 5), "rgba_4444": (4, 4, 4, 4)}
_SAMPLED_AS = {"uchar": "l_8", "uchar2": "la_88", "uchar3": "rgb_888", "uchar4": "rgba_8888"}


def get_dtype(type: Type) -> np.dtype[Any]:
    """Returns the dtype with C's layout. Vectors, matrices, arrays and handles are subarray dtypes."""
    if isinstance(type, Scalar) and type.name == "bfloat16":
        import ml_dtypes  # noqa: PLC0415

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    if isinstance(type, Scalar):
        return np.dtype(get_numpy_name(type))
    if isinstance(type, Vector | Array):
        inner = get_dtype(type.element)
        count = type.width if isinstance(type, Vector) else type.length or 0
        return np.dtype((inner.base, (count, *inner.shape)))
    if not isinstance(type, Record):
        return np.dtype(np.uint64)
    if is_handle(type):
        return np.dtype((np.uint64, (type.size // 8,)))
    if is_matrix(type):
        return get_dtype(type.fields[0].type)
    dtype = np.dtype(
        {
            "names": [field.name for field in type.fields],
            "formats": [get_dtype(field.type) for field in type.fields],
            "offsets": [field.offset for field in type.fields],
            "itemsize": type.size,
        }
    )
    _records_by_dtype[dtype] = type
    return dtype


def _get_script_type(dtype: np.dtype[Any]) -> Type:
    if dtype.subdtype:
        return Array(_get_script_type(dtype.base), math.prod(dtype.shape))
    if dtype.fields is not None and not dtype.hasobject:
        fields = [Field(name, _get_script_type(field[0]), field[1]) for name, field in dtype.fields.items()]
        return _records_by_dtype.get(dtype) or Record("", fields=fields, layout=(dtype.itemsize, 1))
    if dtype.name == "bfloat16":
        return types.BFLOAT16
    if dtype not in _SCALARS_BY_DTYPE:
        raise TypeError(f"scripts have no type for the dtype {dtype}")
    return _SCALARS_BY_DTYPE[dtype]


def _get_data_type_name(type: Type) -> str:
    scalar = get_lane_type(type)
    if isinstance(scalar, Scalar):
        family = {"i": "SIGNED", "u": "UNSIGNED", "f": "FLOAT"}.get(scalar.kind)
        return f"{family}_{scalar.bits}" if family else "BOOLEAN"
    if is_matrix(type):
        return "MATRIX_" + str(type)[-3:].upper()
    return type.name.removeprefix("rs_").upper() if isinstance(type, Record) and is_handle(type) else "NONE"


class Element:
    """The type of a cell: a script type such as "uchar4", a pixel format such as "rgb_565", or a dtype."""

    def __init__(self, kind: Any) -> None:
        if isinstance(kind, Element):
            kind = kind.name if kind.name in PIXEL_FORMATS else kind.type
        pixel = PIXEL_FORMATS.get(kind) if isinstance(kind, str) else None
        if isinstance(kind, str) and not pixel and kind not in _TYPES_BY_NAME:
            raise ValueError(
                f"there is no element {kind!r}; name a script type such as 'uchar4' or 'float', "
                f"or one of {', '.join(PIXEL_FORMATS)}, or give a dtype"
            )
        if isinstance(kind, str):
            type = _TYPES_BY_NAME[pixel[0] if pixel else kind]
        else:
            type = kind if isinstance(kind, Type) else _get_script_type(np.dtype(kind).newbyteorder("="))
        cell_dtype = get_dtype(type)
        self.type: Type = type
        self.name: str = kind if pixel else str(type)
        self.size = type.size
        self.dtype = cell_dtype.base  # of one lane
        self.lanes = cell_dtype.shape  # the axes that a cell adds to an array's shape
        self.is_padded = isinstance(type, Vector) and type.width == 3
        self.stored_lanes = (4,) if self.is_padded else self.lanes
        self.kind = ENUMS[f"RS_KIND_PIXEL_{pixel[1]}"] if pixel else 0
        self.data_type = ENUMS["RS_TYPE_" + (f"UNSIGNED_{pixel[2]}" if pixel else _get_data_type_name(type))]
        self.texture_format = PIXEL_FORMATS.get(_SAMPLED_AS.get(self.name, self.name), PIXEL_FORMATS["yuv"])[
            3
        ]
        self.opaque_dtype = np.dtype(f"V{self.size}")
        self._identity = self.name, self.dtype
        self._hash = hash(self._identity)

    def has_same_layout(self, other: Element) -> bool:
        """Whether cells of both elements have the same dtype and lanes."""
        return self.dtype == other.dtype and self.lanes == other.lanes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Element) and self._identity == other._identity

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        is_named = self.name in PIXEL_FORMATS or self.name in _TYPES_BY_NAME
        return Element, (self.name if is_named else np.dtype((self.dtype, self.lanes)),)

    def __repr__(self) -> str:
        return f"Element({self.name!r})"


@functools.lru_cache(maxsize=1024)
def get_element(kind: Any) -> Element:
    """Returns `Element(kind)`, memoized."""
    return Element(kind)


def _compute_channel_shifts(format: str) -> NDArray[Any]:
    return np.cumsum((0, *PACKED_CHANNEL_BITS[format][:-1]))


def unpack_channels(pixels: NDArray[Any], format: str) -> NDArray[Any]:
    """Splits packed pixels along a new last axis, in the order of PACKED_CHANNEL_BITS."""
    masks = (1 << np.array(PACKED_CHANNEL_BITS[format])) - 1
    return np.asarray(pixels[..., None] >> _compute_channel_shifts(format) & masks)


def pack_channels(channels: NDArray[Any], format: str) -> NDArray[Any]:
    return np.asarray((channels << _compute_channel_shifts(format)).sum(-1))


def get_vector_element(dtype: np.dtype[Any], lane_count: int) -> Element:
    return get_element(f"{get_element(dtype).name}{lane_count}")
