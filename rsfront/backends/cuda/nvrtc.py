"""Compiles CUDA C++ to a cubin with NVRTC, which needs no GPU and does not initialize the driver."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rsfront.errors import DeviceError

_DEFAULT_OPTIONS = (
    # NVRTC's cache initializes the driver, which breaks later forks, and its hits have no resource report.
    "--no-cache",
    "--ptxas-options=-v",
    # Profilers and sanitizers can then name source lines. The machine code is the same.
    "-lineinfo",
)
# Any other status is a failure of the machine or the installation, not an error in the source.
_SOURCE_ERRORS = ("NVRTC_ERROR_COMPILATION", "NVRTC_ERROR_INVALID_OPTION")
_REPORT_LINE = re.compile(r"^ptxas (info +:| +\.) .*\n?", re.MULTILINE)


class NvrtcError(DeviceError):
    """NVRTC rejected a program. `log` contains its messages."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


@dataclass(frozen=True)
class ResourceUsage:
    """A function's resource usage, from ptxas. Sizes are bytes per thread, but `shared` is per block.

    `registers` and `shared` are reported for kernels only, and include the functions they call.
    """

    registers: int
    stack_frame: int
    spill_stores: int
    spill_loads: int
    shared: int
    local: int  # Stack size, including callees. Recursion needs more, by an amount unknown to ptxas.


@dataclass(frozen=True)
class NvrtcOutput:
    cubin: bytes
    ptx: str
    log: str  # Warnings only: the resource report is removed.
    resources: Mapping[str, ResourceUsage]  # By mangled name.
    symbols: Mapping[str, str] = field(default_factory=dict)  # Mangled names, by name expression.


def get_version() -> tuple[int, int]:
    """NVRTC's major and minor version. Raises DeviceError if it is not installed."""
    major, minor = _call_nvrtc("Version")
    return major, minor


def list_architectures() -> list[str]:
    """The architectures that this NVRTC supports, oldest first."""
    (numbers,) = _call_nvrtc("GetSupportedArchs")
    return [f"sm_{number}" for number in sorted(numbers)]


def compile_cuda(
    source: str,
    arch: str,
    *,
    name: str = "kernel.cu",
    options: Sequence[str] = (),
    headers: Mapping[str, str] = {},
    expressions: Sequence[str] = (),
) -> NvrtcOutput:
    """Compile `source` for a GPU such as "sm_90". `headers` maps names in #include lines to their text.

    `expressions` are addresses such as `&scale<float>`. Each is instantiated, and its symbol is reported.
    """
    supported = list_architectures()
    # The suffix "a" or "f" enables the instructions of one architecture or one family.
    if re.sub("[af]$", "", arch) not in supported:
        major, minor = get_version()
        raise DeviceError(
            f"NVRTC {major}.{minor} cannot compile for {arch!r}; it knows {', '.join(supported)}"
        )

    texts = [_to_c_string(text, header) for header, text in headers.items()]
    names = [_to_c_string(header, "a header name") for header in headers]
    flags = [_to_c_string(flag, "an option") for flag in (f"-arch={arch}", *_DEFAULT_OPTIONS, *options)]
    (program,) = _call_nvrtc(
        "CreateProgram", _to_c_string(source, name), _to_c_string(name, "name"), len(names), texts, names
    )
    try:
        for expression in expressions:
            _call_nvrtc("AddNameExpression", program, _to_c_string(expression, "a name"))
        (status,) = _load_bindings().nvrtcCompileProgram(program, len(flags), flags)
        report = _decode_output(_get_output(program, "ProgramLog"))
        log = _REPORT_LINE.sub("", report).strip()
        if status:
            message = f"NVRTC could not compile {name}:\n{log or status.name}"
            raise (
                NvrtcError(message, log) if status.name in _SOURCE_ERRORS else _create_error(status, message)
            )
        symbols = {
            expression: _decode_output(
                *_call_nvrtc("GetLoweredName", program, _to_c_string(expression, "a name"))
            )
            for expression in expressions
        }
        ptx = _decode_output(_get_output(program, "PTX"))
        return NvrtcOutput(_get_output(program, "CUBIN"), ptx, log, _parse_resources(report), symbols)
    finally:
        _call_nvrtc("DestroyProgram", program)


@functools.cache
def _load_bindings() -> Any:
    try:
        from cuda.bindings import nvrtc  # noqa: PLC0415

        nvrtc.nvrtcVersion()  # The library itself loads at the first call.
    except (ImportError, RuntimeError) as error:
        raise DeviceError(
            "NVRTC, the CUDA compiler, is missing; get it with: pip install 'rsfront[nvrtc]'"
        ) from error
    return nvrtc


def _call_nvrtc(function: str, *arguments: object) -> list[Any]:
    status, *results = getattr(_load_bindings(), f"nvrtc{function}")(*arguments)
    if status:
        raise _create_error(status, f"nvrtc{function} failed: {status.name}")
    return list(results)


def _create_error(status: Any, message: str) -> Exception:
    return MemoryError(message) if status.name == "NVRTC_ERROR_OUT_OF_MEMORY" else DeviceError(message)


def _get_output(program: object, kind: str) -> bytes:
    (size,) = _call_nvrtc(f"Get{kind}Size", program)
    buffer = bytearray(size)
    if size:
        _call_nvrtc(f"Get{kind}", program, buffer)
    return bytes(buffer)


def _to_c_string(text: str, description: str) -> bytes:
    if "\0" in text:
        raise NvrtcError(f"{description} contains a NUL character at index {text.index(chr(0))}")
    return text.encode(errors="surrogateescape")


def _decode_output(output: bytes) -> str:
    return output.rstrip(b"\0").decode(errors="replace")


def _parse_resources(report: str) -> dict[str, ResourceUsage]:
    def parse_count(text: str, label: str) -> int:
        match = re.search(rf"(\d+) {label}", text)
        return int(match[1]) if match else 0

    resources = {}
    for section in report.split(": Function properties for ")[1:]:
        function, _, text = section.partition("\n")
        frame = parse_count(text, "bytes stack frame")
        resources[function.strip()] = ResourceUsage(
            registers=parse_count(text, "registers"),
            stack_frame=frame,
            spill_stores=parse_count(text, "bytes spill stores"),
            spill_loads=parse_count(text, "bytes spill loads"),
            shared=parse_count(text, "bytes smem"),
            local=max(frame, parse_count(text, "bytes cumulative stack size")),
        )
    return resources
