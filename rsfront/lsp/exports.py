"""Hover text for exported declarations: the slot, the signature and an example of use from Python."""

from collections.abc import Sequence

from rsfront.abi.kernel_signature import Signature
from rsfront.diagnostics.diagnostic import Span
from rsfront.language import descriptions
from rsfront.lsp.document_analysis import DocumentAnalysis
from rsfront.lsp.markdown import escape_text, format_code_block, join_paragraphs
from rsfront.lsp.navigation import FileOffset, get_file_offset
from rsfront.reflect.names import Namer
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate.exports import ValidatedKernel, ValidatedReduction, ValidatedScript


def list_launchables(script: ValidatedScript) -> list[ValidatedKernel | ValidatedReduction]:
    return [*script.kernels, *script.reductions]


def find_kernel_at(analysis: DocumentAnalysis, location: FileOffset) -> ValidatedKernel | None:
    kernels = analysis.exports.kernels if analysis.exports else ()
    return next(
        (
            kernel
            for kernel in kernels
            if get_file_offset(analysis.snapshot, kernel.function.span) == location
        ),
        None,
    )


def describe_export(analysis: DocumentAnalysis, location: FileOffset) -> str:
    """Return Markdown for the declaration at `location`, or "" if it is not exported."""
    script = analysis.exports
    if script is None:
        return ""

    def is_at_location(span: Span) -> bool:
        return get_file_offset(analysis.snapshot, span) == location

    if kernel := find_kernel_at(analysis, location):
        return _describe_kernel(analysis, script, kernel)
    for reduction in script.reductions:
        if is_at_location(reduction.accumulator.span):
            return _describe_reduction(analysis, script, reduction)
    for launchable in list_launchables(script):
        for role, parameter in launchable.specials._asdict().items():
            if parameter and is_at_location(parameter.span):
                return descriptions.SPECIAL_PARAMETERS[role]
    for slot, function in enumerate(script.invokables):
        if is_at_location(function.span):
            arguments = ", ".join(_get_argument_names(function.parameters))
            call = f"s.{_get_attribute_name(script, function.name)}({arguments})"
            return join_paragraphs(f"Invokable in slot {slot}.", _format_python_example(analysis, call))
    for slot, variable in enumerate(script.variables):
        if is_at_location(variable.span):
            return f"Exported in slot {slot}, as `s.{_get_attribute_name(script, variable.name)}` in Python."
    return (
        "Runs once, when the script is created." if script.init and is_at_location(script.init.span) else ""
    )


def describe_reduction_at(analysis: DocumentAnalysis, span: Span) -> str:
    """Return Markdown for the reduction that `span` names in a pragma, or "" if it names none."""
    script = analysis.exports
    line_start = span.file.get_line_start(span.file.get_position(span.start)[0])
    if script and b"pragma" in span.file.data[line_start : span.start]:
        return next(
            (
                _describe_reduction(analysis, script, reduction)
                for reduction in script.reductions
                if reduction.name == span.text
            ),
            "",
        )
    return ""


def _describe_kernel(analysis: DocumentAnalysis, script: ValidatedScript, kernel: ValidatedKernel) -> str:
    shape = "(height, width)" if Signature.Y in kernel.signature else "(width,)"
    if Signature.Z in kernel.signature:
        shape = "(depth, height, width)"
    arguments = _get_argument_names(kernel.inputs) or [f"shape={shape}"]
    arguments += ["user_data=..."] * bool(kernel.user_data)
    call = f"s.{_get_attribute_name(script, kernel.function.name)}({', '.join(arguments)})"
    call = f"out = {call}" if Signature.OUT in kernel.signature else call
    return join_paragraphs(
        _describe_launch(f"Kernel in slot {kernel.slot}", kernel), _format_python_example(analysis, call)
    )


def _describe_reduction(
    analysis: DocumentAnalysis, script: ValidatedScript, reduction: ValidatedReduction
) -> str:
    call = (
        "result = "
        f"s.{_get_attribute_name(script, reduction.name)}({', '.join(_get_argument_names(reduction.inputs))})"
    )
    title = f"Reduction {escape_text(reduction.name)} to `{reduction.result}`, in slot {reduction.slot}"
    return join_paragraphs(_describe_launch(title, reduction), _format_python_example(analysis, call))


def _describe_launch(title: str, launchable: ValidatedKernel | ValidatedReduction) -> str:
    bits = " | ".join(f"{bit.name} (0x{bit:02X})" for bit in launchable.signature) or "no bits"
    block = (
        "{} x {} threads".format(*launchable.block_size) if launchable.block_size else "chosen at each launch"
    )
    return f"- {title}\n- Signature `0x{launchable.signature:02X}`: `{bits}`\n- Block size on a GPU: {block}"


def _get_attribute_name(script: ValidatedScript, name: str) -> str:
    functions = (*script.invokables, *(kernel.function for kernel in script.kernels))
    exported: list[VariableDecl | FunctionDecl | ValidatedReduction] = [
        *script.variables,
        *functions,
        *script.reductions,
    ]
    return Namer(export.name for export in exported)(name)


def _get_argument_names(parameters: Sequence[VariableDecl]) -> list[str]:
    namer = Namer((parameter.name for parameter in parameters), ["self"])
    return [namer(parameter.name) for parameter in parameters]


def _format_python_example(analysis: DocumentAnalysis, call: str) -> str:
    name = analysis.path.name.replace("\\", "\\\\").replace('"', '\\"')
    return format_code_block(f's = rsfront.load("{name}")\n{call}', "python")
