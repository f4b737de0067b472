"""Rules for global variables."""

from rsfront.language import api_levels
from rsfront.language.types import Pointer, Record, Vector, is_handle
from rsfront.syntax.tree import VariableDecl
from rsfront.validate.context import RuleReport
from rsfront.validate.exportable import export_type
from rsfront.validate.type_predicates import find_handle, quote_type, strip_pointers, walk_type

_MAKE_STATIC = "make the variable `static` if only the script uses it"


def check_variables(report: RuleReport) -> tuple[VariableDecl, ...]:
    """Check the exported variables, and return them in slot order."""
    exported = [variable for variable in report.unit.variables if variable.external and not variable.invalid]
    for variable in exported:
        reason = f"`{variable.name}` is exported, because it is not `static`"
        if export_type(report, variable.type, variable.span, reason, _MAKE_STATIC):
            _check_level(report, variable)
            _check_initializer(report, variable)
    return tuple(exported)


def _check_level(report: RuleReport, variable: VariableDecl) -> None:
    type, span = variable.type, variable.span
    _, *members = walk_type(strip_pointers(type))
    if any(isinstance(member, Vector) and member.width == 3 for member in members):
        feature = "a 3-vector inside an exported struct or array"
        report.require_level(api_levels.NESTED_3_VECTORS, span, feature, "use a 4-vector")
    if not isinstance(type, Pointer) and not is_handle(type) and find_handle(type):
        feature = "a handle inside an exported struct or array"
        report.require_level(api_levels.NESTED_HANDLES, span, feature, "export each handle separately")


def _check_initializer(report: RuleReport, variable: VariableDecl) -> None:
    name, type = variable.name, variable.type
    if variable.initializer is None:
        if variable.const and report.parsed_cleanly:
            message = f"the exported constant `{name}` has no value"
            help = "add an initializer, or remove `const` so that the host can set it"
            report.add_error("constant-without-value", variable.span, message, help)
    elif isinstance(type, Record) and not is_handle(type):
        message = f"`{name}` is an exported {quote_type(type)}, so it cannot have an initializer"
        report.add_error(
            "struct-initializer", variable.span, message, f"set it in `init()`, or {_MAKE_STATIC}"
        )
