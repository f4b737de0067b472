"""Rules for Filterscript, the dialect of `.fs` files, which has no pointers, `double` or `long`."""

from rsfront.diagnostics.diagnostic import Edit, Fix, Span
from rsfront.language.types import DOUBLE, LONG, Opaque, Pointer, Type, get_lane_type
from rsfront.syntax import tree
from rsfront.syntax.walk import list_children
from rsfront.validate.context import RuleReport
from rsfront.validate.general_rules import iterate_variables
from rsfront.validate.type_predicates import walk_type

_WIDE_TYPES = (DOUBLE, LONG, Opaque("long double"))
_RENAME_HELP = "or rename the file to `.rs`"


def check_filterscript(report: RuleReport) -> None:
    functions = [function for function in report.unit.functions if not function.invalid]
    for function in functions:
        _check_declaration(report, function.type.result, function.span, f"the result of `{function.name}`")
    for variable in iterate_variables(report):
        _check_declaration(report, variable.type, variable.span, f"`{variable.name}`")
    for variable in report.unit.variables:
        if variable.initializer and not _find_wide_type(variable.type):
            _check_expressions(report, variable.initializer)
    for function in functions:
        if function.body:
            _check_expressions(report, function.body)


def _find_wide_type(type: Type) -> Type | None:
    lanes = map(get_lane_type, walk_type(type))
    return next((lane for lane in lanes if lane in _WIDE_TYPES), None)


def _check_declaration(report: RuleReport, type: Type, span: Span, subject: str) -> None:
    if wide := _find_wide_type(type):
        _report_wide_type(report, wide, span, subject)
    elif any(isinstance(member, Pointer) for member in walk_type(type)):
        relation = "contains one" if not isinstance(type, Pointer) else "is one"
        help = f"use `rs_allocation` and kernels marked `RS_KERNEL`, {_RENAME_HELP}"
        report.add_error(
            "filterscript-pointer", span, f"Filterscript has no pointers, but {subject} {relation}", help
        )


def _report_wide_type(
    report: RuleReport, wide: Type, span: Span, subject: str, fix: Fix | None = None
) -> None:
    help = f"use `{'int' if wide == LONG else 'float'}`, {_RENAME_HELP}"
    message = f"Filterscript has no `{wide}`, but {subject} uses it"
    report.add_error("filterscript-width", span, message, help, fix=fix)


def _check_expressions(report: RuleReport, root: tree.Expr | tree.Statement) -> None:
    """Report the outermost 64-bit expressions. Implicit conversions and call results are exempt."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, tree.DeclareStatement) and _find_wide_type(node.variable.type):
            continue
        exempt = isinstance(node, tree.CallExpr) or (isinstance(node, tree.Cast) and not node.explicit)
        if isinstance(node, tree.Expr) and not exempt and (wide := _find_wide_type(node.type)):
            fix, text = None, node.span.text
            if isinstance(node, tree.Literal) and wide == DOUBLE and text.replace(".", "", 1).isdigit():
                fix = Fix(f"write `{text}f`", (Edit(node.span, f"{text}f"),))
            _report_wide_type(report, wide, node.span, "this expression", fix)
        else:
            pending += list_children(node)
