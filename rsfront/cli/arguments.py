"""Argument parsing that accepts llvm-rs-cc's flags, and rejects any flag that is not spelled in full."""

__lazy_modules__ = ["shlex"]

import argparse
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rsfront.cli.reporting import UsageError
from rsfront.diagnostics.render_text import format_suggestion
from rsfront.version import VERSION

_JOINED_VALUE_FLAGS = ("-I", "-D", "-W", "-O")  # flags whose value can follow with no space, as in -Wall

# Unsupported flags of llvm-rs-cc, keyed by the advice that the error gives.
_UNSUPPORTED_FLAGS = {
    "rsfront writes Python modules, not Java or C++; `rsfront compile -o DIR` sets their directory": (
        "-p -java-reflection-path-base -reflect-c++"
    ),
    "a module is named after its script; its Python package is the directory of `rsfront compile -o`": (
        "-j -java-reflection-package-name -rs-package-name"
    ),
    "there is no bitcode to store: each module that `rsfront compile` writes holds its own source": (
        "-s -bitcode-storage -emit-bc"
    ),
    "use `rsfront inspect FILE --emit llvm`": "-emit-llvm",
    "use `rsfront inspect FILE --emit asm`": "-emit-asm -S",
    "use `rsfront inspect FILE --emit ir`": "-ast-print",
    "use `rsfront check`, which writes nothing": "-emit-nothing",
    "remove it: scripts always run with 64-bit pointers": "-m32 -m64",
    "it belongs to `rsfront compile`": "-o -M -MD -MP -d -a -emit-dep -output-dep-dir -additional-dep-target",
}


def expand_argument_files(arguments: Sequence[str], open_files: tuple[Path, ...] = ()) -> list[str]:
    """Replace each `@file` with the arguments in that file. `open_files` detects recursive inclusion."""
    expanded: list[str] = []
    for index, argument in enumerate(arguments):
        if argument == "--":
            return [*expanded, *arguments[index:]]
        if not argument.startswith("@") or argument == "@":
            expanded.append(argument)
            continue
        path = Path(argument[1:])
        if path.resolve() in open_files:
            raise UsageError(f"{argument} includes itself")
        try:
            lexer = shlex.shlex(path.read_text("utf-8-sig"), posix=True)
            # Backslash is not an escape character, since it is the path separator on Windows.
            lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
            file_arguments = list(lexer)
        except OSError as error:
            raise UsageError(f"cannot read arguments from {path}: {error.strerror}") from None
        except ValueError as error:
            raise UsageError(f"cannot read arguments from {path}: {error}") from None
        expanded += expand_argument_files(file_arguments, (*open_files, path.resolve()))
    return expanded


class CommandParser(argparse.ArgumentParser):
    def __init__(self, prog: str, summary: str) -> None:
        description = f"{summary[0].upper()}{summary[1:]}."
        super().__init__(prog, description=description, allow_abbrev=False, add_help=False)
        self.add_argument("-h", "--help", "-help", action="help", help="show this help")
        self.add_argument(
            "--version", "-version", action="version", version=f"rsfront {VERSION}", help=argparse.SUPPRESS
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"`{self.prog} --help` lists the flags.")

    def parse_command_line(self, arguments: Sequence[str]) -> argparse.Namespace:
        end = arguments.index("--") if "--" in arguments else len(arguments)
        # parse_intermixed_args drops `--`, and would then parse a file name such as `-a` as a flag.
        files = [
            f"./{argument}" if argument.startswith("-") else argument for argument in arguments[end + 1 :]
        ]
        return self.parse_intermixed_args([*map(self._normalize_flag, arguments[:end]), *files])

    def _normalize_flag(self, argument: str) -> str:
        """Reject an unknown flag, since argparse would parse `-output-dir` as `-o utput-dir`."""
        flags = self._option_string_actions
        name = argument.partition("=")[0]
        if not re.match(r"--?[^\d.]", argument):
            return argument
        if argument == "-W":
            self.error("-W needs a name joined to it, as in -Wall or -Wno-comma-vector")
        if name in flags:
            return argument
        if argument[:2] in _JOINED_VALUE_FLAGS and argument[:2] in flags:
            return f"{argument[:2]}={argument[2:]}"
        for advice, unsupported in _UNSUPPORTED_FLAGS.items():
            if name in unsupported.split():
                raise UsageError(f"`{self.prog}` does not take {name}: {advice}")
        self.error(f"unknown flag {name}{format_suggestion(name, flags)}")
