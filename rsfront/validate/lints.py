"""Lints: warnings about valid code that is usually a mistake."""

import re

from rsfront.diagnostics.diagnostic import Edit, Fix, Label, Span
from rsfront.language.types import DOUBLE, FLOAT, UINT, ULONG, Pointer, Scalar, Vector
from rsfront.syntax import tree
from rsfront.syntax.walk import walk_tree
from rsfront.validate.context import RuleReport
from rsfront.validate.type_predicates import get_called_builtin, strip_implicit_casts

# For each comparison of an unsigned operand with zero: its constant result, and that operand's index.
_SIGN_TESTS = {"<": ("false", 0), ">=": ("true", 0), ">": ("false", 1), "<=": ("true", 1)}
_ARITHMETIC = ("+", "-", "*", "/")


def run_lints(report: RuleReport) -> None:
    for _, cast in report.get_nodes(tree.Cast):
        if isinstance(cast.type, Vector):
            _check_comma_vector(report, cast, cast.type)
    for _, binary in report.get_nodes(tree.BinaryExpr):
        if binary.op in _SIGN_TESTS:
            _check_unsigned_comparison(report, binary)
    for _, call in report.get_nodes(tree.CallExpr):
        _check_untyped_store(report, call)
    _check_double_promotion(report)


def _check_comma_vector(report: RuleReport, cast: tree.Cast, vector: Vector) -> None:
    commas = value = strip_implicit_casts(cast.operand)
    lanes = []
    while isinstance(value, tree.BinaryExpr) and value.op == ",":
        lanes.append(value.right)
        value = value.left
    if not lanes or not isinstance(commas.type, Scalar):
        return
    lanes.append(value)
    report.suppress_warnings("unused-value", commas.span)
    if len({lane.value if isinstance(lane, tree.Literal) else lane for lane in lanes}) == 1:
        return  # all values are equal, as in `(0, 0, 0, 0)`, so the result is as intended
    file, start, end = commas.span
    fix = None
    opening = len(file.data[:start].rstrip()) - 1
    closing = re.compile(rb"\s*\)").match(file.data, end)
    if len(lanes) == vector.width and closing and file.data[opening : opening + 1] == b"(":
        has_cast = re.search(rb"\(\s*\w+\s*\)\s*\Z", file.data[max(0, opening - 80) : opening])
        edits = (
            Edit(Span(file, opening, opening + 1), "{" if has_cast else f"({vector}){{"),
            Edit(Span(file, closing.end() - 1, closing.end()), "}"),
        )
        fix = Fix("change the parentheses to braces", edits)
    message = f"every lane of this `{vector}` gets the last value, because these commas are operators"
    help = f"a vector literal uses braces: `({vector}){{a, b, ...}}`"
    report.add_warning("comma-vector", commas.span, message, help, fix=fix)


def _check_unsigned_comparison(report: RuleReport, comparison: tree.BinaryExpr) -> None:
    outcome, operand_index = _SIGN_TESTS[comparison.op]
    value, zero = (
        (comparison.left, comparison.right) if operand_index == 0 else (comparison.right, comparison.left)
    )
    value, zero = strip_implicit_casts(value), strip_implicit_casts(zero)
    if value.type not in (UINT, ULONG) or not (isinstance(zero, tree.Literal) and zero.value == 0):
        return
    # `x >= 0` without arithmetic is redundant but harmless.
    if not (isinstance(value, tree.BinaryExpr) and value.op in ("+", "-")):
        return
    names = [node for node in walk_tree(value) if isinstance(node, tree.Name) and node.type == value.type]
    labels = [Label(name.span, f"`{name.variable.name}` is unsigned") for name in names[:1]]
    name = names[0].variable.name if names else "x"
    help = f"convert first, as in `(int){name}`, or declare it `int`, which coordinates may be"
    message = f"this is always {outcome}: unsigned arithmetic wraps around and is never negative"
    report.add_warning("unsigned-below-zero", comparison.span, message, help, *labels)


def _check_untyped_store(report: RuleReport, call: tree.CallExpr) -> None:
    builtin = get_called_builtin(call)
    if not builtin or builtin.name != "rsSetElementAt":
        return
    pointer = strip_implicit_casts(call.arguments[1]).type
    target = pointer.target if isinstance(pointer, Pointer) else None
    if isinstance(target, Scalar | Vector) and str(target) != "bool":
        message = f"`rsSetElementAt` stores this `{target}` as untyped bytes"
        help = f"pass the value itself to `rsSetElementAt_{target}`"
        report.add_warning("untyped-store", call.callee.span, message, help)


def _check_double_promotion(report: RuleReport) -> None:
    """Warn once per function in which a literal promotes `float` arithmetic to `double`."""
    literals: dict[object, list[Span]] = {}
    binaries, assignments = report.get_nodes(tree.BinaryExpr), report.get_nodes(tree.Assign)
    pairs = [(owner, n.left, n.right) for owner, n in binaries if n.op in _ARITHMETIC and n.type == DOUBLE]
    pairs += [(owner, n.target, n.value) for owner, n in assignments if n.op and n.value.type == DOUBLE]
    for owner, *operands in pairs:
        stripped = [strip_implicit_casts(operand) for operand in operands]
        if isinstance(owner, tree.FunctionDecl) and any(operand.type == FLOAT for operand in stripped):
            for operand in stripped:
                operand = operand.operand if isinstance(operand, tree.UnaryExpr) else operand
                if isinstance(operand, tree.Literal) and operand.type == DOUBLE:
                    literals.setdefault(owner, []).append(operand.span)
    for spans in literals.values():
        first, *rest = sorted(set(spans), key=lambda span: (span.file.name, span.start))
        message = f"`{first.text}` is a `double`, so this `float` arithmetic is done in `double`"
        help = "add `f` to the literal; `double` halves the lanes of a CPU and is far slower on most GPUs"
        report.add_warning("double", first, message, help, *(Label(span, "and here") for span in rest[:3]))
