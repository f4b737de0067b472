"""Affine decomposition of integers: terms, scale factors, constant offset and alignment."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from rsfront.ir.fold import match_constant_rhs, split_constant
from rsfront.ir.nodes import I32, Op, Value
from rsfront.ir.opcodes import Opcode

_MAX_ALIGNMENT_DEPTH = 12
_MAX_SUM_DEPTH = 24
_ALIGNMENT_PRESERVING = (Opcode.ADD, Opcode.SUB, Opcode.TRUNC, Opcode.SMIN, Opcode.SMAX, Opcode.SELECT)


class AffineSum(NamedTuple):
    terms: dict[Value, int]  # the coefficient of each term
    constant: int


def as_affine_sum(offset: Value, look_through: Callable[[Op], Value | None] = lambda _: None) -> AffineSum:
    """Decomposes `offset`. `look_through` may return a value to substitute for an operation's result."""
    terms: Counter[Value] = Counter()

    def add_term(value: Value, factor: int, depth: int) -> int:
        op = value.op if depth < _MAX_SUM_DEPTH else None
        if value.const is not None:
            return int(value.const * factor)
        if op and op.opcode in (Opcode.ADD, Opcode.SUB):
            sign = 1 if op.opcode is Opcode.ADD else -1
            return add_term(op.args[0], factor, depth + 1) + add_term(op.args[1], sign * factor, depth + 1)
        if op and op.opcode in (Opcode.MUL, Opcode.SHL) and (multiplier := op.args[1].const) is not None:
            return add_term(
                op.args[0],
                factor * multiplier if op.opcode is Opcode.MUL else factor << multiplier,
                depth + 1,
            )
        if op and (inner := look_through(op)):
            return add_term(inner, factor, depth + 1)
        terms[value] += factor
        return 0

    constant = add_term(offset, 1, 0)
    return AffineSum({term: factor for term, factor in terms.items() if factor}, constant)


def split_scale(value: Value) -> tuple[Value, int]:
    """Splits `value` into a term and a constant factor."""
    operands = match_constant_rhs(value, Opcode.MUL)
    return (operands[0], operands[1].const) if operands else (value, 1)


def as_subscript(offset: Value) -> tuple[Value, int, int] | None:
    """Matches a 64-bit offset as `index * scale + displacement`, with a 32-bit index."""
    variable, displacement = split_constant(offset)
    if variable is None:
        return None
    index, scale = split_scale(variable)
    narrow = index.match_op(Opcode.SEXT) or index.match_op(Opcode.ZEXT)
    return (narrow[0], scale, displacement) if narrow and narrow[0].type is I32 and scale > 0 else None


def get_alignment(value: Value, depth: int = 0) -> int:
    """Returns a power of two, at most 16, that is known to divide `value`."""
    if value.const is not None:
        return min(value.const & -value.const or 16, 16)
    op = value.op
    if op is None or depth > _MAX_ALIGNMENT_DEPTH:
        return 1
    if op.opcode is Opcode.SHL and op.args[1].const is not None:
        return min(get_alignment(op.args[0], depth + 1) << op.args[1].const, 16)
    if op.opcode in (Opcode.MUL, Opcode.AND):
        a, b = (get_alignment(arg, depth + 1) for arg in op.args)
        return min(a * b, 16) if op.opcode is Opcode.MUL else max(a, b)
    if op.opcode.is_extension or op.opcode in _ALIGNMENT_PRESERVING:
        return min(get_alignment(arg, depth + 1) for arg in op.args[op.opcode is Opcode.SELECT :])
    return 1
