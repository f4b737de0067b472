"""Parses RenderScript source into a `TranslationUnit`. Errors in the source are diagnostics, never raised."""

__lazy_modules__ = ["rsfront.frontend.renderscript.symbols", "rsfront.syntax.symbols"]

import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from rsfront.diagnostics.diagnostic import Diagnostic, Span
from rsfront.frontend import includes, pragmas, prelude
from rsfront.frontend.clang import raw_diagnostics
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.clang.source_locations import SourceManager
from rsfront.frontend.clang.translation_unit import KEEP_GOING, RECORD_MACROS, NoAstError
from rsfront.frontend.messages import translate
from rsfront.frontend.messages.translate import RecoveryExpr
from rsfront.frontend.parser_base import ClangInvocation, ClangParser
from rsfront.frontend.preflight import complexity_estimate, input_checks
from rsfront.frontend.renderscript import compatibility, const_vector_stores, double_overloads
from rsfront.frontend.renderscript.declarations import DeclarationDecoder
from rsfront.frontend.renderscript.symbols import build_symbol_index
from rsfront.frontend.source_inputs import SourceInputs, load_bundle_inputs, load_inputs
from rsfront.language.api_levels import LATEST
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.syntax.symbols import SymbolIndex
from rsfront.syntax.tree import TranslationUnit

_PREAMBLE_PATH = os.path.join(
    prelude.DIRECTORY, "rs_preamble.h"
)  # included between the prelude and the script
_PRINTF = b"int printf(const char *, ...) __attribute__((format(printf, 1, 2)));\n"

# These are errors in current clang, but were warnings in Android's.
_DOWNGRADED_ERRORS = ("implicit-int", "int-conversion", "incompatible-function-pointer-types")
_REQUIRED_FLAGS = (
    # Clang's driver would print to stderr, so only its front end may report an unknown warning name.
    "-Wno-unknown-warning-option",
    *("-Xclang", "-Wunknown-warning-option"),
    "-Wunknown-pragmas",
    # rsfront promotes this to an error. If clang did, it would stop checking for missing returns.
    "-Wno-error=implicit-function-declaration",
    "-Wimplicit-function-declaration",
    # Cursors cannot distinguish `[0 ... 1] =` from `[0][1] =`, or expose the operands of `a ?: b`.
    "-Werror=gnu-designator",
    "-Werror=gnu-conditional-omitted-operand",
    *("-Xclang", "-disable-pragma-debug-crash"),
)
# Excludes `-Werror`, which the caller applies, and flags such as `-Wp,` that are not warnings.
_WARNING_NAME = re.compile(r"(?!(?:no-)?(?:error|fatal-errors|system-headers))[\w+#-]+")


def parse_script(
    path: Path, options: Options, *, level: int, contents: Mapping[Path, bytes] = MappingProxyType({})
) -> TranslationUnit:
    """Parse `path` at API `level`, or raise OSError. `contents` holds unsaved files by absolute path."""
    return _RenderScriptParser(load_inputs(path, options, contents), options, level).parse_script()


def parse_bundle(bundle: SourceBundle, options: Options, *, level: int) -> TranslationUnit:
    """Parse an embedded script. The bundle's include directories replace those of `options`."""
    parser = _RenderScriptParser(load_bundle_inputs(bundle), options, level)
    parser.forwarding_headers |= includes.forward_absolute_paths(parser.files)
    unit = parser.parse_script()
    for file in unit.files:
        if file.name not in bundle.files:
            message = f"`{file.name}` is not among the files that were embedded with this script"
            error = Diagnostic("include-not-found", "error", message, Span(unit.files[0], 0, 0))
            return TranslationUnit(unit.files[:1], level, diagnostics=[error], is_rejected=True)
    return unit


def parse_symbols(
    path: Path, options: Options, *, level: int, contents: Mapping[Path, bytes]
) -> "SymbolIndex":
    """Build the symbol index that editor navigation uses. The arguments are those of `parse_script`."""
    return _RenderScriptParser(load_inputs(path, options, contents), options, level).parse_symbols()


def parse_library(path: Path, *, is_double: bool = False) -> TranslationUnit:
    """Parse a file of the builtin library. Function bodies are decoded lazily."""
    options = Options(target_api=LATEST, defines=("DOUBLE_PRECISION",) if is_double else ())
    return _RenderScriptParser(load_inputs(path, options, {}), options, LATEST).parse_library()


class _RenderScriptParser(ClangParser):
    def __init__(self, inputs: SourceInputs, options: Options, level: int) -> None:
        super().__init__(inputs, options, level)
        self.declares_printf = True
        self.is_level_explicit = options.target_api is not None
        self.uses_double = double_overloads.mentions_double([self.defines, self.main_file.data])
        # As on Android, an `rs_core.rsh` in an include directory is included before the script.
        paths = (os.path.join(directory, "rs_core.rsh") for directory in inputs.include_dirs)
        self.user_core_path = next((path for path in paths if path in self.files or os.path.isfile(path)), "")
        warnings = (name.removeprefix("error=") for name in options.warnings)
        self.arguments = [
            *(f"-I{directory}" for directory in (prelude.DIRECTORY, *self.search_dirs)),
            *(f"-Wno-error={name}" for name in _DOWNGRADED_ERRORS),
            "-Wno-gnu-folding-constant",  # scripts use `const` variables as array bounds
            *(f"-W{name}" for name in warnings if _WARNING_NAME.fullmatch(name)),
            *_REQUIRED_FLAGS,
            *("-include", _PREAMBLE_PATH),
            *(("-include", self.user_core_path) if self.user_core_path else ()),
        ]

    @property
    def has_double_overloads(self) -> bool:
        return self.uses_double and not self.is_level_explicit

    def build_invocation(self, *extra_arguments: str, pch_path: Path | None = None) -> ClangInvocation:
        files = prelude.generate_headers(self.level) | self.forwarding_headers | self.files
        overloads = double_overloads.format_declarations(self.level) if self.has_double_overloads else b""
        files[_PREAMBLE_PATH] = (_PRINTF if self.declares_printf else b"") + overloads + self.defines
        if pch_path:
            prelude_flags = ["-include-pch", str(pch_path), "-Xclang", "-fno-validate-pch"]
        else:
            prelude_flags, files[prelude.PATH] = (
                ["-include", prelude.PATH],
                prelude.generate_prelude(self.level),
            )
        return (
            self.main_path,
            [*prelude.DIALECT_FLAGS, *prelude_flags, *self.arguments, *extra_arguments],
            files,
        )

    def needs_isolated_parse(self) -> bool:
        if complexity_estimate.is_supervised_worker.get():
            return False
        root_paths = [_PREAMBLE_PATH, *filter(None, [self.user_core_path]), self.main_path]
        files = self.forwarding_headers | self.files | {_PREAMBLE_PATH: self.defines}
        return not complexity_estimate.is_within_complexity_limit(root_paths, files, self.search_dirs)

    def _run_with_prelude(self, *extra_arguments: str, flags: int = KEEP_GOING) -> SourceManager:
        if pch_path := prelude.get_pch_path(self.level):
            try:
                return self.run_clang(self.build_invocation(*extra_arguments, pch_path=pch_path), flags)
            except NoAstError:
                prelude.invalidate_pch(self.level)
        return self.run_clang(self.build_invocation(*extra_arguments), flags)

    def parse_library(self) -> TranslationUnit:
        sources = self._run_with_prelude("-Wno-unknown-pragmas", "-Wno-deprecated-declarations")
        unit = self.create_unit(sources)
        DeclarationDecoder(sources, unit, is_library=True).decode_unit()
        unit.diagnostics += translate.translate_diagnostics(
            raw_diagnostics.read_diagnostics(sources), unit, []
        )
        return unit

    def parse_symbols(self) -> "SymbolIndex":
        if self.run_preflight():
            return SymbolIndex([self.main_file])
        sources = self._run_with_prelude("-w", flags=KEEP_GOING | RECORD_MACROS)
        index = build_symbol_index(sources, self.create_unit(sources).files)
        sources.ast.close()
        return index

    def parse_script(self) -> TranslationUnit:
        if error := self.run_preflight():
            return self.create_rejected_unit([error])
        unit, reports, recoveries = self._decode_unit()
        if errors := [error for file in unit.files[1:] if (error := input_checks.check_encoding(file))]:
            return self.create_rejected_unit(errors)

        if not self.uses_double and double_overloads.mentions_double(file.data for file in unit.files[1:]):
            self.uses_double = True
            unit, reports, recoveries = self._decode_unit()
        if workarounds := compatibility.find_workarounds(unit.files, reports, recoveries):
            self.declares_printf = not workarounds.omit_printf
            self.files |= {path: workarounds.apply_blanks(file) for path, file in self.user_files.items()}
            first_unit, (unit, reports, recoveries) = unit, self._decode_unit()
            reports += workarounds.retained_errors
            const_vector_stores.restore_const(unit, first_unit, workarounds.assigned_vectors)
        unit.diagnostics += workarounds.diagnostics + translate.translate_diagnostics(
            reports, unit, recoveries
        )
        if self.user_core_path:  # its `extern` declarations are treated as those of a system header
            core_file = self.user_files.get(self.user_core_path)
            unit.variables = [v for v in unit.variables if v.defined or v.span.file is not core_file]
        return unit

    def _decode_unit(self) -> tuple[TranslationUnit, list[ClangDiagnostic], list[RecoveryExpr]]:
        sources = self._run_with_prelude()
        unit, reports = self.create_unit(sources), raw_diagnostics.read_diagnostics(sources)
        unit.has_double_overloads = self.has_double_overloads
        resolver = double_overloads.DoubleResolver(unit)
        decoder = DeclarationDecoder(sources, unit, is_library=False, doubles=resolver)
        decoder.decode_unit()
        decoder.decode_bodies()
        reports = [report for report in reports if not resolver.is_obsolete(report)]
        messages = (report.text for report in reports if report.option == "unknown-warning-option")
        unit.unknown_warnings = [message.split("'")[1].removeprefix("-W") for message in messages]
        unit.pragmas = pragmas.read_pragmas(reports, sources)
        sources.ast.close()
        # Bounded, because translating each report scans this list.
        return unit, reports, decoder.recoveries[: 2 * raw_diagnostics.MAX_PER_KIND]
