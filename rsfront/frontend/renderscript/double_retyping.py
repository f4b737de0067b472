"""Corrects the expressions around a maths call that returns `double` where clang's overload does not.

Such a call is wrapped in a provisional cast to clang's type, so the tree is well typed at every step.
An operator with a provisional operand is rebuilt in `double`, and its result is provisional in turn.
"""

from dataclasses import replace
from typing import TypeGuard

from rsfront.frontend.clang.source_locations import BUILTIN
from rsfront.language import constants
from rsfront.language.types import DOUBLE, FLOAT, Scalar, Type, Vector, get_lane_type
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr

_ARITHMETIC = frozenset("+-*/")
_COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})


def is_provisional(value: Expr) -> TypeGuard[tree.Cast]:
    return isinstance(value, tree.Cast) and value.provisional


def strip_provisional(value: Expr) -> Expr:
    return value.operand if is_provisional(value) else value


def cast_provisionally(value: Expr, type: Type) -> Expr:
    return value if value.type == type else tree.Cast(type, value.span, value, provisional=True)


def cast_implicitly(value: Expr, type: Type) -> Expr:
    """The conversion replaces a provisional one, so the `double` is converted only once."""
    if is_provisional(value) and isinstance(type, Scalar):
        return cast_provisionally(value.operand, type)
    return value if value.type is type or value.type == type else tree.Cast(type, value.span, value)


def strip_conversions(value: Expr) -> Expr:
    """`value` without the implicit conversions of a number around it."""
    while isinstance(value, tree.Cast) and not value.explicit and isinstance(value.operand.type, Scalar):
        value = value.operand
    return value


def _convert_to_double(value: Expr) -> Expr:
    return cast_implicitly(strip_conversions(value), DOUBLE)


def _get_last_value(block: tree.Block) -> tree.ExprStatement | None:
    last = block.statements[-1] if block.statements else None
    return last if isinstance(last, tree.ExprStatement) else None


def is_true_double(value: Expr) -> bool:
    """Whether `value` is `double`, or a vector of it, other than only through unsuffixed literals."""
    match value := strip_conversions(value):
        case _ if get_lane_type(value.type) is not DOUBLE:
            return False
        case tree.Literal():
            return False
        case tree.UnaryExpr(op="+" | "-"):
            return is_true_double(value.operand)
        case tree.BinaryExpr():
            return is_true_double(value.right) or (value.op != "," and is_true_double(value.left))
        case tree.Conditional():
            return is_true_double(value.then) or is_true_double(value.otherwise)
        case tree.StatementExpr() if last := _get_last_value(value.block):
            return is_true_double(last.value)
    return True


def _rebuild_constant(value: Expr, names: list[str]) -> Expr | None:
    """`value` in `double`, if its floating operands are all literals or builtin constants.

    The builtin constants are appended to `names`.
    """
    match value := strip_conversions(value):
        case tree.Name(variable=variable) if variable.span.file is BUILTIN and variable.type is FLOAT:
            names.append(variable.name)
            exact = tree.Literal(DOUBLE, value.span, constants.FLOATS[variable.name])
            return tree.Cast(DOUBLE, value.span, exact, explicit=True)
        case tree.Literal() | Expr(type=Scalar(kind="b" | "i" | "u")):
            return _convert_to_double(value)
        case tree.UnaryExpr(op="+" | "-") if operand := _rebuild_constant(value.operand, names):
            return replace(value, type=DOUBLE, operand=operand)
        case tree.BinaryExpr(type=Scalar()) if value.op in _ARITHMETIC:
            right = _rebuild_constant(value.right, names)
            if right and (left := _rebuild_constant(value.left, names)):
                return replace(value, type=DOUBLE, left=left, right=right)
    return None


def widen_constants(value: Expr) -> Expr:
    """Gives the constants all 53 bits, if `value` is a formula such as `2 * M_PI / n` used as a `double`."""
    names: list[str] = []
    if get_lane_type(value.type) is DOUBLE and (rebuilt := _rebuild_constant(value, names)) and names:
        return cast_implicitly(rebuilt, value.type)
    return value


def _retype_binary(binary: tree.BinaryExpr) -> Expr:
    left, right = binary.left, binary.right
    if binary.op == ",":
        value = strip_provisional(right)
        return cast_provisionally(replace(binary, type=value.type, right=value), binary.type)
    if binary.op not in _ARITHMETIC | _COMPARISONS:
        return binary
    if isinstance(left.type, Scalar) and isinstance(right.type, Scalar):
        if is_provisional(left) or is_provisional(right):
            left, right = _convert_to_double(left), _convert_to_double(right)
    elif not isinstance(left.type, Vector):
        return binary
    if get_lane_type(left.type) is DOUBLE and (is_true_double(right) or is_true_double(left)):
        left, right = widen_constants(left), widen_constants(right)
    type = DOUBLE if binary.op in _ARITHMETIC and left.type is DOUBLE else binary.type
    return cast_provisionally(replace(binary, type=type, left=left, right=right), binary.type)


def _retype_conditional(conditional: tree.Conditional) -> Expr:
    branches = [conditional.then, conditional.otherwise]
    if isinstance(conditional.type, Scalar) and any(map(is_provisional, branches)):
        branches = list(map(_convert_to_double, branches))
    if not any(map(is_true_double, branches)) or branches[0].type != branches[1].type:
        return conditional
    then, otherwise = map(widen_constants, branches)
    rebuilt = replace(conditional, type=then.type, then=then, otherwise=otherwise)
    return cast_provisionally(rebuilt, conditional.type)


def retype_expression(node: Expr) -> Expr:
    """`node`, whose operands are already corrected, or its replacement."""
    match node:
        case tree.BinaryExpr():
            return _retype_binary(node)
        case tree.Conditional():
            return _retype_conditional(node)
        case tree.UnaryExpr(op="+" | "-") if is_provisional(node.operand):
            return cast_provisionally(replace(node, type=DOUBLE, operand=node.operand.operand), node.type)
        case tree.StatementExpr() if (last := _get_last_value(node.block)) and is_provisional(last.value):
            last.value = last.value.operand
            return cast_provisionally(replace(node, type=DOUBLE), node.type)
        case tree.Cast(explicit=True):
            node.operand = strip_provisional(node.operand)
            if get_lane_type(node.type) is DOUBLE and isinstance(node.operand.type, Scalar):
                node.operand = widen_constants(cast_implicitly(node.operand, DOUBLE))
        case tree.Assign():
            if node.op in _ARITHMETIC and isinstance(node.target.type, Scalar):
                node.value = strip_provisional(node.value)
            if get_lane_type(node.target.type) is DOUBLE:
                node.value = widen_constants(node.value)
    return node
