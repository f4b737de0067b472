"""Constant evaluation, which defines the semantics of the arithmetic opcodes.

Integer types are signless; opcodes carry the signedness. Arithmetic wraps, `x / 0` is 0, `x % 0` is
`x`, and a shift count is taken modulo the width. `fptosi` and `fptoui` saturate and return 0 for NaN;
the result of `fptosi_fitting` is unspecified for an out-of-range operand.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from rsfront.abi import layouts
from rsfront.ir.nodes import F32, F64, I32, I64, Ty, Value, constant
from rsfront.ir.opcodes import Opcode


def _divide_integers(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divide_floats(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _define_rounding(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda a: math.copysign(rounding(a), a) if math.isfinite(a) else a


def _define_min_max(function: Callable[[float, float], float]) -> Callable[[float, float], float]:
    return lambda a, b: b if a != a else a if b != b else function(a, b)


def _saturate_to_int(a: float, min_value: int, max_value: int) -> int:
    return 0 if a != a else int(max(min_value, min(max_value, a)))


def _round_once(exact: Fraction | int, type: Ty) -> float:
    """Converts `exact` to a double, rounding to odd for f32 so that a second rounding is correct."""
    nearest = float(exact)
    if type is F64 or nearest == exact or struct.pack("<d", nearest)[0] & 1:
        return nearest
    return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)


def _evaluate_fma(type: Ty, a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return _round_once(exact, type) if exact else a * b + c


def _to_half(a: float) -> int:
    try:
        return int.from_bytes(struct.pack("<e", a), "little")
    except OverflowError:
        return 0x7C00 if a > 0 else 0xFC00


_FORMATS = {I32: "<i", I64: "<q", F32: "<f", F64: "<d"}
_OFFSET_LIMIT = 1 << layouts.OFFSET_BITS - 1

_SIGNED_EVALUATORS: dict[Opcode, Callable[..., Any]] = {
    Opcode.ADD: operator.add,
    Opcode.SUB: operator.sub,
    Opcode.MUL: operator.mul,
    Opcode.SDIV: _divide_integers,
    Opcode.SREM: lambda a, b: a - _divide_integers(a, b) * b,
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.XOR: operator.xor,
    Opcode.SMIN: min,
    Opcode.SMAX: max,
    Opcode.EQ: operator.eq,
    Opcode.NE: operator.ne,
    Opcode.SLT: operator.lt,
    Opcode.SLE: operator.le,
    Opcode.SELECT: lambda c, a, b: a if c else b,
    Opcode.EXPECT: lambda value, likely: value,
    Opcode.SEXT: int,
    Opcode.TRUNC: int,
    Opcode.FADD: operator.add,
    Opcode.FSUB: operator.sub,
    Opcode.FMUL: operator.mul,
    Opcode.FDIV: _divide_floats,
    Opcode.FNEG: operator.neg,
    Opcode.FABS: abs,
    Opcode.FSQRT: lambda a: math.sqrt(a) if a >= 0 else math.nan,
    Opcode.FFLOOR: _define_rounding(math.floor),
    Opcode.FCEIL: _define_rounding(math.ceil),
    Opcode.FTRUNC: _define_rounding(math.trunc),
    Opcode.FRINT: _define_rounding(round),
    Opcode.FMIN: _define_min_max(min),
    Opcode.FMAX: _define_min_max(max),
    Opcode.FCOPYSIGN: math.copysign,
    Opcode.FEQ: operator.eq,
    Opcode.FNE: operator.ne,
    Opcode.FLT: operator.lt,
    Opcode.FLE: operator.le,
    Opcode.FPEXT: float,
    Opcode.FPTRUNC: float,
    Opcode.TO_HALF: _to_half,
    Opcode.FROM_HALF: lambda a: struct.unpack("<e", (a & 0xFFFF).to_bytes(2, "little"))[0],
    # The offset saturates, so that it stays out of bounds and never carries into the object number.
    Opcode.PACK: lambda number, offset: (
        (number << layouts.OFFSET_BITS) + max(-_OFFSET_LIMIT, min(_OFFSET_LIMIT - 1, offset))
    ),
    Opcode.OBJECT_OF: lambda word: (word + _OFFSET_LIMIT) % (1 << 64) >> layouts.OFFSET_BITS,
    Opcode.OFFSET_OF: lambda word: (word + _OFFSET_LIMIT) % (2 * _OFFSET_LIMIT) - _OFFSET_LIMIT,
}
_UNSIGNED_EVALUATORS: dict[Opcode, Callable[..., Any]] = {
    Opcode.UDIV: _divide_integers,
    Opcode.UREM: _SIGNED_EVALUATORS[Opcode.SREM],
    Opcode.UMIN: min,
    Opcode.UMAX: max,
    Opcode.ULT: operator.lt,
    Opcode.ULE: operator.le,
    Opcode.ZEXT: int,
}
# These also take the result's type, and then the first operand's.
_TYPED_EVALUATORS: dict[Opcode, Callable[..., Any]] = {
    Opcode.SHL: lambda to, _, a, b: a << b % to.bits,
    Opcode.ASHR: lambda to, _, a, b: a >> b % to.bits,
    Opcode.LSHR: lambda to, _, a, b: a % (1 << to.bits) >> b % to.bits,
    Opcode.CLZ: lambda to, _, a: to.bits - (a % (1 << to.bits)).bit_length(),
    Opcode.FMA: lambda to, _, a, b, c: _evaluate_fma(to, a, b, c),
    Opcode.SITOFP: lambda to, _, a: _round_once(a, to),
    Opcode.UITOFP: lambda to, source, a: _round_once(a % (1 << source.bits), to),
    Opcode.FPTOSI: lambda to, _, a: _saturate_to_int(a, to.min_value, to.max_value),
    Opcode.FPTOSI_FITTING: lambda to, _, a: _saturate_to_int(a, to.min_value, to.max_value),
    Opcode.FPTOUI: lambda to, _, a: _saturate_to_int(a, 0, (1 << to.bits) - 1),
    Opcode.BITCAST: lambda to, source, a: struct.unpack(_FORMATS[to], struct.pack(_FORMATS[source], a))[0],
}


@functools.lru_cache(maxsize=4096)  # constants are interned, and range analysis repeats its operands
def evaluate_op(opcode: Opcode, type: Ty, args: tuple[Value, ...]) -> Value | None:
    """Returns the result for constant `args`, or None if it must be computed at run time."""
    numbers = [arg.const for arg in args]
    if opcode in _SIGNED_EVALUATORS:
        result = _SIGNED_EVALUATORS[opcode](*numbers)
    elif opcode in _UNSIGNED_EVALUATORS:
        result = _UNSIGNED_EVALUATORS[opcode](*(n % (1 << args[0].type.bits) for n in numbers))
    elif opcode in _TYPED_EVALUATORS:
        try:
            result = _TYPED_EVALUATORS[opcode](type, args[0].type, *numbers)
        except (OverflowError, ValueError):  # an fma with an infinite or NaN operand
            return None
    else:
        return None
    if result != result and opcode in (Opcode.BITCAST, Opcode.FROM_HALF, Opcode.FNEG, Opcode.FCOPYSIGN):
        return None  # a constant NaN has no sign or payload
    return constant(type, result if result == result else math.nan)
