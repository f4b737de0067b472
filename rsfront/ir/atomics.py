"""Helpers for atomic privatization: accumulate updates in a private copy, and merge it afterwards."""

from collections.abc import Sequence

from rsfront.ir.builder import Builder, Values
from rsfront.ir.nodes import I32, I64, Access, Value, constant
from rsfront.ir.opcodes import Opcode


def get_identity(access: Access) -> Value:
    """The operand that leaves every value unchanged. `CAS` has none."""
    identities = {
        **dict.fromkeys((Opcode.ADD, Opcode.OR, Opcode.XOR, Opcode.UMAX), 0),
        **dict.fromkeys((Opcode.AND, Opcode.UMIN), -1),
        Opcode.SMIN: access.type.max_value,
        Opcode.SMAX: access.type.min_value,
        Opcode.FADD: -0.0,  # adding +0.0 would change -0.0
    }
    assert access.atomic
    return constant(access.type, identities[access.atomic])


def make_plain_access(access: Access) -> Access:
    """An aligned read or write of the value that the atomic `access` updates."""
    return Access(access.type, access.size, align=access.size)


def emit_update(b: Builder, operands: Sequence[Value], access: Access) -> Values:
    return b.emit_op(Opcode.UPDATE, operands, [access.type], access)


def merge_total(b: Builder, location: Sequence[Value], total: Value, access: Access) -> None:
    """Updates `location`, a base, size and offset, unless `total` is bitwise the identity."""
    compared = [total, get_identity(access)]
    if access.type.is_float:
        compared = [b.bitcast(I32 if access.size == 4 else I64, value) for value in compared]
    b.if_(b.ne(*compared), lambda: emit_update(b, [*location, total], access)[:0])
