"""Finds the `double` constants whose narrowing to `float` changes a maths call by more than rounding."""

import ctypes
import math
import operator
from collections.abc import Callable, Iterator

from rsfront.frontend.renderscript.double_retyping import strip_conversions
from rsfront.language.types import DOUBLE
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr

_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_ROUNDING_FUNCTIONS: dict[str, Callable[[float], int]] = {
    "ceil": math.ceil,
    "floor": math.floor,
    "fract": math.floor,
    "modf": math.trunc,
    "rint": round,
    "round": lambda value: (math.floor(2 * abs(value)) + 1) // 2,  # the magnitude, with ties away from zero
    "trunc": math.trunc,
}


def _evaluate_constant(value: Expr) -> float | None:
    """The value of a literal, or of `double` arithmetic on literals."""
    match value := strip_conversions(value):
        case tree.Literal():
            return value.value
        case tree.UnaryExpr(op="+" | "-") if (operand := _evaluate_constant(value.operand)) is not None:
            return _OPERATORS[value.op](0.0, operand)
        case tree.BinaryExpr() if value.type is DOUBLE and value.op in _OPERATORS:
            right = _evaluate_constant(value.right)
            if right is None or (value.op == "/" and right == 0):
                return None
            left = _evaluate_constant(value.left)
            return None if left is None else _OPERATORS[value.op](left, right)
    return None


def _iterate_constants(value: Expr) -> Iterator[tuple[Expr, float]]:
    """The maximal finite `double` constants among the operands and branches of `value`."""
    pending = [value]
    while pending:
        value = strip_conversions(pending.pop())
        if value.type is not DOUBLE:
            continue
        if (constant := _evaluate_constant(value)) is not None:
            if math.isfinite(constant):
                yield value, constant
        elif isinstance(value, tree.UnaryExpr):
            pending.append(value.operand)
        elif isinstance(value, tree.BinaryExpr):
            pending += value.right, value.left
        elif isinstance(value, tree.Conditional):
            pending += value.otherwise, value.then


def find_lossy_constant(function_name: str, argument: Expr) -> tuple[Expr, float] | None:
    """A constant in `argument` that overflows, underflows to zero or rounds to another integer as a `float`.

    Returns the constant's expression and its `float` value.
    """
    to_integer = _ROUNDING_FUNCTIONS.get(function_name)
    for expression, constant in _iterate_constants(argument):
        narrowed = ctypes.c_float(constant).value
        if math.isinf(narrowed) or (narrowed == 0) != (constant == 0):
            return expression, narrowed
        is_whole_argument = expression is strip_conversions(argument)
        if to_integer and is_whole_argument and to_integer(narrowed) != to_integer(constant):
            return expression, narrowed
    return None
