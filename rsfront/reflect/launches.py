"""Builds the template data for the generated classes that give kernels and reductions typed signatures."""

from typing import Literal, NamedTuple

from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.abi.kernel_signature import Signature
from rsfront.language.types import Type
from rsfront.reflect import python_formatting
from rsfront.reflect.annotations import format_array_annotation, format_value_annotations
from rsfront.reflect.names import Namer, name_parameters

_RESERVED = ("out", "run", "shape", "stream", "user_data", "x", "y", "z", "halo", "options")

_ArrayKind = Literal["array", "allocation", "gpu", "either"]
_Inputs = list[tuple[str, Type]]


class CallSignature(NamedTuple):
    """One signature of `__call__`."""

    parameters: list[str]
    result: str
    comment: str = ""


class LaunchClass(NamedTuple):
    export: ExportedKernel | ExportedReduction
    heading: str
    summary: str
    overloads: list[CallSignature]
    call: CallSignature
    body: list[str]

    @property
    def signature(self) -> str:
        bits = (str(bit.name).lower().replace("_", " ") for bit in Signature(self.export.signature))
        return f"0x{self.export.signature:02X}  # {', '.join(bits) or 'none'}"


def _format_annotation(element: Type, kind: _ArrayKind) -> str:
    array = format_array_annotation(element)
    either = array.replace("AnyArray", "Cells").replace("Array", "CellsOf")
    kinds = {"array": array, "allocation": "rsfront.Allocation", "gpu": "generated.GpuArray"}
    return kinds.get(kind, either)


def _format_inputs(inputs: _Inputs, kind: _ArrayKind) -> list[str]:
    return ["self", *(f"{name}: {_format_annotation(element, kind)}" for name, element in inputs), "*"]


def _format_options(takes_halo: bool) -> list[str]:
    ranges = [f"{axis}: generated.Range = None" for axis in "xyz"]
    return [*ranges, *["halo: generated.Halo = None"] * takes_halo, "stream: generated.Stream = None"]


def _format_dispatch(method: str, takes_halo: bool) -> str:
    if takes_halo:
        return f"run = self.{method} if stream is halo is None else self._on(stream, halo)"
    return f"run = self.{method} if stream is None else self._on(stream)"


def _format_types(inputs: _Inputs) -> str:
    return ", ".join(str(element) for _, element in inputs)


def build_kernel_class(
    kernel: ExportedKernel, name: str, takes_halo: bool, base: str = "generated.Kernel"
) -> LaunchClass:
    inputs, output = name_parameters(kernel.inputs, _RESERVED), kernel.output

    def make_signature(
        input_kind: _ArrayKind, output_kind: _ArrayKind, options: list[str], needs_out: bool = False
    ) -> CallSignature:
        parameters, result = (
            _format_inputs(inputs, input_kind),
            _format_annotation(output, output_kind) if output else "None",
        )
        if output:
            parameters.append(f"out: {result}" if needs_out else f"out: {result} | None = None")
        if not inputs:
            parameters.append("shape: generated.Shape | None = None")
        if kernel.user_data:
            parameters.append("user_data: generated.UserData = None")
        # An Allocation input selects a later overload, which type checkers report as overlapping this one.
        overlaps = inputs and input_kind == "array"
        return CallSignature(
            parameters + options, result, "  # type: ignore[overload-overlap]" if overlaps else ""
        )

    unpacked = [f"**options: Unpack[generated.{'HaloOptions' if takes_halo else 'LaunchOptions'}]"]
    overloads = [
        make_signature("array", "array", unpacked),
        *([make_signature("either", "array", unpacked, needs_out=True)] if inputs else []),
        make_signature("either", "allocation", unpacked, needs_out=not inputs),
        make_signature("either", "gpu", unpacked, needs_out=True),
    ]
    names = [name for name, _ in inputs]
    arguments: list[python_formatting.Item] = [names, "out" if output else "None", "x", "y", "z"]
    if kernel.user_data:
        arguments += ["None" if inputs else "shape", "user_data"]
    elif not inputs:
        arguments.append("shape")
    implementation = make_signature("either", "either", _format_options(takes_halo))
    body = [
        _format_dispatch("_launch", takes_halo),
        python_formatting.format_call(arguments, "return run" if output else "run", 8),
    ]
    if output:
        # Catches an output passed positionally, as in Java. Type checkers see only the overloads.
        surplus = Namer((), names)("surplus")
        implementation.parameters[implementation.parameters.index("*")] = f"*{surplus}: object"
        body[:0] = f"if {surplus}:", f"    raise self._make_arity_error({surplus})"
    return LaunchClass(
        kernel,
        python_formatting.format_call([base], f"class {name}", 0, ":"),
        f"For each cell: takes {_format_types(inputs) or 'nothing'}, returns {output or 'nothing'}.",
        overloads if output else [],
        implementation,
        body,
    )


def build_reduction_class(reduction: ExportedReduction, name: str, takes_halo: bool) -> LaunchClass:
    inputs, result = (
        name_parameters(reduction.inputs, _RESERVED),
        format_value_annotations(reduction.result)[0],
    )
    arguments = [[input_name for input_name, _ in inputs], "x", "y", "z"]
    return LaunchClass(
        reduction,
        python_formatting.format_call([f"generated.Reduction[{result}]"], f"class {name}", 0, ":"),
        f"Reduces cells of {_format_types(inputs)} to one {reduction.result}.",
        [],
        CallSignature(_format_inputs(inputs, "either") + _format_options(takes_halo), result),
        [_format_dispatch("_reduce", takes_halo), python_formatting.format_call(arguments, "return run", 8)],
    )
