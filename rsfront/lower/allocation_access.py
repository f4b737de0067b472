"""Lowers reads and writes of an allocation's cells.

The stride is the size of the accessor's type and bounds are checked in bytes, so an accessor whose type
differs from the allocation's is memory-safe. With one coordinate, the whole allocation is a single row.
"""

from collections.abc import Sequence

from rsfront.ir.builder import Builder
from rsfront.ir.nodes import I32, I64, TRUE, Fault, Value, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import Type, Vector
from rsfront.lower import scalarization
from rsfront.lower.scalarization import Address, RValue


def _get_limits(b: Builder, handle: Value, rank: int, stride: Value, access_size: Value) -> list[Value]:
    """Returns each coordinate's exclusive upper bound, for `access_size` bytes every `stride` bytes."""
    pitch = b.get_field(handle, "pitch")
    # Only an allocation has a pitch.
    row = pitch if rank > 1 else b.select(b.eq(pitch, i64(0)), pitch, b.get_field(handle, "size"))
    usable_size = b.smax(b.add(row, b.sub(stride, access_size)), i64(0))
    columns = b.cast_int(b.umin(b.udiv(usable_size, stride), i64(I32.max_value)), I32)
    return [columns, *(b.smax(b.get_field(handle, axis), i32(1)) for axis in "yz"[: rank - 1])]


def _compute_address(b: Builder, handle: Value, coordinates: Sequence[Value], stride: Value) -> Address:
    x, *others = (b.cast_int(coordinate, I64) for coordinate in coordinates)
    row = others[0] if others else i64(0)
    if len(others) == 2:
        height = b.smax(b.get_field(handle, "y"), i32(1))
        row = b.add(b.mul(others[1], b.cast_int(height, I64)), row)
    return Address(handle, b.add(b.mul(b.get_field(handle, "pitch"), row), b.mul(x, stride)))


def locate_cell(
    b: Builder, handle: Value, coordinates: Sequence[Value], stride: Value, access_size: Value, clamp: bool
) -> Address:
    """Returns a cell's address, after checking `coordinates` or, with `clamp`, clamping them."""
    indices = []
    limits = _get_limits(b, handle, len(coordinates), stride, access_size)
    for axis, index, limit in zip("xyz", coordinates, limits):
        if clamp:
            # Signed, so that an unsigned `x - 1` that wraps at the left edge clamps to 0.
            index = b.smax(b.smin(index, b.sub(limit, i32(1))), i32(0))
        in_range = b.ult(i32(0) if clamp else index, limit)
        b.emit_check(in_range, Fault(axis), index, limit, handle)
        indices.append(index)
    return _compute_address(b, handle, indices, stride)


def _get_stride_and_size(b: Builder, handle: Value, type: Type, spans_cells: bool) -> tuple[Value, Value]:
    """Vector loads and stores (`spans_cells`) start at one cell and extend over the following cells."""
    if not spans_cells:
        return i64(type.size), i64(type.size)
    assert isinstance(type, Vector)
    return get_cell_size(b, handle, type.element.size), i64(type.element.size * type.width)


def get_cell_size(b: Builder, handle: Value, expected_size: int = 0) -> Value:
    size = b.get_field(handle, "cell")
    return b.cast_int(b.emit_arith(Opcode.EXPECT, size, i32(expected_size)) if expected_size else size, I64)


def load_cell(
    b: Builder, handle: Value, coordinates: RValue, type: Type, spans_cells: bool, clamp: bool
) -> RValue:
    addr = locate_cell(b, handle, coordinates, *_get_stride_and_size(b, handle, type, spans_cells), clamp)
    return scalarization.load_value(b, addr, type, checked=False, padded=not spans_cells)


def store_cell(
    b: Builder, handle: Value, coordinates: RValue, type: Type, value: RValue, spans_cells: bool, clamp: bool
) -> None:
    stride, access_size = _get_stride_and_size(b, handle, type, spans_cells)

    def emit_store() -> None:
        addr = locate_cell(b, handle, coordinates, stride, access_size, False)
        scalarization.store_value(b, addr, type, value, checked=False, padded=not spans_cells)

    b.if_(is_store_enabled(b, handle, coordinates, stride, access_size) if clamp else TRUE, emit_store)


def is_store_enabled(
    b: Builder, handle: Value, coordinates: RValue, stride: Value, access_size: Value
) -> Value:
    """Whether a store executes under bounds="clamp". A store to a null handle does, so that it faults."""
    in_range = TRUE
    for index, limit in zip(coordinates, _get_limits(b, handle, len(coordinates), stride, access_size)):
        in_range = b.and_(in_range, b.ult(index, limit))
    return b.or_(in_range, b.eq(handle, i32(0)))
