"""Checks a RenderScript file: selects the API level, parses, validates and applies the -W flags."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from types import MappingProxyType

from rsfront.diagnostics import warning_flags
from rsfront.diagnostics.diagnostic import Diagnostic, has_errors
from rsfront.diagnostics.errors import CompileError
from rsfront.frontend.header_search import read_tested_headers
from rsfront.frontend.renderscript.parse import parse_bundle, parse_script
from rsfront.frontend.source_inputs import load_inputs
from rsfront.language import api_levels, builtins, limits
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.syntax.tree import TranslationUnit
from rsfront.validate.exports import ValidatedScript
from rsfront.validate.language_detection import check_source_language
from rsfront.validate.script import validate_script

# The errors that may not occur with the builtins of another API level.
_LEVEL_DEPENDENT_CODES = ("api-level", "ambiguous-call")


@dataclass(frozen=True)
class CheckResult:
    unit: TranslationUnit
    script: ValidatedScript | None  # None if there is any error
    diagnostics: list[Diagnostic]  # in source order, with the -W flags applied

    def require_script(self) -> ValidatedScript:
        """Returns the validated script, or raises CompileError."""
        if self.script is None:
            raise CompileError(self.diagnostics)
        return self.script

    def add_diagnostics(self, new_diagnostics: Iterable[Diagnostic], options: Options) -> "CheckResult":
        """Returns a copy with the diagnostics of a later stage added."""
        added = warning_flags.apply_flags(new_diagnostics, options.warnings, options.silent)
        file_order = {file.name: index for index, file in enumerate(self.unit.files)}
        diagnostics = sorted(
            [*self.diagnostics, *added],
            key=lambda diagnostic: (
                file_order.get(diagnostic.span.file.name, len(file_order)),
                diagnostic.span.start,
            ),
        )
        return replace(
            self, script=None if has_errors(added) else self.script, diagnostics=_limit_per_code(diagnostics)
        )


def _limit_per_code(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Keeps the first diagnostics of each code. The last one kept notes that others are omitted."""
    totals = Counter((diagnostic.code, diagnostic.severity) for diagnostic in diagnostics)
    counts = Counter[tuple[str, str]]()
    kept = []
    for diagnostic in diagnostics:
        kind = diagnostic.code, diagnostic.severity
        counts[kind] += 1
        if counts[kind] == limits.MAX_DIAGNOSTICS_PER_CODE < totals[kind]:
            kept.append(replace(diagnostic, message=f"{diagnostic.message} (more like this are not shown)"))
        elif counts[kind] <= limits.MAX_DIAGNOSTICS_PER_CODE:
            kept.append(diagnostic)
    return kept


def check_script(
    path: str | PathLike[str], options: Options, contents: Mapping[Path, bytes] = MappingProxyType({})
) -> CheckResult:
    """Runs every check but the IR lints. `contents` overrides files on disk, by absolute path."""
    result = _run_checks(
        lambda level: parse_script(Path(path), options, level=level, contents=contents), options
    )
    files = result.unit.files
    inputs = load_inputs(Path(path), options, {**contents, Path(path).absolute(): files[0].data})
    files += read_tested_headers(files, inputs, options.defines)
    return result


def check_bundle(bundle: SourceBundle, options: Options) -> CheckResult:
    return _run_checks(lambda level: parse_bundle(bundle, options, level=level), options)


def _run_checks(parse_at_level: Callable[[int], TranslationUnit], options: Options) -> CheckResult:
    def check_at_level(level: int) -> CheckResult:
        unit = parse_at_level(level)
        if has_errors(unit.diagnostics) and (rejection := check_source_language(unit.files[0])):
            return CheckResult(unit, None, [rejection])
        return CheckResult(unit, *validate_script(unit, options))

    result = (
        _check_at_best_level(check_at_level)
        if options.target_api is None
        else check_at_level(api_levels.resolve_level(options.target_api))
    )
    return replace(result, diagnostics=[]).add_diagnostics(result.diagnostics, options)


def _check_at_best_level(check_at_level: Callable[[int], CheckResult]) -> CheckResult:
    """Tries older API levels while that may resolve a call, until one lacks a feature the script needs."""
    best = candidate = check_at_level(api_levels.LATEST)
    while level := _find_next_level(candidate):
        candidate = check_at_level(level)
        if _needs_newer_level(candidate):
            break
        if len(_list_level_errors(candidate)) < len(_list_level_errors(best)):
            best = candidate
    return best


def _list_level_errors(result: CheckResult) -> list[Diagnostic]:
    return [diagnostic for diagnostic in result.diagnostics if diagnostic.code in _LEVEL_DEPENDENT_CODES]


def _find_next_level(result: CheckResult) -> int | None:
    """Returns the newest older level at which a builtin that caused an error differs."""
    level = result.unit.level
    boundaries: set[int] = set()
    for name in {error.span.text for error in _list_level_errors(result)}:
        level_ranges = [(item.first, item.last) for item in builtins.list_overloads(name)]
        # A builtin with no overloads is defined through a macro, so any level may matter.
        for first, last in level_ranges or [builtins.find_level_range(name) or (level, level)]:
            boundaries |= {first - 1, last}
    return max((item for item in boundaries if api_levels.FIRST <= item < level), default=None)


def _needs_newer_level(result: CheckResult) -> bool:
    return any(diagnostic.required_level > result.unit.level for diagnostic in result.diagnostics)
