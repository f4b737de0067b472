"""Shared by the commands that read scripts: source flags, file discovery and checking."""

import argparse
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rsfront.cli.reporting import CommandError, UsageError, print_diagnostics, print_status
from rsfront.diagnostics.catalogue import load_catalog
from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.diagnostics.render_text import format_suggestion
from rsfront.driver.check import CheckResult
from rsfront.driver.languages import select_language
from rsfront.errors import SettingsError
from rsfront.frontend.source_inputs import read_source
from rsfront.language import api_levels
from rsfront.language.file_names import SUFFIXES, is_cu
from rsfront.language.options import Options
from rsfront.language.project_settings import resolve_options
from rsfront.validate.exports import ValidatedScript
from rsfront.validate.language_detection import is_script
from rsfront.validate.one_definition_rule import StructDefinition, collect_definitions, find_conflicts


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("source flags").add_argument
    add(
        "--target-api", "-target-api", type=_parse_api_level, metavar="N", help="apply this API level's rules"
    )
    add(
        "-I",
        "-include-path",
        dest="include_dirs",
        action="append",
        default=[],
        metavar="DIR",
        help="add an include directory",
    )
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    add(
        "-W",
        dest="warnings",
        action="append",
        default=[],
        metavar="NAME",
        help="-Wall, -Werror, -WNAME, -Wno-NAME",
    )
    add("-w", dest="silent", action="store_true", help="show no warnings")
    add("--allow-rs-prefix", "-allow-rs-prefix", action="store_true", help="let function names start with rs")
    add("-O", dest="optimization", choices=list("0123"), help="for llvm-rs-cc compatibility; no effect")
    add(
        "-g",
        dest="debug",
        action="store_true",
        help="emit line information for GPU profilers and sanitizers",
    )
    add("-v", dest="verbose", action="store_true", help="print each script and its API level")


def _parse_api_level(text: str) -> int:
    try:
        if not text.isdecimal():
            raise ValueError(f"expected a number such as {api_levels.LATEST}, not `{text}`")
        return api_levels.resolve_level(int(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def get_options(args: argparse.Namespace, script: str | os.PathLike[str]) -> Options:
    """Return the project's settings for `script`, overridden by the command-line flags."""
    flags = Options(
        target_api=args.target_api,
        include_dirs=tuple(args.include_dirs),
        defines=tuple(args.defines),
        warnings=tuple(args.warnings),
        silent=args.silent,
        allow_rs_prefix=args.allow_rs_prefix,
        debug=args.debug,
    )
    try:
        return resolve_options(script, flags)
    except SettingsError as error:
        raise UsageError(*error.args) from None


def find_scripts(names: Iterable[str]) -> list[str]:
    """Return the named files and the scripts under the named directories, without duplicates."""
    scripts: dict[str, str] = {}
    for name in names:
        paths = list(_search_directory(name)) if os.path.isdir(name) else [name]
        if not paths:
            raise CommandError(f"{name} holds no RenderScript or CUDA files ({', '.join(SUFFIXES)})")
        for script in paths:
            scripts.setdefault(os.path.realpath(script), script)
    return list(scripts.values())


def _search_directory(root: str) -> Iterator[str]:
    def raise_error(error: OSError) -> None:
        raise error

    for parent, directories, files in os.walk(root, onerror=raise_error):
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if (
                path.suffix.lower() in SUFFIXES
                and path.is_file()
                and (is_cu(path) or is_script(read_source(path)))
            ):
                yield str(path)


def check_source(args: argparse.Namespace, script: str) -> CheckResult:
    """Run all checks on `script`, including the IR lints."""
    arch = getattr(args, "arch", None)
    return select_language(script).check_file(script, get_options(args, script), {}, arch)


class CheckSummary(NamedTuple):
    """The picklable part of a CheckResult, which a worker process returns."""

    files: list[str]  # the script, then its includes
    level: int
    diagnostics: list[Diagnostic]
    definitions: list[StructDefinition]
    unknown_warnings: list[str]


def summarize_result(result: CheckResult) -> CheckSummary:
    unit = result.unit
    exported = collect_definitions(result.script) if result.script else []
    names = [file.name for file in unit.files]
    return CheckSummary(names, unit.level, result.diagnostics, exported, unit.unknown_warnings)


def merge_diagnostics(args: argparse.Namespace, summaries: Sequence[CheckSummary]) -> list[Diagnostic]:
    """Return the diagnostics of all scripts and their conflicts. Print `-v` lines and unknown `-W` names."""
    for summary in summaries if args.verbose else ():
        print_status(f"{summary.files[0]}: API level {api_levels.to_flag_value(summary.level)}")
    _report_unknown_warnings(
        name for summary in summaries for name in summary.unknown_warnings if not args.silent
    )
    diagnostics = [diagnostic for summary in summaries for diagnostic in summary.diagnostics]
    diagnostics += find_conflicts(definition for summary in summaries for definition in summary.definitions)
    # A diagnostic in a header is reported once, however many scripts include it.
    unique: dict[object, Diagnostic] = {}
    for diagnostic in diagnostics:
        key = (
            os.path.abspath(diagnostic.span.file.name),
            diagnostic.span.start,
            diagnostic.severity,
            diagnostic.message,
        )
        unique.setdefault(key, diagnostic)
    return list(unique.values())


def _report_unknown_warnings(unknown_to_clang: Iterable[str]) -> None:
    for name in dict.fromkeys(flag.removeprefix("no-") for flag in unknown_to_clang):
        known_codes = [entry.code for entry in load_catalog().values() if entry.severity == "warning"]
        if name not in known_codes:
            print_status(
                f"rsfront: warning: there is no warning called `{name}`{format_suggestion(name, known_codes)}"
            )


def require_valid_script(args: argparse.Namespace, script: str) -> ValidatedScript:
    """Return the validated `script` and print its warnings, or raise CompileError."""
    result = check_source(args, script)
    diagnostics = merge_diagnostics(args, [summarize_result(result)])
    validated = result.require_script()
    print_diagnostics(diagnostics)
    return validated
