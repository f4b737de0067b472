"""Peephole rules, which the builder applies to each new operation.

Every rule preserves the exact result. The canonical form has constants on the right of an operator and
outermost in a sum, so that later passes can match an address as `index * scale + constant`.
"""

import math
from collections.abc import Callable
from typing import Protocol

from rsfront.ir.nodes import BOOL, F32, FALSE, I32, TRUE, Slot, Ty, Value, constant, round_to_f32
from rsfront.ir.opcodes import Opcode


class FoldBuilder(Protocol):
    """The part of `builder.Builder` that the rules call."""

    def emit_arith(self, opcode: Opcode, *args: Value) -> Value: ...
    def emit_cast(self, opcode: Opcode, type: Ty, value: Value) -> Value: ...
    def select(self, condition: Value, then: Value, otherwise: Value) -> Value: ...
    def not_(self, condition: Value) -> Value: ...


FoldRule = Callable[..., Value | None]
FOLD_RULES: dict[Opcode, FoldRule] = {}


def _register_rule(*opcodes: Opcode) -> Callable[[FoldRule], FoldRule]:
    def register_function(function: FoldRule) -> FoldRule:
        FOLD_RULES.update(dict.fromkeys(opcodes, function))
        return function

    return register_function


def match_constant_rhs(value: Value, opcode: Opcode) -> tuple[Value, Value] | None:
    """The operands of `value`, if it is `opcode(x, constant)`."""
    args = value.match_op(opcode)
    return (args[0], args[1]) if args and args[1].const is not None else None


def split_constant(value: Value) -> tuple[Value | None, int]:
    """Splits `value` into a variable term, or None, and a constant addend."""
    if value.const is not None:
        return None, value.const
    if operands := match_constant_rhs(value, Opcode.ADD):
        return operands[0], operands[1].const
    return value, 0


def match_counter_step(param: Value, next_value: Value) -> Value | None:
    """Returns the value that each iteration adds to or subtracts from the loop parameter `param`."""
    terms = next_value.match_op(Opcode.ADD) or next_value.match_op(Opcode.SUB)
    return terms[1] if terms and terms[0] is param else None


def assume_condition(condition: Value, truth: bool, value: Value) -> Value:
    """Simplifies `value` under the assumption that `condition` equals `truth`."""
    if value is condition and value.const is None:
        return TRUE if truth else FALSE
    select = value.match_op(Opcode.SELECT)
    return select[1 if truth else 2] if select and select[0] is condition else value


@_register_rule(Opcode.ADD)
def _fold_add(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if y.const == 0:
        return x
    if inner := match_constant_rhs(x, Opcode.ADD):
        if y.const is not None:
            return b.emit_arith(Opcode.ADD, inner[0], b.emit_arith(Opcode.ADD, inner[1], y))
        return b.emit_arith(Opcode.ADD, b.emit_arith(Opcode.ADD, inner[0], y), inner[1])
    if inner := match_constant_rhs(y, Opcode.ADD):
        return b.emit_arith(Opcode.ADD, b.emit_arith(Opcode.ADD, x, inner[0]), inner[1])
    return None


@_register_rule(Opcode.SUB)
def _fold_sub(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if x is y:
        return constant(type, 0)
    if y.const is not None:
        return b.emit_arith(Opcode.ADD, x, constant(type, -y.const))
    if inner := match_constant_rhs(x, Opcode.ADD):
        return b.emit_arith(Opcode.ADD, b.emit_arith(Opcode.SUB, inner[0], y), inner[1])
    return None


@_register_rule(Opcode.MUL)
def _fold_mul(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if y.const is None:
        return None
    if y.const in (0, 1):
        return x if y.const else y
    if inner := match_constant_rhs(x, Opcode.MUL):
        return b.emit_arith(Opcode.MUL, inner[0], b.emit_arith(Opcode.MUL, inner[1], y))
    if inner := match_constant_rhs(x, Opcode.ADD):
        return b.emit_arith(
            Opcode.ADD, b.emit_arith(Opcode.MUL, inner[0], y), b.emit_arith(Opcode.MUL, inner[1], y)
        )
    return None


@_register_rule(Opcode.SDIV, Opcode.UDIV, Opcode.UREM)
def _fold_division(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if y.const == 1 and opcode is not Opcode.UREM:
        return x
    if opcode is Opcode.SDIV or y.const is None or y.const <= 0 or y.const.bit_count() != 1:
        return None
    if opcode is Opcode.UREM:
        return b.emit_arith(Opcode.AND, x, constant(type, y.const - 1))
    return b.emit_arith(Opcode.LSHR, x, constant(type, y.const.bit_length() - 1))


@_register_rule(Opcode.SHL, Opcode.LSHR, Opcode.ASHR)
def _fold_shift(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if y.const is not None and not 0 <= y.const < type.bits:
        return b.emit_arith(opcode, x, constant(type, y.const % type.bits))
    return x if y.const == 0 else None


@_register_rule(Opcode.AND, Opcode.OR)
def _fold_and_or(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    identity, absorbing = constant(type, -1), constant(type, 0)
    if opcode is Opcode.OR:
        identity, absorbing = absorbing, identity
    if x is y or y is identity:
        return x
    if y is absorbing:
        return y
    if y.const is not None and (inner := match_constant_rhs(x, opcode)):
        return b.emit_arith(opcode, inner[0], b.emit_arith(opcode, inner[1], y))
    return None


@_register_rule(Opcode.XOR)
def _fold_xor(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if y.const == 0:
        return x
    if y.const is not None and (inner := match_constant_rhs(x, Opcode.XOR)):
        return b.emit_arith(Opcode.XOR, inner[0], b.emit_arith(Opcode.XOR, inner[1], y))
    if y is TRUE and x.op and x.op.opcode.is_integer_comparison:
        return b.emit_arith(x.op.opcode.inverse, *reversed(x.op.args))
    return None


@_register_rule(Opcode.SMIN, Opcode.SMAX, Opcode.UMIN, Opcode.UMAX)
def _fold_min_max(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    return x if x is y else None


@_register_rule(*(opcode for opcode in Opcode if opcode.is_integer_comparison))
def _fold_comparison(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if x is y:
        return TRUE if opcode in (Opcode.EQ, Opcode.SLE, Opcode.ULE) else FALSE
    if opcode.is_equality and y.const == 0:
        if isinstance(x, Slot):
            return TRUE if opcode is Opcode.NE else FALSE
        if (inner := x.match_op(Opcode.ZEXT)) and inner[0].type is BOOL:
            return inner[0] if opcode is Opcode.NE else b.not_(inner[0])
    if opcode is Opcode.ULT and y.const == 0:
        return FALSE
    return TRUE if opcode is Opcode.ULE and x.const == 0 else None


@_register_rule(Opcode.SELECT)
def _fold_select(
    b: FoldBuilder, opcode: Opcode, type: Ty, condition: Value, x: Value, y: Value
) -> Value | None:
    if condition.const is not None:
        return x if condition.const else y
    if x is y:
        return x
    if type is BOOL and x.const is not None:
        return (
            b.emit_arith(Opcode.OR, condition, y)
            if x.const
            else b.emit_arith(Opcode.AND, b.not_(condition), y)
        )
    if type is BOOL and y.const is not None:
        return (
            b.emit_arith(Opcode.OR, b.not_(condition), x)
            if y.const
            else b.emit_arith(Opcode.AND, condition, x)
        )
    if inner := match_constant_rhs(condition, Opcode.XOR):
        return b.select(inner[0], y, x)
    if (select := x.match_op(Opcode.SELECT)) and select[0] is condition:
        return b.select(condition, select[1], y)
    if (select := y.match_op(Opcode.SELECT)) and select[0] is condition:
        return b.select(condition, x, select[2])
    comparison = condition.op
    if comparison and comparison.opcode.is_integer_ordering and comparison.args in ((x, y), (y, x)):
        min_max = Opcode.SMIN if comparison.args[0] is x else Opcode.SMAX
        return b.emit_arith(min_max.unsigned if comparison.opcode.is_unsigned else min_max, x, y)
    return None


@_register_rule(Opcode.TRUNC)
def _fold_trunc(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value) -> Value | None:
    if x.op is None:
        return None
    if x.op.opcode.is_extension and x.op.args[0].type is I32:
        return x.op.args[0]
    if x.op.opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL):
        return b.emit_arith(x.op.opcode, *(b.emit_cast(Opcode.TRUNC, I32, arg) for arg in x.op.args))
    return None


@_register_rule(Opcode.BITCAST)
def _fold_bitcast(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value) -> Value | None:
    if x.type is type:
        return x
    inner = x.match_op(Opcode.BITCAST)
    return inner[0] if inner else None


@_register_rule(Opcode.FMUL, Opcode.FDIV)
def _fold_fmul_fdiv(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    if y.const == 1:
        return x
    is_power_of_two = y.const and abs(math.frexp(y.const)[0]) == 0.5
    if opcode is Opcode.FDIV and is_power_of_two and 1e-30 < abs(y.const) < 1e30:
        return b.emit_arith(Opcode.FMUL, x, constant(type, 1 / y.const))
    return None


def _as_f32(value: Value) -> Value | None:
    if value.const is not None:
        return constant(F32, value.const) if round_to_f32(value.const) == value.const else None
    inner = value.match_op(Opcode.FPEXT)
    return inner[0] if inner else None


def _narrow_to_f32(b: FoldBuilder, opcode: Opcode, args: tuple[Value, ...]) -> Value | None:
    narrow = [value for value in map(_as_f32, args) if value]
    return b.emit_arith(opcode, *narrow) if len(narrow) == len(args) else None


@_register_rule(Opcode.FPTRUNC)
def _fold_fptrunc(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value) -> Value | None:
    # f64 has more than twice the precision of f32, so double rounding is exact for these operations.
    if x.op and x.op.opcode in (Opcode.FADD, Opcode.FSUB, Opcode.FMUL, Opcode.FDIV):
        return _narrow_to_f32(b, x.op.opcode, x.op.args)
    return _as_f32(x)


@_register_rule(Opcode.FEQ, Opcode.FNE, Opcode.FLT, Opcode.FLE)
def _fold_float_comparison(b: FoldBuilder, opcode: Opcode, type: Ty, x: Value, y: Value) -> Value | None:
    return None if x.type is F32 else _narrow_to_f32(b, opcode, (x, y))


@_register_rule(Opcode.OBJECT_OF, Opcode.OFFSET_OF)
def _fold_unpack(b: FoldBuilder, opcode: Opcode, type: Ty, word: Value) -> Value | None:
    operands = word.match_op(Opcode.PACK)
    return operands[opcode is Opcode.OFFSET_OF] if operands else None


@_register_rule(Opcode.PACK)
def _fold_pack(b: FoldBuilder, opcode: Opcode, type: Ty, obj: Value, offset: Value) -> Value | None:
    word = obj.match_op(Opcode.OBJECT_OF)
    return word[0] if word and offset.match_op(Opcode.OFFSET_OF) == word else None
