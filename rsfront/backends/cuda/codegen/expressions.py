"""Formats types, constants and pure operations as CUDA C++."""

import math
import re
import struct
from collections.abc import Sequence

from rsfront.abi import layouts
from rsfront.ir.fold import match_constant_rhs
from rsfront.ir.nodes import BOOL, F32, F64, I32, I64, Op, Value
from rsfront.ir.opcodes import Opcode

TYPES = {BOOL: "bool", I32: "u32", I64: "u64", F32: "float", F64: "double"}

# {0}, {1} and {2} are the operands, {to} is the result type, and {signed} is its signed counterpart.
_FORMATS = {
    **dict.fromkeys((Opcode.ADD, Opcode.FADD), "{0} + {1}"),
    **dict.fromkeys((Opcode.SUB, Opcode.FSUB), "{0} - {1}"),
    **dict.fromkeys((Opcode.MUL, Opcode.FMUL), "{0} * {1}"),
    **dict.fromkeys((Opcode.EQ, Opcode.FEQ), "{0} == {1}"),
    **dict.fromkeys((Opcode.NE, Opcode.FNE), "{0} != {1}"),
    **dict.fromkeys((Opcode.ULT, Opcode.FLT), "{0} < {1}"),
    **dict.fromkeys((Opcode.ULE, Opcode.FLE), "{0} <= {1}"),
    **dict.fromkeys((Opcode.ZEXT, Opcode.TRUNC, Opcode.UITOFP, Opcode.FPEXT, Opcode.FPTRUNC), "{to}({0})"),
    **{opcode: f"rs::{opcode}({{0}}, {{1}})" for opcode in Opcode if opcode.is_division},
    **{opcode: f"rs::{opcode}({{0}}, {{1}})" for opcode in (Opcode.SMIN, Opcode.SMAX)},
    **{Opcode[f"F{name.upper()}"]: name + "{f}({0})" for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    Opcode.EXPECT: "{0}",
    Opcode.FDIV: "{0} / {1}",
    Opcode.FNEG: "-({0})",
    Opcode.AND: "{0} & {1}",
    Opcode.OR: "{0} | {1}",
    Opcode.XOR: "{0} ^ {1}",
    Opcode.SHL: "{0} << {1}",
    Opcode.LSHR: "{0} >> {1}",
    Opcode.ASHR: "rs::as_signed({0}) >> {1}",
    Opcode.SLT: "rs::as_signed({0}) < rs::as_signed({1})",
    Opcode.SLE: "rs::as_signed({0}) <= rs::as_signed({1})",
    Opcode.UMIN: "min({0}, {1})",
    Opcode.UMAX: "max({0}, {1})",
    Opcode.CLZ: "__clz({0})",
    Opcode.SELECT: "{0} ? {1} : {2}",
    Opcode.FABS: "fabs{f}({0})",
    Opcode.FMIN: "fmin{f}({0}, {1})",
    Opcode.FMAX: "fmax{f}({0}, {1})",
    Opcode.FCOPYSIGN: "copysign{f}({0}, {1})",
    Opcode.FMA: "fma{f}({0}, {1}, {2})",
    Opcode.SEXT: "rs::as_signed({0})",
    Opcode.SITOFP: "{to}(rs::as_signed({0}))",
    Opcode.FPTOSI: "rs::saturate<{signed}>({0})",
    Opcode.FPTOUI: "rs::saturate<{to}>({0})",
    Opcode.FPTOSI_FITTING: "{signed}({0})",
    Opcode.BITCAST: "rs::bitcast<{to}>({0})",
    Opcode.TO_HALF: "rs::to_half({0})",
    Opcode.FROM_HALF: "rs::from_half({0})",
    Opcode.OBJECT_OF: f"({{0}} + (1ull << {layouts.OFFSET_BITS - 1})) >> {layouts.OFFSET_BITS}",
    Opcode.OFFSET_OF: f"rs::as_signed({{0}} << {64 - layouts.OFFSET_BITS}) >> {64 - layouts.OFFSET_BITS}",
}


def to_identifier(name: str) -> str:
    """`name` as a C++ identifier. The caller adds a prefix or a number to make it unique."""
    return re.sub("[^A-Za-z0-9]+", "_", name).strip("_") or "unnamed"


def format_literal(value: Value) -> str:
    number, type = value.const, value.type
    if type is BOOL:
        return "true" if number else "false"
    if not type.is_float:
        return f"{number}u" if type is I32 else f"{number}ull"
    if not math.isfinite(number):
        bits = struct.pack(">f" if type is F32 else ">d", number).hex()
        return f"rs::bitcast<{TYPES[type]}>(0x{bits}{'u' if type is F32 else 'ull'})"
    if type is F64:
        return repr(number)
    text = f"{number:.9g}"
    return f"{text}f" if "." in text or "e" in text else f"{text}.0f"


def match_byte(value: Value) -> tuple[Value, int] | None:
    """The word and the byte index, if `value` extracts one byte of a word."""
    masked = match_constant_rhs(value, Opcode.AND)
    word = masked[0] if masked and masked[1].const == 255 else value
    shifted = match_constant_rhs(word, Opcode.LSHR)
    if value.type is I32 and shifted and shifted[1].const in ((8, 16, 24) if word is not value else (24,)):
        return shifted[0], shifted[1].const // 8
    return (word, 0) if value.type is I32 and word is not value else None


def format_expression(op: Op, args: Sequence[str]) -> str:
    type = op.results[0].type
    if op.opcode is Opcode.INSTRUCTION:
        return f"rs::{to_identifier(op.symbol)}({', '.join(args)})"
    if op.opcode.is_shift and op.args[1].const is None:
        args = args[0], f"({args[1]} & {type.bits - 1})"
    return _FORMATS[op.opcode].format(*args, to=TYPES[type], signed=type.value, f="f" * (type is F32))
