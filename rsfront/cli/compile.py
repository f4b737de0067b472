"""`rsfront compile`: a Python module for each script, and Makefile rules for what it was made from.

Nothing is written unless every script compiles.
"""

import argparse
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rsfront.cli import sources
from rsfront.cli.reporting import Failure, UsageError, report, say
from rsfront.cli.workers import for_each
from rsfront.diagnostics.errors import CompileError
from rsfront.diagnostics.record import has_errors
from rsfront.files import write_whole
from rsfront.language.names import is_cu, module_name

# Make has no escape for these characters, nor for a name that it reads as an archive's member, a home
# folder, a group of targets, a special target or a keyword.
_UNNAMEABLE = re.compile(
    r"[\0-\x1f;=|]|[)&\\ ]$|^~|\\.*[*?\[]|[*?\[].*\\"
    r"|^(\./)*\.[A-Z_]+$|^(define|export|override|private|undefine)$"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a script, or a folder to search")
    parser.add_argument("-o", "--output", default=".", metavar="DIR", help="where to write (default: here)")
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if a module is out of date"
    )
    sources.add_source_flags(parser)
    add = parser.add_argument_group("dependency files").add_argument
    add("-M", "-emit-dep", dest="only_rules", action="store_true", help="write NAME.d and no module")
    add("-MD", dest="rules", action="store_true", help="write NAME.d as well")
    add("-MP", dest="phony", action="store_true", help="as -MD, with an empty rule for each header")
    add(
        "-d",
        "-output-dep-dir",
        dest="rules_dir",
        metavar="DIR",
        help="where to write NAME.d (default: as -o)",
    )
    add(
        "-a",
        "-additional-dep-target",
        dest="targets",
        action="append",
        default=[],
        metavar="TARGET",
        help="another target for the rule",
    )


def run(args: argparse.Namespace) -> int:
    scripts = sources.find_scripts(args.files)
    modules = {script: Path(args.output, f"{module_name(script)}.py") for script in scripts}
    rules = {}
    if (args.rules or args.phony or args.only_rules) and not args.check:
        rules = {script: Path(args.rules_dir or args.output, f"{Path(script).stem}.d") for script in scripts}
    _refuse_clashes([*modules.items(), *rules.items()])

    found, texts = zip(*for_each(partial(_compile, args), scripts))
    outputs = {path: text for path, text in zip(modules.values(), texts) if text is not None}
    diagnostics = sources.gather(args, found)
    report(diagnostics)
    if has_errors(diagnostics):
        return 1
    if args.check:
        return _compare(outputs)

    for (script, path), each in zip(rules.items(), found):
        outputs[path] = _rule([*args.targets, str(modules[script])], each.files, args.phony)
    for folder in {path.parent for path in outputs}:
        if folder.is_file():
            raise UsageError(f"{folder} is a file, but -o and -d name folders")
        folder.mkdir(parents=True, exist_ok=True)
    for path, data in outputs.items():
        try:
            write_whole(path, data)
        except OSError as error:
            raise Failure(f"cannot write {path}: {error.strerror}") from None
    return 0


def _compile(args: argparse.Namespace, script: str) -> tuple[sources.Findings, bytes | None]:
    analysis, text = sources.examine(args, script), None
    if is_cu(script) and not has_errors(analysis.diagnostics) and (args.check or not args.only_rules):
        from rsfront.cu_analysis import generate_cu_module

        text = generate_cu_module(analysis, sources.options_for(args, script)).encode()
    elif analysis.checked and (args.check or not args.only_rules):
        from rsfront.compiler import generate_module

        options = sources.options_for(args, script)
        try:
            text = generate_module(analysis.checked, options).encode()
        except CompileError as error:
            analysis = analysis.adding(error.diagnostics, options)
    return sources.findings(analysis), text


def _refuse_clashes(outputs: Sequence[tuple[str, Path]]) -> None:
    writers: dict[str, str] = {}
    for script, path in outputs:
        # Names that differ only in case are one file on macOS and Windows.
        if (other := writers.setdefault(str(path).casefold(), script)) != script:
            advice = "Rename one, or compile them to different folders."
            raise UsageError(f"{other} and {script} would both write {path}", advice)


def _compare(outputs: dict[Path, bytes]) -> int:
    stale = False
    for path, data in outputs.items():
        # Git may have checked the module out with other line endings.
        if not path.is_file() or path.read_bytes().splitlines() != data.splitlines():
            say(f"{path} is {'out of date' if path.exists() else 'missing'}; compile again without --check")
            stale = True
    return int(stale)


def _rule(targets: Sequence[str], files: Sequence[str], phony: bool) -> bytes:
    heads = " ".join(map(_as_target, targets))
    rule = " \\\n  ".join([f"{heads}: {_for_make(files[0])}", *map(_for_make, files[1:])])
    return os.fsencode("\n\n".join([rule, *(f"{_as_target(name)}:" for name in files[1:] if phony)]) + "\n")


def _as_target(name: str) -> str:
    """A bare `%` would make a pattern rule."""
    return re.sub(r"(\\*)%", r"\1\1\\%", _for_make(name))


def _for_make(name: str) -> str:
    if _UNNAMEABLE.search(name):
        raise Failure(f"a Makefile rule cannot name {name}", "Rename it, or leave out -M, -MD and -MP.")
    return re.sub(r"(\\*)([ #:*?\[])", r"\1\1\\\2", name).replace("$", "$$")
