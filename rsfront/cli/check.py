"""`rsfront check`: reports diagnostics, and applies their fixes with `--fix`."""

__lazy_modules__ = ["json", "rsfront.diagnostics.render_json"]

import argparse
import itertools
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from rsfront.cli import source_options
from rsfront.cli.outputs import require_writable_outputs
from rsfront.cli.reporting import format_count, print_diagnostics, print_status
from rsfront.cli.workers import map_scripts
from rsfront.diagnostics.diagnostic import Diagnostic, Fix, has_errors
from rsfront.diagnostics.fixes import apply_fixes
from rsfront.diagnostics.render_json import to_json, to_sarif
from rsfront.driver.check import CheckResult, check_script
from rsfront.language.file_names import is_cu
from rsfront.support.atomic_write import write_user_file
from rsfront.validate.language_detection import is_script

_MAX_FIX_ITERATIONS = 10  # one fix can reveal another diagnostic
_SCRIPT_SUFFIXES = (".rs", ".rscript", ".fs")
_SOURCE_SUFFIXES = (*_SCRIPT_SUFFIXES, ".rsh")
_INCLUDE_SUFFIXES = (*_SOURCE_SUFFIXES, ".h", ".inc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a script, or a directory to search")
    parser.add_argument("--format", choices=("text", "json", "sarif"), default="text", help="default: text")
    parser.add_argument("--fix", action="store_true", help="apply the suggested fixes, in place")
    source_options.add_source_flags(parser)


def run_command(args: argparse.Namespace) -> int:
    scripts = source_options.find_scripts(args.files)
    if args.fix:
        for script in itertools.filterfalse(is_cu, scripts):
            _fix_script(args, script)
    diagnostics = source_options.merge_diagnostics(args, map_scripts(partial(_check_script, args), scripts))
    if args.format == "text":
        print_diagnostics(diagnostics)
    else:
        print(json.dumps(to_json(diagnostics) if args.format == "json" else to_sarif(diagnostics), indent=2))
    return int(has_errors(diagnostics))


def _check_script(args: argparse.Namespace, script: str) -> source_options.CheckSummary:
    result = source_options.check_source(args, script)
    findings = source_options.summarize_result(result)
    return findings._replace(diagnostics=_remove_unsafe_fixes(result))


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().endswith(suffixes)


def _is_source(result: CheckResult) -> bool:
    """Rust, GLSL and F# share the script suffixes, so the content must be RenderScript too."""
    unit = result.unit
    file = unit.files[0]
    if not _has_suffix(file.name, _SCRIPT_SUFFIXES):
        return _has_suffix(file.name, _SOURCE_SUFFIXES)
    return is_script(file.data) or (
        bool(unit.functions or unit.variables) and not has_errors(unit.diagnostics)
    )


def _remove_unsafe_fixes(result: CheckResult) -> list[Diagnostic]:
    """The diagnostics, without the fixes that would edit a file that is not RenderScript source."""

    def is_safe(fix: Fix) -> bool:
        return all(_has_suffix(edit.span.file.name, _INCLUDE_SUFFIXES) for edit in fix.edits) and is_source

    is_source = any(diagnostic.fix for diagnostic in result.diagnostics) and _is_source(result)
    return [
        replace(diagnostic, fix=None) if diagnostic.fix and not is_safe(diagnostic.fix) else diagnostic
        for diagnostic in result.diagnostics
    ]


def _fix_script(args: argparse.Namespace, script: str) -> None:
    if Path(script).exists() and not Path(script).is_file():  # a pipe can be read only once
        print_status(f"rsfront: warning: --fix skipped {script}: it is not a regular file")
        return
    options = source_options.get_options(args, script)
    fix_count = 0
    for _ in range(_MAX_FIX_ITERATIONS):
        result = check_script(script, options)
        if not _is_source(result):
            suffixes = ", ".join(_SOURCE_SUFFIXES)
            print_status(
                f"rsfront: warning: --fix skipped {script}: it is not RenderScript source ({suffixes})"
            )
            break
        changed, count = apply_fixes(_remove_unsafe_fixes(result))
        if not count:
            break
        fix_count += count
        require_writable_outputs(Path(file.name) for file in changed)
        for file, data in changed.items():
            write_user_file(Path(file.name), data)
    if fix_count:
        print_status(f"{script}: made {format_count(fix_count, 'fix', 'fixes')}")
