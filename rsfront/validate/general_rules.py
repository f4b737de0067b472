"""Rules that apply to all code, exported or not."""

from collections.abc import Iterator

from rsfront.diagnostics.diagnostic import Label
from rsfront.frontend.messages import overloads
from rsfront.language.types import VOID, Array, Pointer, Record, Scalar, VariableArray, Vector
from rsfront.syntax import tree
from rsfront.validate.context import RuleReport
from rsfront.validate.type_predicates import (
    find_handle,
    get_called_builtin,
    quote_type,
    strip_implicit_casts,
    strip_pointers,
    walk_type,
)

# Android compiles every script for 32-bit devices too.
_MAX_OBJECT_BYTES = 2**32 - 1


def iterate_variables(report: RuleReport) -> Iterator[tree.VariableDecl]:
    """Yield the globals, locals and parameters, except those with an invalid declaration."""
    variables = [
        *report.unit.variables,
        *(node.variable for _, node in report.get_nodes(tree.DeclareStatement)),
    ]
    variables += [p for f in report.unit.functions if not f.invalid for p in f.parameters]
    return (variable for variable in variables if not variable.invalid)


def check_general_rules(report: RuleReport) -> None:
    for variable in iterate_variables(report):
        if isinstance(strip_pointers(variable.type), Array | Record):
            _check_size(report, variable)
            _check_unions(report, variable)
    for _, cast in report.get_nodes(tree.Cast):
        _check_vector_cast(report, cast)
    for _, call in report.get_nodes(tree.CallExpr):
        _check_pointer_arguments(report, call)
    for _, assignment in report.get_nodes(tree.Assign):
        if isinstance(assignment.type, Record):
            _check_struct_copy(report, assignment)
        elif assignment.op and isinstance(assignment.value.type, Pointer):
            # Clang only warns, and omits the conversions from its tree.
            message = f"the right operand of `{assignment.op}=` cannot be a pointer"
            help = "dereference it with `*`"
            report.add_error("invalid-operands", assignment.value.span, message, help)


def _check_size(report: RuleReport, variable: tree.VariableDecl) -> None:
    if variable.type.size > _MAX_OBJECT_BYTES:
        message = f"`{variable.name}` is {variable.type.size:,} bytes, but the limit is {_MAX_OBJECT_BYTES:,}"
        report.add_error(
            "variable-too-large", variable.span, message, "keep large data in an `rs_allocation`"
        )


def _check_unions(report: RuleReport, variable: tree.VariableDecl) -> None:
    for member in walk_type(strip_pointers(variable.type)):
        if isinstance(member, Record) and member.is_union and (handle := find_handle(member)):
            span = report.unit.locations.get(member, variable.span)
            message = f"a union cannot contain the handle {quote_type(handle)}"
            help = "handles are reference-counted, so their bytes cannot be shared; use a struct"
            report.add_error("handle-in-union", span, message, help, Label(variable.span, "used here"))
            return


def _check_vector_cast(report: RuleReport, cast: tree.Cast) -> None:
    source, target = cast.operand.type, cast.type
    if isinstance(source, Vector) and isinstance(target, Vector) and source != target:
        help = f"write `convert_{target}(...)` to convert each lane"
        if source.width != target.width:
            help = f"choose lanes with a swizzle such as `.xy`, then convert them with `convert_{target}`"
        report.add_error("vector-cast", cast.span, f"`{source}` cannot be cast to `{target}`", help)


def _check_pointer_arguments(report: RuleReport, call: tree.CallExpr) -> None:
    """Reject a mismatched pointer. Clang only warns, and the builtin would reinterpret its target."""
    if not (builtin := get_called_builtin(call)):
        return
    arguments = [strip_implicit_casts(argument) for argument in call.arguments]
    for argument, parameter_type in zip(arguments, builtin.type.parameters):
        if isinstance(parameter_type, Pointer) and _is_mismatched(argument, parameter_type):
            for code in ("incompatible-pointer-types", "pointer-sign", "int-conversion"):
                report.suppress_warnings(code, argument.span)
            label = Label(argument.span, f"this is {quote_type(argument.type)}")
            failed_call = overloads.FailedCall(builtin.name, call.callee.span, arguments)
            report.add_diagnostic(overloads.diagnose_no_overload(failed_call, report.unit, [label]))


def _is_mismatched(argument: tree.Expr, parameter_type: Pointer) -> bool:
    match argument.type:
        case Pointer(target=pointee_type) | Array(element=pointee_type) | VariableArray(element=pointee_type):
            return pointee_type != parameter_type.target and VOID not in (pointee_type, parameter_type.target)
        case Scalar():
            return not (isinstance(argument, tree.Literal) and argument.value == 0)
    return False


def _check_struct_copy(report: RuleReport, assignment: tree.Assign) -> None:
    if any(isinstance(member, Array) and find_handle(member) for member in walk_type(assignment.type)):
        message = f"{quote_type(assignment.type)} contains an array of handles, so it cannot be assigned"
        help = "copy it field by field, and the array in a loop"
        report.add_error("handle-array-copy", assignment.span, message, help)
