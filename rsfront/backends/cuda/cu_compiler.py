"""Compiles the device code of a `.cu` file, and translates NVRTC's log into diagnostics."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rsfront.abi import cu_interface, serialization
from rsfront.backends.cuda import nvrtc
from rsfront.diagnostics.diagnostic import Diagnostic, Label, SourceFile, Span
from rsfront.errors import DeviceError
from rsfront.language.cuda_toolkit import find_nvidia_include_dirs, get_header_versions
from rsfront.language.type_layout import pack_parameters
from rsfront.support import disk_cache

_OPTIONS = (
    "-std=c++20",
    "--device-int128",
    # Host code has been stripped. The remaining unannotated functions are `constexpr` or lambdas.
    "-default-device",
    # Redefined macros, host pragmas, and declarations that only host code may have used.
    "-diag-suppress=47,161,177,550",
)
_MESSAGE = re.compile(
    r"^(?=\S.*\(\d+\): (?:catastrophic |internal )?(?:error|warning)|ptxas .*(?:error|fatal))", re.M
)
_HEADING = re.compile(r"(.*?)\((\d+)\): ([\w ]+?)(?: #[\w-]+)?: (.*)")
_AT_END = re.compile(r"^At end of source: (.*)\n(.*\(\d+\)): note.*", re.M)  # the note has the location
_CARET = re.compile(r"^  (.*)\n  ([ \t]*)\^$", re.M)
_INSTANTIATION = re.compile(
    r"instantiation of (?:class )?\"([^\"]*)\"(?:(?!instantiation of)(?s:.))*?at line (\d+)(?: of (.*))?"
)
_ENTRY = re.compile(r"\.entry ([\w$]+)\s*(?:\((.*?)\))?([^{;]*)\{", re.S)
_PARAMETER = re.compile(r"\.param (?:\.align (\d+) )?\.[a-z]+(\d+)[^,\[]*(?:\[(\d+)\])?")


@dataclass(frozen=True)
class CompiledKernel:
    """A kernel as NVRTC compiled it."""

    symbol: str
    launch_bound: int | None  # threads in a block
    resources: nvrtc.ResourceUsage


@dataclass(frozen=True)
class CuBinary:
    cubin: bytes
    ptx: str
    log: str
    entries: dict[str, CompiledKernel]  # by clang's symbol
    variables: dict[str, str]  # symbols, by name


@dataclass(frozen=True)
class CuImage:
    """A compiled binary with the interface that the runtime needs to launch its kernels."""

    exports: cu_interface.CuExports
    kernels: list[cu_interface.CuKernelDecl]
    binary: CuBinary
    names: dict[str, list[str]]  # each kernel's Python parameter names, by clang's symbol


def get_toolchain_versions() -> object:
    """The versions of NVRTC and the CUDA headers, for cache keys."""
    return nvrtc.get_version(), get_header_versions()


def compile_device_code(
    code: cu_interface.CuDeviceSource,
    kernels: Sequence[cu_interface.CuKernelDecl],
    variables: Sequence[cu_interface.CuVariableDecl],
    arch: str,
) -> CuBinary:
    """Compiles `code` for `arch`. Raises NvrtcError if the source has errors."""
    expressions = [symbol_source.name_expression for symbol_source in kernels] + [
        f"&{symbol_source.name}" for symbol_source in variables
    ]

    def compile_uncached() -> bytes:
        options = [*_OPTIONS, *(f"-I{directory}" for directory in find_nvidia_include_dirs())]
        output = nvrtc.compile_cuda(
            code.text, arch, name="rsfront", options=options, headers=code.headers, expressions=expressions
        )
        return serialization.to_bytes(output)

    # Checking a file and loading its module request the same compilation.
    compiled = serialization.from_bytes(
        disk_cache.get_or_create(
            disk_cache.compute_key(code, expressions, arch, get_toolchain_versions()), compile_uncached
        )
    )
    headings = {symbol: rest for symbol, *rest in _ENTRY.findall(compiled.ptx)}
    entries = {}
    for kernel in kernels:
        symbol = compiled.symbols[kernel.name_expression]
        parameters, directives = headings.get(symbol, (None, ""))
        if parameters is None or _parse_parameter_layout(parameters) != _get_expected_layout(kernel):
            raise DeviceError(
                f"NVRTC and clang disagree on the parameters of {kernel}, so it cannot be launched safely"
            )
        bound = re.search(r"\.maxntid (\d+)", directives)
        entries[kernel.mangled_name] = CompiledKernel(
            symbol, bound and int(bound[1]), compiled.resources[symbol]
        )
    symbols = {symbol_source.name: compiled.symbols[f"&{symbol_source.name}"] for symbol_source in variables}
    return CuBinary(compiled.cubin, compiled.ptx, compiled.log, entries, symbols)


def _parse_parameter_layout(parameters: str) -> list[tuple[int, int]]:
    """The offset and size of each parameter that PTX declares."""
    layout, end = [], 0
    for align, bits, count in _PARAMETER.findall(parameters):
        size = int(bits) // 8 * int(count or 1)
        layout.append((end + -end % int(align or size), size))
        end = sum(layout[-1])
    return layout


def _get_expected_layout(kernel: cu_interface.CuKernelDecl) -> list[tuple[int, int]]:
    packed = pack_parameters((parameter.name, parameter.type) for parameter in kernel.parameters)
    return [(field.offset, field.type.size) for field in packed.fields]


def parse_diagnostics(
    log: str, files: Mapping[str, SourceFile], kernel_spans: Mapping[str, Span]
) -> Iterator[Diagnostic]:
    """`files` is keyed by NVRTC's file names, with the main file first. `kernel_spans` is keyed by symbol."""
    start = Span(next(iter(files.values())), 0, 0)
    reported = set()
    for message in _MESSAGE.split(_AT_END.sub(r"\2: \1", log.replace("\0", "\n")))[1:]:
        first, _, rest = message.partition("\n")
        if not (heading := _HEADING.match(first)):
            symbol = next((token for token in re.findall(r"'(\w+)'", first) if token in kernel_spans), "")
            if "aborted" not in first:
                text = re.split(r"(?:error|fatal) *: ", first)[-1]
                yield Diagnostic(
                    "cuda-error", "error", _normalize_quotes(text), kernel_spans.get(symbol, start)
                )
            continue
        name, line, kind, text = heading.groups()
        caret = _CARET.search(rest)
        continuation = rest[: caret.start() if caret else 0].split("\n")
        text = _normalize_quotes("; ".join([text, *filter(None, map(str.strip, continuation))]))
        labels = [
            Label(_locate_token(files[file], int(number), None), f"instantiates `{template}`")
            for template, number, file_name in _INSTANTIATION.findall(rest)
            if (file := file_name.strip() or name) in files
        ]
        if name in files:
            span = _locate_token(files[name], int(line), caret and len(caret[2]))
        elif kind == "warning":
            continue
        else:  # in an NVIDIA header, or in generated code
            span = labels.pop(0).span if labels else start
            if span in reported:
                continue
            reported.add(span)
            text += f" (in {name.rpartition('/include/')[2]}, line {line})" * ("/" in name)
        if kind == "warning":
            yield Diagnostic("cuda-warning", "warning", text, span, tuple(labels))
        else:
            yield Diagnostic("cuda-error", "error", text, span, tuple(labels))


def _normalize_quotes(text: str) -> str:
    return re.sub(r"\"([^\"]*)\"|(?<!\w)'([^']*)'", lambda match: f"`{match[1] or match[2] or ''}`", text)


def _locate_token(file: SourceFile, line: int, column: int | None) -> Span:
    """The token at the byte offset `column` of `line`, or else the first token of the line."""
    start = min(file.get_line_start(line) + (column or 0), file.get_line_start(line + 1))
    token = re.compile(rb"[ \t]*(\w+|\S?)").match(file.data, start)
    assert token
    return Span(file, *token.span(1))
