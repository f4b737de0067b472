"""Rules for `rsForEach` calls that launch a kernel by name."""

from rsfront.diagnostics.diagnostic import Label
from rsfront.language.types import VOID, Pointer, Record
from rsfront.syntax import tree
from rsfront.syntax.tree import FunctionDecl
from rsfront.validate.context import Owner, RuleReport
from rsfront.validate.special_parameters import get_role
from rsfront.validate.type_predicates import get_called_builtin, quote_type, strip_implicit_casts

_FIRST_ALLOCATION = {"rsForEach": 1, "rsForEachWithOptions": 2}


def check_launches(report: RuleReport) -> None:
    for owner, call in report.get_nodes(tree.CallExpr):
        builtin = get_called_builtin(call)
        # The older overloads take an `rs_script`, and clang checks them completely.
        if builtin and builtin.name in _FIRST_ALLOCATION and isinstance(builtin.type.parameters[0], Pointer):
            _check_caller(report, owner, call)
            if kernel := _resolve_kernel(report, call):
                _check_allocations(report, call, kernel, call.arguments[_FIRST_ALLOCATION[builtin.name] :])


def _check_caller(report: RuleReport, owner: Owner, call: tree.CallExpr) -> None:
    if isinstance(owner, FunctionDecl) and owner.has_kernel_attribute:
        message = f"the kernel `{owner.name}` cannot launch a kernel"
        help = "launch both, one after the other, from an invokable function"
        report.add_error("launch-in-kernel", call.callee.span, message, help, Label(owner.span, "a kernel"))


def _resolve_kernel(report: RuleReport, call: tree.CallExpr) -> FunctionDecl | None:
    target = strip_implicit_casts(call.arguments[0])
    if not isinstance(target, tree.FunctionName):
        help = "write the kernel's name, with no `&`; to choose at run time, put each launch in an `if`"
        report.add_error("launch-target", target.span, "a launch must name its kernel directly", help)
        return None
    kernel = target.function
    labels = [] if kernel.builtin else [Label(kernel.span, "declared here")]
    is_defined_later = kernel.span.file is call.span.file and kernel.span.start > call.span.start
    if not kernel.has_kernel_attribute:
        message = f"`{kernel.name}` is not marked `RS_KERNEL`"
        help = "only such a kernel can be launched by name"
    elif kernel.decode_body is None or is_defined_later:
        message = f"`{kernel.name}` is launched before it is defined"
        help = "move its definition above this function"
    else:
        return None if kernel.invalid else kernel
    report.add_error("launch-target", target.span, message, help, *labels)
    return None


def _check_allocations(
    report: RuleReport, call: tree.CallExpr, kernel: FunctionDecl, arguments: list[tree.Expr]
) -> None:
    expected = [f"`{parameter.name}`" for parameter in kernel.parameters if not get_role(parameter)]
    expected += ["the output"] * (kernel.type.result != VOID)
    if len(arguments) != len(expected):
        noun = "allocation" if len(expected) == 1 else "allocations"
        message = f"`{kernel.name}` needs {len(expected)} {noun}, not {len(arguments)}"
        help = f"pass one for each of: {', '.join(expected)}" if expected else "it has no input and no output"
        report.add_error(
            "launch-allocations", call.callee.span, message, help, Label(kernel.span, "the kernel")
        )
        return
    for argument, purpose in zip(map(strip_implicit_casts, arguments), expected):
        type = argument.type
        if not (isinstance(type, Record) and type.name == "rs_allocation"):
            message = f"a launch needs an `rs_allocation` for {purpose}, not {quote_type(type)}"
            report.add_error("launch-allocations", argument.span, message, "pass other values in globals")
