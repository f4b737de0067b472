"""Lvalues: the kinds of storage that an expression can designate, with their loads and stores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rsfront.ir.builder import Builder, Var
from rsfront.ir.nodes import I32, I64, Access, Value, constant, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import Scalar, Type, Vector
from rsfront.lower import scalarization
from rsfront.lower.scalarization import Address, RValue


class LValue(ABC):
    @abstractmethod
    def emit_load(self, b: Builder) -> RValue: ...

    @abstractmethod
    def emit_store(self, b: Builder, value: RValue) -> None: ...

    def store_lanes(self, b: Builder, lanes: dict[int, Value]) -> None:
        self.emit_store(b, [lanes.get(lane, old) for lane, old in enumerate(self.emit_load(b))])


@dataclass
class ConstLValue(LValue):
    """A temporary, or a variable that is never assigned."""

    value: RValue

    def emit_load(self, b: Builder) -> RValue:
        return self.value

    def emit_store(self, b: Builder, value: RValue) -> None:
        raise AssertionError("usage analysis missed an assignment")


@dataclass
class VarLValue(LValue):
    vars: Sequence[Var]

    def emit_load(self, b: Builder) -> RValue:
        return [b.read_var(var) for var in self.vars]

    def emit_store(self, b: Builder, value: RValue) -> None:
        for var, part in zip(self.vars, value, strict=True):
            b.write_var(var, part)

    def store_lanes(self, b: Builder, lanes: dict[int, Value]) -> None:
        for lane, var in enumerate(self.vars):
            if lane in lanes:
                b.write_var(var, lanes[lane])


@dataclass
class MemoryLValue(LValue):
    address: Address
    type: Type

    def emit_load(self, b: Builder) -> RValue:
        return scalarization.load_value(b, self.address, self.type)

    def emit_store(self, b: Builder, value: RValue) -> None:
        scalarization.store_value(b, self.address, self.type, value)

    def store_lanes(self, b: Builder, lanes: dict[int, Value]) -> None:
        # Store each lane separately, because another work item may be writing the other lanes.
        assert isinstance(self.type, Vector)
        element = self.type.element
        for lane, value in lanes.items():
            scalarization.store_value(b, self.address.add_offset(b, lane * element.size), element, [value])


@dataclass
class BoundPointerLValue(MemoryLValue):
    """A pointer that only the host binds, so its offset is always 0."""

    def emit_load(self, b: Builder) -> RValue:
        return super().emit_load(b)[0], i64(0)


@dataclass
class SwizzleLValue(LValue):
    vector: LValue
    lanes: tuple[int, ...]

    def emit_load(self, b: Builder) -> RValue:
        values = self.vector.emit_load(b)
        return [values[lane] if lane < len(values) else constant(values[0].type, 0) for lane in self.lanes]

    def emit_store(self, b: Builder, value: RValue) -> None:
        self.store_lanes(b, dict(enumerate(value)))

    def store_lanes(self, b: Builder, lanes: dict[int, Value]) -> None:
        valid_lanes = range(len(self.lanes))
        self.vector.store_lanes(b, {self.lanes[lane]: lanes[lane] for lane in lanes if lane in valid_lanes})


@dataclass
class IndexedLaneLValue(LValue):
    """`vector[index]`, with the index in range."""

    vector: LValue
    index: Value

    def _is_lane(self, b: Builder, lane: int) -> Value:
        return b.eq(self.index, i64(lane))

    def emit_load(self, b: Builder) -> RValue:
        result, *others = self.vector.emit_load(b)
        for lane, value in enumerate(others, 1):
            result = b.select(self._is_lane(b, lane), value, result)
        return [result]

    def emit_store(self, b: Builder, value: RValue) -> None:
        lanes = enumerate(self.vector.emit_load(b))
        self.vector.emit_store(b, [b.select(self._is_lane(b, lane), value[0], old) for lane, old in lanes])


@dataclass
class BitFieldLValue(LValue):
    address: Address
    type: Scalar
    first_bit: int
    width: int

    def _get_byte_slices(self) -> list[tuple[int, int, int]]:
        """Returns, for each byte, its offset, the field's mask in it and its shift in the field's value."""
        mask = (1 << self.width) - 1 << self.first_bit
        count = (self.first_bit + self.width + 7) // 8
        return [(byte, mask >> 8 * byte & 255, 8 * byte - self.first_bit) for byte in range(count)]

    def emit_load(self, b: Builder) -> RValue:
        value = i64(0)
        for byte, _, shift in self._get_byte_slices():
            bits = b.cast_int(b.load(*self.address.add_offset(b, byte), Access(I32, 1))[0], I64)
            value = b.or_(
                value, b.emit_arith(Opcode.SHL if shift >= 0 else Opcode.LSHR, bits, i64(abs(shift)))
            )
        return [self.truncate_value(b, b.cast_int(value, scalarization.to_ir_type(self.type)))]

    def emit_store(self, b: Builder, value: RValue) -> None:
        wide = b.cast_int(value[0], I64)
        for byte, mask, shift in self._get_byte_slices():
            addr = self.address.add_offset(b, byte)
            bits = b.cast_int(
                b.emit_arith(Opcode.LSHR if shift >= 0 else Opcode.SHL, wide, i64(abs(shift))), I32
            )
            other_bits = b.and_(b.load(*addr, Access(I32, 1))[0], i32(~mask))
            b.store(*addr, [b.or_(other_bits, b.and_(bits, i32(mask)))], Access(I32, 1))

    def truncate_value(self, b: Builder, value: Value) -> Value:
        return scalarization.wrap_integer(b, value, self.width, self.type.kind == "i")


def make_member(addr: Address, type: Type, bits: tuple[int, int] | None) -> LValue:
    if bits is None:
        return MemoryLValue(addr, type)
    assert isinstance(type, Scalar)
    return BitFieldLValue(addr, type, *bits)
