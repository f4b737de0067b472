"""Classifies functions by role, and checks those that are not kernels."""

from collections.abc import Collection
from dataclasses import dataclass, field

from rsfront.diagnostics.diagnostic import Label
from rsfront.language import api_levels
from rsfront.language.types import HALF, INT, VOID, Pointer
from rsfront.syntax.tree import FunctionDecl
from rsfront.validate.context import RuleReport
from rsfront.validate.exportable import export_type, reject_nested_pointer
from rsfront.validate.type_predicates import quote_type


@dataclass
class FunctionRoles:
    kernels: list[FunctionDecl] = field(default_factory=list)  # in source order, and not yet checked
    invokables: list[FunctionDecl] = field(default_factory=list)
    init: FunctionDecl | None = None
    graphics_root: FunctionDecl | None = None


def check_functions(report: RuleReport, reducers: Collection[str]) -> FunctionRoles:
    """Classify and check the functions. `reducers` names those that belong to a reduction."""
    roles = FunctionRoles()
    for function in report.unit.functions:
        if function.invalid or function.builtin:
            continue
        _check_common_rules(report, function)
        if not _check_parameter_names(report, function) or not function.external or function.name in reducers:
            continue
        if not _check_external_signature(report, function) or function.decode_body is None:
            continue
        if _is_graphics_root(report, function):
            _check_graphics_root(report, function)
            roles.graphics_root = function
        elif function.name == "init":
            _check_init(report, function)
            roles.init = function
        elif _is_kernel(function):
            roles.kernels.append(function)
        else:
            _check_invokable(report, function)
            roles.invokables.append(function)
    return roles


def _is_graphics_root(report: RuleReport, function: FunctionDecl) -> bool:
    if function.name != "root" or function.has_kernel_attribute:
        return False
    is_legacy = report.unit.level in api_levels.GRAPHICS_ROOT_PARAMETER and function.type.result == INT
    return not function.parameters or (is_legacy and len(function.parameters) == 1)


def _is_kernel(function: FunctionDecl) -> bool:
    takes_pointer = bool(function.parameters) and isinstance(function.parameters[0].type, Pointer)
    return function.has_kernel_attribute or takes_pointer or function.name == "root"


def _check_common_rules(report: RuleReport, function: FunctionDecl) -> None:
    name = function.name
    if name.startswith("rs") and not report.options.allow_rs_prefix:
        message = f"`{name}` starts with `rs`, which is reserved for builtins"
        report.add_error("reserved-prefix", function.span, message, "rename it, or pass `--allow-rs-prefix`")
    if function.has_kernel_attribute and not function.external:
        help = "remove `static` to launch it, or remove `RS_KERNEL` if it is a helper"
        report.add_error("static-kernel", function.span, f"the kernel `{name}` cannot be `static`", help)
    if function.type.result == HALF:
        report.require_level(api_levels.HALF, function.span, "returning `half`", "use `float`")
    for parameter in function.parameters:
        if parameter.type == HALF:
            report.require_level(api_levels.HALF, parameter.span, "a `half` parameter", "use `float`")


def _check_parameter_names(report: RuleReport, function: FunctionDecl) -> bool:
    unnamed = [parameter for parameter in function.parameters if function.decode_body and not parameter.name]
    for parameter in unnamed:
        report.suppress_warnings("c23-extensions", parameter.span)
        message = f"a parameter of `{function.name}` has no name"
        span = parameter.extent or parameter.span
        report.add_error("unnamed-parameter", span, message, "name it, even if it is unused")
    return not unnamed


def _check_external_signature(report: RuleReport, function: FunctionDecl) -> bool:
    """Check the signature of a non-static function, defined or not. Return whether it is valid."""
    subject = f"`{function.name}` is not `static`, so it"
    errors = [reject_nested_pointer(report, function.type.result, function.span, subject)]
    for parameter in function.parameters:
        if parameter.written_as_array:
            message = f"{subject} cannot take the array `{parameter.name}`"
            help = "make the function `static` if it is a helper, or wrap the array in a struct"
            report.add_error("array-parameter", parameter.span, message, help)
            errors.append(True)
        else:
            errors.append(reject_nested_pointer(report, parameter.type, parameter.span, subject))
    return not any(errors)


def _check_graphics_root(report: RuleReport, function: FunctionDecl) -> None:
    label = Label(function.span, "the graphics entry point, because it has no cell parameters")
    if function.type.result != INT:
        help = "write `int root(void)`; for a kernel, give it an input or an output"
        message = f"`root` must return `int`, not {quote_type(function.type.result)}"
        report.add_error("graphics-root", function.span, message, help, label)
    for parameter in function.parameters:
        if parameter.type != INT:
            message = f"the parameter of a graphics `root` must be `int`, not {quote_type(parameter.type)}"
            report.add_error("graphics-root", parameter.span, message, "write `int root(void)`")


def _check_init(report: RuleReport, function: FunctionDecl) -> None:
    if function.parameters or function.type.result != VOID:
        help = "`init` runs automatically when the script is created; rename any other function"
        report.add_error("init-signature", function.span, "`init` must be `void init(void)`", help)


def _check_invokable(report: RuleReport, function: FunctionDecl) -> None:
    name = function.name
    label = Label(function.span, "the host can invoke it, because it is not `static`")
    if function.type.result != VOID:
        # Skip the parameters: the function was most likely not meant to be invokable.
        help = "add `static` to a helper or `RS_KERNEL` to a kernel; otherwise put the result in a global"
        message = f"`{name}` must return `void`, not {quote_type(function.type.result)}"
        report.add_error("invokable-result", function.span, message, help, label)
        return
    static_help = "make the function `static` if it is a helper"
    for parameter in function.parameters:
        if isinstance(parameter.type, Pointer):
            message = f"the invokable `{name}` cannot take the pointer `{parameter.name}`"
            help = f"pass an `rs_allocation`, or {static_help}"
            report.add_error("invokable-pointer", parameter.span, message, help, label)
        else:
            export_type(
                report, parameter.type, parameter.span, f"the invokable `{name}` takes it", static_help
            )
