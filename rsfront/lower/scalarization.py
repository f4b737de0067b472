"""The representation of a C value as scalar IR components, and its loads and stores.

A scalar has one component and a vector one per lane. A pointer is an object number and an offset; a handle
is an object number. A struct, union or array stays in memory and is represented by its address.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rsfront.ir.builder import Builder
from rsfront.ir.nodes import F32, F64, I32, I64, Access, Slot, Ty, Value, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language import types
from rsfront.language.types import Array, Pointer, Record, Scalar, Type, VariableArray, Vector

RValue = Sequence[Value]

_MAX_UNROLLED_COPY_BYTES = 256


class Address(NamedTuple):
    object: Value
    offset: Value

    def add_offset(self, b: Builder, delta: int | Value) -> "Address":
        return Address(self.object, b.add(self.offset, i64(delta) if isinstance(delta, int) else delta))


def new_local(name: str, size: int) -> Address:
    return Address(Slot(name, size), i64(0))


def new_zeroed_local(b: Builder, name: str, size: int) -> Address:
    addr = new_local(name, size)
    b.emit_op(Opcode.CLEAR, [addr.object])
    return addr


def is_aggregate(type: Type) -> bool:
    return isinstance(type, Array | VariableArray | Record) and not types.is_handle(type)


def get_lanes(type: Type) -> tuple[Scalar, int]:
    if isinstance(type, Vector):
        return type.element, type.width
    assert isinstance(type, Scalar), type
    return type, 1


def to_ir_type(scalar: Scalar) -> Ty:
    if scalar.kind == "f":
        return F64 if scalar.bits == 64 else F32
    return I64 if scalar.bits == 64 else I32


def to_ir_types(type: Type) -> list[Ty]:
    if isinstance(type, Scalar | Vector):
        scalar, width = get_lanes(type)
        return [to_ir_type(scalar)] * width
    if type is types.VOID:
        return []
    return [I32] if types.is_handle(type) else [I32, I64]


def wrap_integer(b: Builder, value: Value, bits: int, signed: bool) -> Value:
    """Truncates an integer to `bits`, then sign- or zero-extends it to its IR type."""
    unused_bits = value.type.bits - bits
    make_constant = i64 if value.type is I64 else i32
    if signed:
        return b.emit_arith(Opcode.ASHR, b.shl(value, make_constant(unused_bits)), make_constant(unused_bits))
    return b.and_(value, make_constant((1 << bits) - 1))


def to_word(b: Builder, components: RValue) -> Value:
    """Packs a pointer or handle into its 64-bit memory representation."""
    return b.emit_pure(Opcode.PACK, I64, (components[0], components[1] if len(components) > 1 else i64(0)))


def from_word(b: Builder, word: Value) -> Address:
    return Address(b.emit_cast(Opcode.OBJECT_OF, I32, word), b.emit_cast(Opcode.OFFSET_OF, I64, word))


def _make_access(type: Type, checked: bool, padded: bool) -> Access:
    if not isinstance(type, Scalar | Vector):
        return Access(I64, 8, checked=checked)
    scalar, width = get_lanes(type)
    lane_type = I32 if scalar is types.HALF else to_ir_type(scalar)
    return Access(lane_type, scalar.size, 4 if width == 3 and padded else width, checked)


def load_value(b: Builder, addr: Address, type: Type, checked: bool = True, padded: bool = True) -> RValue:
    """`padded` says that a 3-vector has its fourth lane in memory."""
    if is_aggregate(type):
        return addr
    values = b.load(*addr, _make_access(type, checked, padded))
    if not isinstance(type, Scalar | Vector):
        return from_word(b, values[0])[: len(to_ir_types(type))]
    scalar, width = get_lanes(type)
    if scalar is types.HALF:
        return [b.emit_cast(Opcode.FROM_HALF, F32, value) for value in values[:width]]
    if scalar is types.BOOL:
        return [b.umin(values[0], i32(1))]
    if scalar.kind == "i" and scalar.bits < 32:
        return [wrap_integer(b, value, scalar.bits, True) for value in values[:width]]
    return values[:width]


def store_value(
    b: Builder, addr: Address, type: Type, components: RValue, checked: bool = True, padded: bool = True
) -> None:
    if is_aggregate(type):
        copy_aggregate(b, addr, Address(*components), type, checked)
        return
    access = _make_access(type, checked, padded)
    if not isinstance(type, Scalar | Vector):
        values = [to_word(b, components)]
    elif get_lanes(type)[0] is types.HALF:
        values = [b.emit_cast(Opcode.TO_HALF, I32, component) for component in components]
    else:
        values = list(components)
    if len(values) < access.count:
        values.append(b.bitcast(access.type, i64(0) if access.type.bits == 64 else i32(0)))
    b.store(*addr, values, access)


def _find_64_bit_offsets(type: Type, offset: int = 0) -> Iterator[int]:
    """Yields the offsets of 8-byte members. Copying them as single words preserves pointer provenance."""
    if isinstance(type, Array):
        for index in range(type.length or 0):
            yield from _find_64_bit_offsets(type.element, offset + index * type.element.size)
    elif isinstance(type, Record):
        for field in type.fields:
            if not field.bits:
                yield from _find_64_bit_offsets(field.type, offset + field.offset)
    elif isinstance(type, Pointer) or (isinstance(type, Scalar | Vector) and get_lanes(type)[0].size == 8):
        yield from range(offset, offset + type.size, 8)


def emit_copy_loop(b: Builder, target: Address, source: Address, size: Value, word: Access) -> None:
    def copy_word(offset: Value) -> None:
        b.store(*target.add_offset(b, offset), b.load(*source.add_offset(b, offset), word), word)

    b.emit_for(i64(0), size, copy_word, i64(word.size))


def copy_aggregate(b: Builder, target: Address, source: Address, type: Type, checked: bool = True) -> None:
    unit = next(size for size in (4, 2, 1) if type.size % size == 0)
    if type.size > _MAX_UNROLLED_COPY_BYTES:
        emit_copy_loop(b, target, source, i64(type.size), Access(I32, unit, checked=checked))
        return
    wide_offsets = set(_find_64_bit_offsets(type))
    chunks: list[tuple[int, Access]] = []
    offset = 0
    while offset < type.size:
        access = Access(I64, 8, 1, checked) if offset in wide_offsets else Access(I32, unit, 1, checked)
        if chunks and chunks[-1][1].size == access.size and chunks[-1][1].count < 16:
            chunks[-1] = chunks[-1][0], access._replace(count=chunks[-1][1].count + 1)
        else:
            chunks.append((offset, access))
        offset += access.size
    loaded = [b.load(*source.add_offset(b, start), access) for start, access in chunks]
    for (start, access), values in zip(chunks, loaded):
        b.store(*target.add_offset(b, start), values, access)
