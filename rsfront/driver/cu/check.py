"""Checks a `.cu` file: parses it, validates its exports, and compiles the function bodies with NVRTC."""

# `rsfront check` needs neither.
__lazy_modules__ = ["rsfront.frontend.bundle", "rsfront.reflect.cu_module"]

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from types import MappingProxyType

from rsfront.abi import cu_interface
from rsfront.backends.cuda import cu_compiler, nvrtc
from rsfront.diagnostics.diagnostic import Diagnostic, Span, has_errors
from rsfront.diagnostics.errors import CompileError
from rsfront.driver.check import CheckResult
from rsfront.errors import DeviceError
from rsfront.frontend.bundle import create_bundle
from rsfront.frontend.cuda import host_code_stripper
from rsfront.frontend.cuda.parse import ParsedCuFile, parse_cu_file
from rsfront.frontend.source_inputs import SourceInputs, load_inputs
from rsfront.language.cuda_toolkit import DEFAULT_ARCH, find_nvidia_include_dirs
from rsfront.language.options import Options
from rsfront.reflect.cu_module import render_module
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.validate.cu import validate_foreach

_NVRTC_INSTALL_COMMAND = "pip install 'rsfront[nvrtc]'"


@dataclass(frozen=True)
class CuCheckResult(CheckResult):
    """`script` is always None, because CUDA C++ is not lowered to IR."""

    parsed: ParsedCuFile
    binary: cu_compiler.CuBinary | None  # None if there are errors, or no NVRTC

    def require_exports(self) -> cu_interface.CuExports:
        """Returns the exports, or raises CompileError."""
        if has_errors(self.diagnostics):
            raise CompileError(self.diagnostics)
        return self.parsed.exports


def check_cu_file(
    path: str | PathLike[str],
    options: Options,
    contents: Mapping[Path, bytes] = MappingProxyType({}),
    arch: str = DEFAULT_ARCH,
) -> CuCheckResult:
    """The counterpart of `check_script` for a `.cu` or `.cuh` file. It needs no GPU."""
    parsed = parse_and_validate(load_inputs(Path(path), options, contents), options, arch)
    diagnostics, binary = list(parsed.unit.diagnostics), None
    if parsed.code and not has_errors(diagnostics):
        try:
            nvrtc.get_version()
        except DeviceError:
            message = "function bodies were not checked, because NVRTC is not installed"
            start = Span(parsed.unit.files[0], 0, 0)
            diagnostics += [
                Diagnostic("cuda-warning", "warning", message, start, help=_NVRTC_INSTALL_COMMAND),
                *parsed.fallback_errors,
            ]
        else:
            try:
                binary = compile_device_code(parsed, parsed.code, parsed.exports.kernels, arch)
                diagnostics += _parse_nvrtc_log(parsed, binary.log)
            except CompileError as error:
                diagnostics += error.diagnostics
    if not has_errors(diagnostics):
        diagnostics = _require_usable_kernel(parsed, diagnostics)
    result = CuCheckResult(parsed.unit, None, [], parsed, binary).add_diagnostics(diagnostics, options)
    assert isinstance(result, CuCheckResult)
    return result


def _require_usable_kernel(parsed: ParsedCuFile, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Turns the warnings about omitted kernels into errors if no kernel remains."""
    if parsed.exports.families or parsed.exports.foreach:
        return diagnostics
    # A header normally declares kernels that another file defines.
    is_header = parsed.exports.file.lower().endswith(".cuh")
    warnings = [item.warning for item in parsed.omitted_kernels if item.is_defined or not is_header]
    return [
        replace(item, code="no-usable-kernel", severity="error", message=f"no usable kernel: {item.message}")
        if item in warnings
        else item
        for item in diagnostics
    ]


def generate_cu_module(result: CheckResult, options: Options) -> str:
    """Returns the text of the file's Python module, or raises CompileError."""
    assert isinstance(result, CuCheckResult)
    with allow_deep_recursion():
        return render_module(result.require_exports(), create_bundle(result.unit, options), options)


@allow_deep_recursion()
def parse_and_validate(
    inputs: SourceInputs, options: Options, arch: str, instance: str = "", only_foreach: bool = False
) -> ParsedCuFile:
    """Runs the checks that need no NVRTC. The arguments are those of `parse_cu_file`."""
    parsed = parse_cu_file(inputs, options, arch, instance, only_foreach)
    if parsed.code:
        parsed.exports.foreach, parsed.unit.diagnostics = validate_foreach(parsed.unit, options)
    return parsed


def compile_device_code(
    parsed: ParsedCuFile,
    code: cu_interface.CuDeviceSource,
    kernels: list[cu_interface.CuKernelDecl],
    arch: str,
) -> cu_compiler.CuBinary:
    """Runs NVRTC, and raises its errors as CompileError."""
    try:
        return cu_compiler.compile_device_code(code, kernels, parsed.exports.variables, arch)
    except nvrtc.NvrtcError as error:
        if not has_errors(diagnostics := _parse_nvrtc_log(parsed, error.log)):
            diagnostics.append(
                Diagnostic("cuda-error", "error", error.log or str(error), Span(parsed.unit.files[0], 0, 0))
            )
        raise CompileError(diagnostics) from None


def _parse_nvrtc_log(parsed: ParsedCuFile, log: str) -> list[Diagnostic]:
    files = {
        host_code_stripper.get_nvrtc_name(index, file): file for index, file in enumerate(parsed.unit.files)
    }
    return [
        replace(diagnostic, help=_suggest_fix(parsed, diagnostic))
        for diagnostic in cu_compiler.parse_diagnostics(log, files, parsed.locations)
    ]


def _suggest_fix(parsed: ParsedCuFile, error: Diagnostic) -> str | None:
    if "open source file `curand" in error.message:
        return "cuRAND's headers come with: pip install nvidia-curand"
    if "open source file" in error.message and not find_nvidia_include_dirs():
        return f"NVIDIA's headers come with: {_NVRTC_INSTALL_COMMAND}"
    if error.message.endswith("is undefined") and error.span.text in parsed.host_names:
        return f"`{error.span.text}` belongs to the host; mark it `__device__`"
    # A library's include directory is named after its namespace, as in <thrust/reduce.h>.
    if names := [f"<{name}>" for name in parsed.skipped_headers if name.startswith(f"{error.span.text}/")]:
        return f"host headers are skipped, so kernels cannot use {', '.join(names)}"
    if error.message.endswith("is undefined"):
        return f"if the host program defines `{error.span.text}` as a macro, pass it with -D or `defines=`"
    if "Unresolved extern" in error.message:
        return "a file is not linked with any other, so define the function in it or in a header"
    return "this is NVRTC's warning; -Wno-cuda-warning hides it" if error.severity == "warning" else None
