"""Parses a `.cu` file into its exports and device code. Clang reads declarations; NVRTC checks bodies."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from rsfront.abi import cu_interface
from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile, Span
from rsfront.frontend import includes, pragmas, prelude
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import cursors, raw_diagnostics
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.frontend.clang.translation_unit import KEEP_GOING, RECORD_MACROS, SKIP_BODIES
from rsfront.frontend.cuda import headers, host_code_stripper
from rsfront.frontend.cuda.declaration_splitter import DeclarationSlice, SliceIndex
from rsfront.frontend.cuda.declarations import PROBE_NAME, ExportReader, OmittedKernel
from rsfront.frontend.cuda.preprocessor_record import PreprocessorRecord
from rsfront.frontend.header_search import read_tested_headers
from rsfront.frontend.lexer import split_cxx_tokens
from rsfront.frontend.parser_base import ClangInvocation, ClangParser
from rsfront.frontend.preflight import complexity_estimate, input_checks
from rsfront.frontend.source_inputs import SourceInputs
from rsfront.language import api_levels
from rsfront.language.cuda_toolkit import find_nvidia_include_dirs
from rsfront.language.options import Options
from rsfront.syntax.tree import TranslationUnit

_DIALECT_FLAGS = (
    *("-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80", "-nocudainc", "-nocudalib", "-std=c++20"),
    # NVRTC predefines no host compiler macros, and clang must take the same `#if` branches.
    *("-target", "x86_64-linux-gnu", "-nostdinc", "-undef"),
    *("-ferror-limit=0", "-fno-spell-checking", "-fparse-all-comments"),
    *("-Wno-everything", "-Wunknown-pragmas", "-Xclang", "-disable-pragma-debug-crash"),
)
# Holds the builtin headers, the user's file and the probes. Its name must differ from the user's file's.
_WRAPPER_PATH = os.path.join(prelude.DIRECTORY, "__rs_wrapper.cu")
_HOST_MACROS = ("__linux", "__linux__", "__unix", "__unix__", "__x86_64__")
_MAX_TEMPLATE_DEPTH = 4
_REDEFINITION = re.compile(r"redefinition|conflicts with")
# A skipped host header cannot cause errors of these categories.
_RELIABLE_CATEGORIES = ("User-Defined Issue", "Lexical or Preprocessor Issue")


@dataclass
class ParsedCuFile:
    """The result of parsing a `.cu` file."""

    unit: TranslationUnit  # its functions are the foreach kernels
    exports: cu_interface.CuExports
    code: cu_interface.CuDeviceSource | None = None  # None if the file was rejected
    instance: cu_interface.CuKernelDecl | str = ""  # the requested template instance, or an error message
    locations: dict[str, Span] = field(default_factory=dict)  # of kernels, by mangled name and by name
    host_names: Collection[str] = ()  # of the functions and variables that were stripped as host code
    fallback_errors: Sequence[Diagnostic] = ()  # clang's errors, to report if NVRTC is unavailable
    omitted_kernels: Sequence[OmittedKernel] = ()
    skipped_headers: Sequence[str] = ()


def parse_cu_file(
    inputs: SourceInputs, options: Options, arch: str, instance: str = "", only_foreach: bool = False
) -> ParsedCuFile:
    """Parse for `arch`. `instance`, such as `sum<float>`, or `only_foreach` strips all other kernels."""
    return _CudaParser(inputs, options, arch, instance, only_foreach).parse_file()


class _CudaParser(ClangParser):
    def __init__(
        self, inputs: SourceInputs, options: Options, arch: str, instance: str, only_foreach: bool
    ) -> None:
        include_dirs = [path for path in inputs.include_dirs if not headers.is_system_directory(path)]
        super().__init__(inputs._replace(include_dirs=include_dirs), options, api_levels.LATEST)
        self.options, self.instance, self.only_foreach = options, instance, only_foreach
        # `#include` has no escape sequences, so clang gets the main file under a name that needs none.
        directory, name = os.path.split(self.main_path)
        self.includable_path = os.path.join(directory, re.sub(r'["\\\r\n]', "__rs_", name))
        self.main_aliases = _WRAPPER_PATH, self.includable_path
        self.system_dirs += tuple(find_nvidia_include_dirs())
        if not os.path.exists(self.main_path):
            self.forwarding_headers |= includes.forward_absolute_paths(self.files)
        self.arch_number = int(re.sub(r"\D", "", arch) or 0) * 10
        self.redefined_names: set[str] = set()  # builtin typedefs that the file declares itself
        self.nvidia_includes: str | None = None  # set once NVIDIA's own headers are needed
        self.instantiated_classes: list[str] = []  # template instances whose layouts are needed

    def build_invocation(self) -> ClangInvocation:
        lines = [f"#define __CUDA_ARCH__ {self.arch_number}\n"]
        lines.append(headers.read_builtin_header("builtin.h", self.redefined_names))
        arguments = [*_DIALECT_FLAGS, "-U__CUDA_ARCH__", *(f"-I{path}" for path in self.search_dirs)]
        if self.nvidia_includes is not None:
            arguments += [
                "-D__RS_NVIDIA_HEADERS",
                *(f"-isystem{path}" for path in find_nvidia_include_dirs()),
            ]
            lines.append(self.nvidia_includes)
        lines.append(headers.read_builtin_header("standard.h", self.redefined_names))
        lines += [*(f"#define {name} 1\n" for name in _HOST_MACROS), os.fsdecode(self.defines)]
        # The directory goes on the include path, since its name may not be valid in an `#include`.
        directory, main_name = os.path.split(self.includable_path)
        arguments.append(f"-iquote{directory}")
        lines.append(f'#include "{main_name}"\n;')
        for index, name in enumerate(self.instantiated_classes):
            lines.append(f"const auto __rs_size{index} = sizeof({name});\n")
        if self.instance:
            lines.append(f"auto {PROBE_NAME} = &{self.instance};\n")
        generated = {self.includable_path: self.main_file.data, _WRAPPER_PATH: os.fsencode("".join(lines))}
        return _WRAPPER_PATH, arguments, self.forwarding_headers | self.files | generated

    def needs_isolated_parse(self) -> bool:
        files = self.forwarding_headers | self.files
        return not complexity_estimate.is_within_complexity_limit([self.main_path], files, self.search_dirs)

    def _reject_file(self, errors: list[Diagnostic]) -> ParsedCuFile:
        return ParsedCuFile(self.create_rejected_unit(errors), cu_interface.CuExports(self.main_file.name))

    def parse_file(self) -> ParsedCuFile:
        if error := self.run_preflight():
            return self._reject_file([error])
        while True:
            sources = self.run_clang(self.build_invocation(), KEEP_GOING | RECORD_MACROS | SKIP_BODIES)
            try:
                if parsed := self._decode_file(sources):
                    return parsed
            finally:
                sources.ast.close()

    def _decode_file(self, sources: SourceManager) -> ParsedCuFile | None:
        """Return None if the wrapper file has changed, so that clang must run again."""
        reports, unit = raw_diagnostics.read_diagnostics(sources), self.create_unit(sources)
        if errors := [error for file in unit.files if (error := input_checks.check_encoding(file))]:
            return self._reject_file(errors)
        redefined_names = {
            report.span.text
            for report in reports
            if _REDEFINITION.search(report.text) and any(note.span.file is BUILTIN for note in report.notes)
        }
        if redefined_names - self.redefined_names:
            self.redefined_names |= redefined_names
            return None

        top_level = cursors.list_children(clang.getTranslationUnitCursor(sources.ast.handle))
        source = PreprocessorRecord(sources, top_level, self.defines)
        slices = SliceIndex(source, self.main_file)
        reader = ExportReader(sources, slices, reports, unit)
        reader.attach_cursors(top_level)
        reader.read_exports(bool(self.instance))

        roots = reader.kernels | {decl for decl in slices.slices if _is_device_function(decl, self.main_file)}
        if marker := "RS_KERNEL" * self.only_foreach or self.instance.partition("<")[0].rpartition("::")[2]:
            roots = {decl for decl in reader.kernels if marker in decl.expansion}
        extra_tokens = source.expand_tokens(split_cxx_tokens(self.instance.encode()))
        live = host_code_stripper.find_live_slices(
            source, slices, roots | reader.variables, reader.rejected, extra_tokens
        )
        reader.export_types(live)
        if self._extend_wrapper(reader, source, live):
            return None

        if not reader.kernels and not reader.omitted_kernels:
            reader.omit_possible_kernels(any(not include.file for include in source.includes))

        unit.locations = reader.types.locations
        all_pragmas = pragmas.read_pragmas(reports, sources)
        unit.pragmas = [p for p in all_pragmas if p.tokens and p.tokens[0].text == "rsfront"]
        unit.diagnostics += _diagnose_missing_headers(source)
        unit.files += read_tested_headers(unit.files, self.inputs, self.options.defines)
        return ParsedCuFile(
            unit,
            reader.exports,
            host_code_stripper.emit_device_code(
                source, slices, live, self.redefined_names, self.defines, extra_tokens
            ),
            reader.instance,
            reader.locations,
            host_code_stripper.collect_host_names(slices),
            [
                Diagnostic("cuda-error", "error", report.text, report.span)
                for report in reports
                if report.is_error
                and report.category in _RELIABLE_CATEGORIES
                and report.span.file is not BUILTIN
                and "not found" not in report.text
            ],
            reader.omitted_kernels,
            [i.name for i in source.includes if not i.file and not headers.is_device_header(i.name)],
        )

    def _extend_wrapper(
        self, reader: ExportReader, source: PreprocessorRecord, live: set[DeclarationSlice]
    ) -> bool:
        """Add the template instances and NVIDIA headers that were missing. Return whether any were."""
        previous_state = len(self.instantiated_classes), self.nvidia_includes
        for record in reader.types.records:
            # A template may point to ever larger instances of itself.
            is_instance = 0 < record.name.count("<") <= _MAX_TEMPLATE_DEPTH
            if is_instance and not record.complete and record.name not in self.instantiated_classes:
                self.instantiated_classes.append(record.name)
        if reader.needs_nvidia_headers and self.nvidia_includes is None and find_nvidia_include_dirs():
            tokens = host_code_stripper.collect_tokens(live | reader.rejected)
            tokens = tokens.union(split_cxx_tokens(self.instance.encode())) - self.redefined_names
            included = {include.name for include in source.includes if not include.file}
            if "std" in tokens or any(map(headers.is_device_header, included)):
                self.nvidia_includes = headers.format_implicit_includes(
                    tokens, included - headers.IMPLICIT_HEADERS.keys()
                )
        return previous_state != (len(self.instantiated_classes), self.nvidia_includes)


def _is_device_function(decl: DeclarationSlice, main_file: SourceFile) -> bool:
    """Whether `decl` defines a free `__device__` function. These are checked even if nothing calls them."""
    specifiers = {"__device__", "__host__", "template", "operator"}.intersection(decl.outline)
    is_free = "::" not in decl.outline and decl.tokens[0].text != "template"
    return decl.span.file is main_file and specifiers == {"__device__"} and "{" in decl.outline and is_free


def _diagnose_missing_headers(source: PreprocessorRecord) -> Iterator[Diagnostic]:
    for include in source.includes:
        if include.file or headers.is_system_header(include.name):
            continue
        message, help = f"`{include.name}` was not found", "pass its directory with -I"
        if include.quoted:
            yield Diagnostic("include-not-found", "error", message, include.span, help=help)
        else:
            message, help = f"{message}, and is taken to be for the host", f"if kernels need it, {help}"
            yield Diagnostic("header-skipped", "warning", message, include.span, help=help)
