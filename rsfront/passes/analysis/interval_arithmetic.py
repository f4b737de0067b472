"""Interval arithmetic: the transfer function of each arithmetic opcode.

An integer's range bounds its signed value. A float has a range only if it cannot be NaN, except that
fmin and fmax can bound an operand that has none.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product

from rsfront.ir.nodes import BOOL, Ty, constant
from rsfront.ir.opcodes import Opcode
from rsfront.ir.operations import evaluate_op

Range = tuple[float, float]
ANY_FLOAT: Range = (-math.inf, math.inf)  # includes NaN

# Operations whose extrema are at the operands' endpoints, provided that nothing wraps.
_CORNER_EVALUATORS: dict[Opcode, Callable[[int, int], int]] = {
    Opcode.ADD: lambda a, b: a + b,
    Opcode.SUB: lambda a, b: a - b,
    Opcode.MUL: lambda a, b: a * b,
    Opcode.SMIN: min,
    Opcode.SMAX: max,
}


def get_limits(type: Ty) -> Range:
    return ANY_FLOAT if type.is_float else (type.min_value, type.max_value)


def join_ranges(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def _get_hull(numbers: Sequence[float], type: Ty) -> Range:
    low, high = min(numbers), max(numbers)
    return (
        (low, high)
        if type.is_float or (type.min_value <= low and high <= type.max_value)
        else get_limits(type)
    )


def _evaluate_bounds(opcode: Opcode, type: Ty, source: Ty, args: Sequence[Range]) -> Range:
    operands = (tuple(constant(source, n) for n in corner) for corner in product(*args))
    corners = [evaluate_op(opcode, type, corner) for corner in operands]
    numbers = [corner.const if corner else math.nan for corner in corners]
    return _get_hull(numbers, type) if all(map(math.isfinite, numbers)) else get_limits(type)


def compute_range(opcode: Opcode, type: Ty, source: Ty, args: Sequence[Range]) -> Range:
    """Returns the range of the result, of `type`. `source` is the last operand's type."""
    if opcode is Opcode.EXPECT:
        return args[0]
    if opcode is Opcode.SELECT:
        return args[1] if args[0][0] else join_ranges(args[1], args[2]) if args[0][1] else args[2]
    if type is BOOL and source is not BOOL:
        return _compute_comparison_range(opcode, source, args[0], args[1])
    if type.is_float or source.is_float:
        return _compute_float_range(opcode, type, source, args)
    if len(args) == 2:
        return _compute_integer_range(opcode, type, *(tuple(map(int, arg)) for arg in args))
    (low, high), bits = args[0], source.bits
    match opcode:
        case Opcode.SEXT:
            return (-high, -low) if source is BOOL else (low, high)
        case Opcode.ZEXT:
            return (low, high) if low >= 0 else (0, (1 << bits) - 1)
        case Opcode.TRUNC:
            return _get_hull((low, high), type)
        case Opcode.CLZ:
            return 0, bits
    return get_limits(type)


def _compute_integer_range(opcode: Opcode, type: Ty, a: tuple[int, ...], b: tuple[int, ...]) -> Range:
    if opcode in _CORNER_EVALUATORS:
        return _get_hull([_CORNER_EVALUATORS[opcode](x, y) for x in a for y in b], type)
    is_non_negative = a[0] >= 0 and b[0] >= 0
    if opcode.is_shift and 0 <= b[0] <= b[1] < type.bits:
        if opcode is Opcode.LSHR and a[0] < 0:
            return (0, (1 << type.bits - b[0]) - 1) if b[0] else get_limits(type)
        return _get_hull([x << y if opcode is Opcode.SHL else x >> y for x in a for y in b], type)
    if type is BOOL and (opcode is not Opcode.XOR or (a[0] == a[1] and b[0] == b[1])):
        return _evaluate_bounds(opcode, type, type, (a[0:2], b[0:2]))  # type: ignore[arg-type]
    if opcode in (Opcode.AND, Opcode.UMIN) and (a[0] >= 0 or b[0] >= 0):
        low = min(a[0], b[0]) if opcode is Opcode.UMIN and is_non_negative else 0
        return low, min(high for low, high in (a, b) if low >= 0)
    if opcode in (Opcode.OR, Opcode.XOR) and is_non_negative:
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    if opcode is Opcode.UMAX and is_non_negative:
        return max(a[0], b[0]), max(a[1], b[1])
    if (opcode is Opcode.SDIV and b[0] > 0) or (opcode is Opcode.UDIV and is_non_negative and b[0] > 0):
        return _evaluate_bounds(Opcode.SDIV, type, type, (a[0:2], b[0:2]))  # type: ignore[arg-type]
    if (opcode is Opcode.SDIV and is_non_negative) or (opcode is Opcode.UDIV and a[0] >= 0):
        return 0, a[1]
    if opcode is Opcode.SREM:
        max_magnitude = b[1] - 1 if b[0] > 0 else type.max_value + 1
        return max(min(a[0], 0), -max_magnitude), min(max(a[1], 0), max_magnitude)
    if opcode is Opcode.UREM and (b[0] > 0 or a[0] >= 0):
        return 0, min([b[1] - 1] * (b[0] > 0) + [a[1]] * (a[0] >= 0))
    return get_limits(type)


def _compute_float_range(opcode: Opcode, type: Ty, source: Ty, args: Sequence[Range]) -> Range:
    if opcode in (Opcode.FMIN, Opcode.FMAX):
        # If one operand is NaN, the result is the other.
        a, b = args
        if ANY_FLOAT in args:
            known = b if a == ANY_FLOAT else a
            return (-math.inf, known[1]) if opcode is Opcode.FMIN else (known[0], math.inf)
        function = min if opcode is Opcode.FMIN else max
        return function(a[0], b[0]), function(a[1], b[1])
    if opcode in (Opcode.FPTOSI, Opcode.FPTOSI_FITTING) and args[0] != ANY_FLOAT:
        fits = type.min_value <= args[0][0] and args[0][1] <= type.max_value
        return (
            _evaluate_bounds(opcode, type, source, args)
            if fits or opcode is Opcode.FPTOSI
            else get_limits(type)
        )
    if not all(math.isfinite(end) for arg in args for end in arg):
        return get_limits(type)
    low, high = args[0]
    if opcode is Opcode.FABS:
        return max(low, -high, 0), max(-low, high)
    if (
        opcode.is_monotone
        or (opcode is Opcode.FDIV and (args[1][0] > 0 or args[1][1] < 0))
        or (opcode in (Opcode.FSQRT, Opcode.UITOFP) and low >= 0)
    ):
        return _evaluate_bounds(opcode, type, source, args)
    return get_limits(type)


def _compute_comparison_range(opcode: Opcode, source: Ty, a: Range, b: Range) -> Range:
    if (source.is_float and ANY_FLOAT in (a, b)) or (opcode.is_unsigned and min(a[0], b[0]) < 0):
        return 0, 1
    if opcode.is_equality:
        is_disjoint = a[1] < b[0] or b[1] < a[0]
        return (int(opcode in (Opcode.NE, Opcode.FNE)),) * 2 if is_disjoint else (0, 1)
    if opcode.is_strict:
        return int(a[1] < b[0]), int(a[0] < b[1])
    return int(a[1] <= b[0]), int(a[0] <= b[1])
