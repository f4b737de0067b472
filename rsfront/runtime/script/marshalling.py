"""Converts Python values to and from the bytes of C values. Nothing is silently truncated or wrapped."""

import functools
import math
import numbers
import operator
import struct
from collections.abc import Callable, Mapping, Set
from types import MappingProxyType
from typing import Any

import numpy as np

from rsfront.language.type_layout import find_reference_offsets
from rsfront.language.types import (
    BFLOAT16,
    Array,
    Pointer,
    Record,
    Scalar,
    Type,
    Vector,
    is_handle,
    is_matrix,
)
from rsfront.runtime.conversion import check_plain_values, describe_conversion
from rsfront.runtime.elements import get_dtype
from rsfront.support.message_format import add_article, describe_type

BindObject = Callable[[Any, Type, str], int]  # returns the word for a handle or pointer
GetObject = Callable[[int], Any]  # returns the object for such a word

WORD = struct.Struct("<Q")
_NUMPY = np.ndarray | np.generic
_STRUCT_CODES = {"b": "?", "i": "bhiq", "u": "BHIQ", "f": " efd"}


@functools.cache
def get_packer(scalar: Scalar) -> struct.Struct:
    return struct.Struct("<" + _STRUCT_CODES[scalar.kind][scalar.size.bit_length() - 1])


def _encode_bfloat16(value: float) -> bytes:
    rounded = np.array(value, get_dtype(BFLOAT16))
    if math.isfinite(value) and not np.isfinite(rounded):
        raise OverflowError
    return rounded.tobytes()


def encode_scalar(type: Scalar, value: Any, name: str) -> bytes:
    if value.__class__ is int and type.kind in "iu":
        try:
            return get_packer(type).pack(value)
        except struct.error:
            pass  # out of range, which is reported below
    if isinstance(value, _NUMPY) and value.ndim == 0:
        check_plain_values(value, name)
        if value.dtype.kind in "mM":  # `item` returns an int for some units
            advice = describe_conversion(value.dtype, get_dtype(type))
            raise TypeError(f"{name} has dtype {value.dtype}, but needs a number: its type is {type}{advice}")
        value = value.item()
    if not isinstance(value, (float, int, numbers.Real) if type.kind == "f" else (int, numbers.Integral)):
        expected = {"f": "a number", "b": "a bool"}.get(type.kind, "an integer")
        raise TypeError(f"{name} is {describe_type(value)}, but needs {expected}: its type is {type}")
    if type.kind == "f":
        try:
            if type.name == "bfloat16":
                return _encode_bfloat16(float(value))
            return get_packer(type).pack(float(value))
        except OverflowError:
            raise ValueError(f"{name} is {value}, which is too large for {add_article(type)}") from None
    minimum, maximum = type.limits
    if not minimum <= operator.index(value) <= maximum:  # type: ignore[arg-type]
        raise ValueError(f"{name} is {value}, but {add_article(type)} holds only {minimum} to {maximum}")
    return get_packer(type).pack(value)


def _list_items(type: Type, value: Any, name: str, *lengths: int) -> list[Any]:
    if not np.iterable(value) or isinstance(value, Set | Mapping):
        expected = f"a sequence of {lengths[0]} items: its type is {type}"
        raise TypeError(f"{name} is {describe_type(value)}, but needs {expected}")
    items = list(value)
    if len(items) not in lengths:
        raise ValueError(f"{name} has {len(items)} items, but needs {lengths[0]}: its type is {type}")
    return items[: lengths[0]]


def _list_members(type: Record, value: Any, name: str) -> list[Any]:
    names = [field.name for field in type.fields]
    if isinstance(value, np.ndarray | np.void) and value.dtype.names and value.size == 1:
        value = {field: value.reshape(())[field] for field in value.dtype.names}
    if not isinstance(value, Mapping):
        return _list_items(type, value, name, len(names))
    if set(value) != set(names):
        raise ValueError(f"{name} has the fields {list(value)}, but needs {names}: its type is {type}")
    return [value[field] for field in names]


def encode_value(type: Type, value: Any, name: str, bind: BindObject) -> bytes:
    """Returns the bytes of `value` as `type`. `name` identifies the value in error messages."""
    if isinstance(type, Scalar):
        return encode_scalar(type, value, name)
    if isinstance(type, Pointer) or is_handle(type):
        return WORD.pack(bind(value, type, name)).ljust(type.size, b"\0")
    if not isinstance(value, tuple | list):
        check_plain_values(value, name)
    if isinstance(type, Vector | Array):
        if isinstance(value, np.ndarray) and isinstance(type, Array) and not holds_references(type):
            expected = get_dtype(type)
            if (value.dtype, value.shape, value.nbytes) == (expected.base, expected.shape, type.size):
                return value.tobytes()
        lengths = (
            (type.width, type.size // type.element.size) if isinstance(type, Vector) else (type.length or 0,)
        )
        items = enumerate(_list_items(type, value, name, *lengths))
        parts = (encode_value(type.element, item, f"{name}[{index}]", bind) for index, item in items)
        return b"".join(parts).ljust(type.size, b"\0")
    assert isinstance(type, Record)
    if is_matrix(type):
        side = math.isqrt(type.size // 4)
        for row in value if isinstance(value, tuple | list) else ():
            check_plain_values(row, name)
        rows = np.asarray(value, object)
        return encode_value(
            type.fields[0].type, rows.T.flat if rows.shape == (side, side) else value, name, bind
        )
    if type.is_union:
        return _encode_union(type, value, name, bind)
    data = bytearray(type.size)
    for field, member in zip(type.fields, _list_members(type, value, name)):
        data[field.offset : field.offset + field.type.size] = encode_value(
            field.type, member, f"{name}.{field.name}", bind
        )
    return bytes(data)


def _encode_union(type: Record, value: Any, name: str, bind: BindObject) -> bytes:
    """Only `.cu` files export unions."""
    if isinstance(value, np.ndarray | np.void) and value.dtype == get_dtype(type) and value.size == 1:
        return value.tobytes()
    fields = [field for field in type.fields if isinstance(value, Mapping) and {field.name} == set(value)]
    if not fields:
        names = [field.name for field in type.fields]
        raise TypeError(f"{name} needs to be a mapping with just one of {names}: its type is {type}")
    field = fields[0]
    return encode_value(field.type, value[field.name], f"{name}.{field.name}", bind).ljust(type.size, b"\0")


def holds_references(type: Type) -> bool:
    return next(find_reference_offsets(type), None) is not None


def decode_value(type: Type, data: bytes | bytearray, get_object: GetObject) -> Any:
    """Returns the Python value of `data`. Arrays and structs are read-only if `data` is."""
    if isinstance(type, Scalar) and type.name == "bfloat16":
        return float(np.ndarray((), get_dtype(type), data))
    if isinstance(type, Scalar):
        return get_packer(type).unpack_from(data)[0]
    if isinstance(type, Pointer) or is_handle(type):
        return get_object(WORD.unpack_from(data)[0])
    if isinstance(type, Array) and holds_references(type):
        size = type.element.size
        return tuple(
            decode_value(type.element, data[start : start + size], get_object)
            for start in range(0, type.size, size)
        )
    if isinstance(type, Record) and holds_references(type):
        return MappingProxyType(
            {f.name: decode_value(f.type, data[f.offset :], get_object) for f in type.fields}
        )
    value = np.ndarray((), get_dtype(type), data)[()]
    # A matrix is stored by columns, and indexed [row, column].
    return value.reshape(math.isqrt(value.size), -1).T if is_matrix(type) else value
