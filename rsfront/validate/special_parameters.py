"""Rules for the parameters that a launch supplies to a kernel or accumulator: `context`, `x`, `y`, `z`."""

from collections.abc import Mapping, Sequence

from rsfront.abi.kernel_signature import Signature
from rsfront.diagnostics.diagnostic import Edit, Fix, Label
from rsfront.language import api_levels
from rsfront.language.types import INT, UINT
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate import fixits
from rsfront.validate.context import RuleReport
from rsfront.validate.exports import SpecialParameters
from rsfront.validate.type_predicates import is_context, quote_type

# In the required order.
_BITS = {"context": Signature.CONTEXT, "x": Signature.X, "y": Signature.Y, "z": Signature.Z}
_ROLES = {"ctxt": "context", **{role: role for role in _BITS}}


def has_special_name(parameter: VariableDecl) -> bool:
    return parameter.name in _ROLES


def get_role(parameter: VariableDecl) -> str | None:
    return _ROLES.get(parameter.name, "context" if is_context(parameter.type) else None)


def get_signature(specials: SpecialParameters) -> Signature:
    return Signature(sum(bit for role, bit in _BITS.items() if getattr(specials, role)))


def split_parameters(
    report: RuleReport,
    function: FunctionDecl,
    skip: int = 0,
    inferred: Mapping[VariableDecl, str] | None = None,
) -> tuple[list[VariableDecl], SpecialParameters]:
    """Check the parameters after the first `skip`, and return the ordinary and the special ones.

    `inferred` assigns roles to parameters that lack a special name.
    """
    ordinary: list[VariableDecl] = []
    by_role: dict[str, VariableDecl] = {}
    for parameter in function.parameters[skip:]:
        role = (inferred or {}).get(parameter) or get_role(parameter)
        if role is None:
            ordinary.append(parameter)
        elif role in by_role:
            message = f"`{function.name}` takes the context twice"
            help = "`context` and `ctxt` are two names for one parameter; keep one"
            label = Label(by_role[role].span, "first here")
            report.add_error("duplicate-context", parameter.span, message, help, label)
        else:
            by_role[role] = parameter

    for role, parameter in by_role.items():
        if role in ("context", "z"):
            feature = f"the special parameter `{parameter.name}`"
            if not report.require_level(api_levels.Z_AND_CONTEXT, parameter.span, feature, "remove it"):
                continue
        if role == "context":
            _check_context(report, function, parameter)
    _check_coordinates(report, [parameter for role, parameter in by_role.items() if role != "context"])
    expected = [*function.parameters[:skip], *ordinary, *(by_role[role] for role in _BITS if role in by_role)]
    _check_order(report, function, expected)
    return ordinary, SpecialParameters(**by_role)


def _check_context(report: RuleReport, function: FunctionDecl, parameter: VariableDecl) -> None:
    if not is_context(parameter.type):
        message = f"`{parameter.name}` must be an `rs_kernel_context`, not `{parameter.type_spelling}`"
        help = f"write `rs_kernel_context {parameter.name}`, or choose another name for an ordinary parameter"
        report.add_error("special-type", parameter.span, message, help)
    elif not has_special_name(parameter):
        message = f"the context parameter must be called `context` or `ctxt`, not `{parameter.name}`"
        fix = fixits.rename_parameters(report, function, {parameter: "context"})
        help = "special parameters are identified by name"
        report.add_error("context-name", parameter.span, message, help, fix=fix)


def _check_coordinates(report: RuleReport, coordinates: Sequence[VariableDecl]) -> None:
    first = None
    for parameter in coordinates:
        name, actual = parameter.name, _strip_qualifiers(parameter)
        if parameter.type not in (INT, UINT):
            message = f"the coordinate `{name}` must be `int` or `uint32_t`, not {quote_type(parameter.type)}"
            help = f"write `uint32_t {name}`, or choose another name for an ordinary parameter"
            report.add_error("special-type", parameter.span, message, help)
        elif first is None:
            first = parameter
        elif actual != (expected := _strip_qualifiers(first)):
            fix = None
            if parameter.type == first.type and parameter.extent and fixits.is_literal_text(parameter):
                text = f"{'const ' * parameter.const}{expected} {name}"
                fix = Fix(f"write `{text}`", (Edit(parameter.extent, text),))
            message = f"`{name}` is `{actual}` but `{first.name}` is `{expected}`"
            help = "coordinates must have the same type, with the same spelling"
            label = Label(first.span, "the first coordinate sets the type")
            report.add_error("coordinate-mismatch", parameter.span, message, help, label, fix=fix)


def _strip_qualifiers(parameter: VariableDecl) -> str:
    return " ".join(token for token in parameter.type_spelling.split() if token not in ("const", "volatile"))


def _check_order(report: RuleReport, function: FunctionDecl, expected: list[VariableDecl]) -> None:
    """Report each parameter that follows one that it should precede."""
    actual = [parameter for parameter in function.parameters if parameter in expected]
    for index, parameter in enumerate(actual):
        misplaced = [other for other in actual[:index] if expected.index(other) > expected.index(parameter)]
        if misplaced:
            message = f"`{parameter.name}` must come before `{misplaced[0].name}`"
            help = "ordinary parameters come first, then any of `context`, `x`, `y` and `z`, in that order"
            label = Label(misplaced[0].span, "a special parameter")
            fix = (
                fixits.reorder_parameters(report, function, expected)
                if actual == function.parameters
                else None
            )
            report.add_error("special-order", parameter.span, message, help, label, fix=fix)
