"""Checks mapping kernels, both `RS_KERNEL` and old-style, and assigns their slots."""

from collections.abc import Sequence
from dataclasses import replace

from rsfront.abi.kernel_signature import Signature
from rsfront.diagnostics.diagnostic import Label, Span
from rsfront.language import api_levels
from rsfront.language.types import UINT, VOID, Pointer, Type, is_handle
from rsfront.syntax import tree
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate import fixits
from rsfront.validate.context import RuleReport
from rsfront.validate.exportable import export_type
from rsfront.validate.exports import ValidatedKernel
from rsfront.validate.special_parameters import get_role, get_signature, split_parameters
from rsfront.validate.type_predicates import quote_type

# Before parameters could be skipped, a kernel took a prefix of (in, out, usrData, x, y).
_LEGACY_SIGNATURES = (0x01, 0x03, 0x07, 0x0F, 0x1F)
_COORDINATE_HELP = "coordinates are identified by name: `x` and `y`"


def check_kernels(report: RuleReport, functions: Sequence[FunctionDecl]) -> tuple[ValidatedKernel, ...]:
    """Return the kernels in slot order: `root`, attribute kernels, then old-style kernels in reverse."""
    roots = [function for function in functions if function.name == "root"]
    others = [function for function in functions if function.name != "root"]
    marked = [function for function in others if function.has_kernel_attribute]
    ordered = (
        roots + marked + [function for function in reversed(others) if not function.has_kernel_attribute]
    )
    _check_static_locals(report, functions)
    _check_unique_names(report, functions)
    kernels = []
    for slot, function in enumerate(ordered, start=0 if roots else 1):
        check = _check_attribute_kernel if function.has_kernel_attribute else _check_old_style_kernel
        kernels.append(replace(check(report, function), slot=slot))
    return tuple(kernels)


def _check_attribute_kernel(report: RuleReport, function: FunctionDecl) -> ValidatedKernel:
    name, result = function.name, function.type.result
    inputs, specials = split_parameters(report, function)
    help = f"write it in the old style, as `void {name}(const T *in, T *out)`"
    if report.require_level(api_levels.ATTRIBUTE_KERNELS, function.span, "a kernel marked `RS_KERNEL`", help):
        _check_input_count(report, function, inputs)

    if isinstance(result, Pointer):
        message = f"the kernel `{name}` cannot return a pointer"
        report.add_error("kernel-pointer", function.span, message, "return the cell's value")
    elif is_handle(result):
        _reject_handle(report, result, function.span, f"the result of the kernel `{name}`")
    elif result != VOID:
        export_type(report, result, function.span, f"the kernel `{name}` returns it")
    for parameter in inputs:
        if isinstance(parameter.type, Pointer):
            message = f"the kernel input `{parameter.name}` cannot be a pointer"
            help = "take the cell by value, or remove `RS_KERNEL` to write an old-style kernel"
            report.add_error("kernel-pointer", parameter.span, message, help)
        elif is_handle(parameter.type):
            _reject_handle(report, parameter.type, parameter.span, f"the kernel input `{parameter.name}`")
        else:
            export_type(report, parameter.type, parameter.span, f"the kernel `{name}` takes it")

    signature = Signature.KERNEL | get_signature(specials)
    signature |= Signature.IN * bool(inputs) | Signature.OUT * (result != VOID)
    return ValidatedKernel(function, 0, signature, tuple(inputs), None, None, specials)


def _reject_handle(report: RuleReport, handle: Type, span: Span, subject: str) -> None:
    message = f"{subject} is one cell of an array, so it cannot be the handle {quote_type(handle)}"
    help = f"declare a global of type {quote_type(handle)}, and set it before the launch"
    report.add_error("kernel-handle", span, message, help)


def _check_input_count(report: RuleReport, function: FunctionDecl, inputs: Sequence[VariableDecl]) -> None:
    misnamed = [parameter for parameter in inputs if fixits.infer_axis(parameter)]
    if len(inputs) > 1 and report.unit.level not in api_levels.MULTIPLE_INPUTS:
        workaround, fix = "read the others from `rs_allocation` globals", None
        if misnamed and len(inputs) - len(misnamed) <= 1:
            workaround, fix = "name the coordinates `x` and `y`", fixits.rename_coordinates(report, function)
        report.require_level(api_levels.MULTIPLE_INPUTS, inputs[1].span, "a second input", workaround, fix)
    elif len(inputs) > api_levels.MAX_INPUTS:
        message = f"`{function.name}` has {len(inputs)} inputs, but the limit is {api_levels.MAX_INPUTS}"
        help = "read the others from `rs_allocation` globals with `rsGetElementAt_*`"
        report.add_error("too-many-inputs", inputs[api_levels.MAX_INPUTS].span, message, help)
    elif not inputs and function.type.result == VOID:
        feature = "a kernel with neither input nor result"
        report.require_level(api_levels.KERNELS_WITHOUT_CELLS, function.span, feature, "add either")
    elif len(misnamed) > 1:
        first, second = misnamed[:2]
        message = f"`{first.name}` and `{second.name}` are inputs, so each needs an allocation"
        help = "if they are meant to be coordinates, name them `x` and `y`"
        report.add_warning("coordinate-name", first.span, message, help, Label(second.span, "also an input"))


def _check_old_style_kernel(report: RuleReport, function: FunctionDecl) -> ValidatedKernel:
    name = function.name
    reason = "it is called `root`" if name == "root" else "its first parameter is a pointer"
    label = Label(function.span, f"an old-style kernel, because it is not `static` and {reason}")
    positional_axes = _infer_positional_axes(report, function)
    ordinary, specials = split_parameters(report, function, inferred=positional_axes)
    signature = get_signature(specials)
    if function.type.result != VOID:
        # The function was most likely not meant as a kernel of this style.
        help = "make it `static` if it is a helper; a kernel that returns its cell needs `RS_KERNEL`"
        message = f"`{name}` must return `void`, not {quote_type(function.type.result)}"
        report.add_error("old-kernel-result", function.span, message, help, label)

    roles = _assign_pointer_roles(report, function, ordinary, label)
    for bit, parameter in roles.items():
        signature |= bit
        assert isinstance(parameter.type, Pointer)
        if bit != Signature.USER_DATA and is_handle(parameter.type.target):
            _reject_handle(report, parameter.type.target, parameter.span, f"`*{parameter.name}`")
        elif parameter.type.target != VOID and not parameter.written_as_array:
            export_type(report, parameter.type, parameter.span, f"the kernel `{name}` takes it")

    if not ordinary and function.type.result == VOID:
        help = "add `const T *in` or `T *out`, or mark it `RS_KERNEL`"
        report.add_error(
            "old-kernel-cells", function.span, f"`{name}` has no input and no output", help, label
        )
    elif name != "root":
        report.require_level(
            api_levels.NAMED_KERNELS, function.span, "a kernel not named `root`", "rename it"
        )
    elif roles and signature not in _LEGACY_SIGNATURES:
        feature = "a kernel that skips one of `in, out, usrData, x, y`"
        report.require_level(
            api_levels.SKIPPED_PARAMETERS, function.span, feature, "declare those parameters"
        )

    inputs = (roles[Signature.IN],) if Signature.IN in roles else ()
    output, user_data = roles.get(Signature.OUT), roles.get(Signature.USER_DATA)
    return ValidatedKernel(function, 0, signature, inputs, output, user_data, specials)


def _infer_positional_axes(report: RuleReport, function: FunctionDecl) -> dict[VariableDecl, str]:
    """Infer `x` and `y` from the last one or two `uint32_t` parameters, as Android's early compilers did.

    A name that suggests an axis may contradict its position, so it is not inferred and is reported later.
    """
    values = [parameter for parameter in function.parameters if not isinstance(parameter.type, Pointer)]
    if not 0 < len(values) <= 2 or values != function.parameters[1:][-len(values) :]:
        return {}
    axes = {parameter: axis for parameter, axis in zip(values, "xy") if parameter.name != axis}
    if not axes or any(p.type != UINT or get_role(p) or fixits.infer_axis(p) for p in axes):
        return {}
    first, axis = next(iter(axes.items()))
    fix = fixits.rename_parameters(report, function, axes)
    if report.options.target_api is None:
        message = f"`{first.name}` is treated as the coordinate `{axis}` because of its position"
        report.add_warning("positional-coordinate", first.span, message, _COORDINATE_HELP, fix=fix)
    else:
        message = f"`{first.name}` is neither a pointer nor a special parameter"
        report.add_error("old-kernel-value", first.span, message, _COORDINATE_HELP, fix=fix)
    return axes


def _assign_pointer_roles(
    report: RuleReport, function: FunctionDecl, ordinary: Sequence[VariableDecl], label: Label
) -> dict[Signature, VariableDecl]:
    """Identify the input, output and user-data parameters."""
    roles: dict[Signature, VariableDecl] = {}
    for parameter in ordinary:
        if not isinstance(parameter.type, Pointer):
            continue
        if not parameter.type.const:
            bit, role_name = Signature.OUT, "output"
            help = "only the output points to non-`const` data; add `const`, or use a global"
        else:
            bit, role_name = Signature.USER_DATA if roles else Signature.IN, "user data"
            help = "an old-style kernel takes one input, one output and one user-data pointer; use a global"
        if bit in roles:
            message = f"`{function.name}` has too many pointer parameters: `{parameter.name}` has no role"
            first = Label(roles[bit].span, f"this is already the {role_name}")
            report.add_error("old-kernel-pointers", parameter.span, message, help, first, label)
        else:
            roles[bit] = parameter

    # A by-value parameter after a special parameter is already reported as `special-order`.
    first_special = next((p for p in function.parameters if get_role(p)), None)
    leading = function.parameters[: function.parameters.index(first_special) if first_special else None]
    values = [p for p in ordinary if p in leading and not isinstance(p.type, Pointer)]
    if values and function.type.result == VOID:
        _reject_value_parameters(report, function, values, label)
    return roles


def _reject_value_parameters(
    report: RuleReport, function: FunctionDecl, values: Sequence[VariableDecl], label: Label
) -> None:
    help, fix = "use a global for the value, or make the function `static` if it is a helper", None
    if all(map(fixits.infer_axis, values)):
        help, fix = _COORDINATE_HELP, fixits.rename_coordinates(report, function)
    message = f"`{values[0].name}` is neither a pointer nor a special parameter"
    others = [Label(parameter.span, "nor is this") for parameter in values[1:]]
    report.add_error("old-kernel-value", values[0].span, message, help, *others, label, fix=fix)


def _check_static_locals(report: RuleReport, kernels: Sequence[FunctionDecl]) -> None:
    for owner, declaration in report.get_nodes(tree.DeclareStatement):
        variable = declaration.variable
        if variable.has_static_storage and not variable.const and not variable.external and owner in kernels:
            message = f"the kernel `{owner.name}` cannot have the static variable `{variable.name}`"
            help = "all work items would share it; remove `static`, or add `const`"
            report.add_error("static-in-kernel", variable.span, message, help)


def _check_unique_names(report: RuleReport, kernels: Sequence[FunctionDecl]) -> None:
    by_name: dict[str, FunctionDecl] = {}
    for function in kernels:
        if (other := by_name.setdefault(function.name, function)) is not function:
            message = f"there are two kernels called `{function.name}`"
            help = "the host launches a kernel by name; rename one"
            report.add_error(
                "overloaded-kernel", function.span, message, help, Label(other.span, "the first")
            )
