"""Lists the paths at which the preprocessor may look for a header, whether or not a file exists there.

Creating or deleting a file at one of them can change the program. Clang reports only the files that it read,
so this scans the directives, in every `#if` branch, and returns a superset.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import SourceFile
from rsfront.frontend.lexer import iterate_directives
from rsfront.frontend.source_inputs import SourceInputs, format_define, read_source

SYSTEM_HEADERS = "cuda_runtime.h", "stdio.h"  # a `.cu` file ignores include directories that hold one

_HEADER_NAME = re.compile(rb'"([^"\0]+)"|<([^<>\0]+)>')
_INCLUDE = re.compile(rb"(?:include(?:_next)?|import)\b\s*(.*)")
_DEFINE = re.compile(rb"define\s+(\w+)(.*)")
_HAS_INCLUDE_OF_MACRO = re.compile(rb'__has_include(?:_next)?\s*+\(\s*+(?!["<])')
_HAS_INCLUDE_FALLBACK = re.compile(rb"define\s+__has_include")
_UNQUOTED_FILE_NAME = re.compile(rb"[\w./+-]+\.[A-Za-z]\w*")
_STRINGIFICATION = re.compile(rb"(?:(?<!#)#|(?<!%:)%:)\s*\w")


class HeaderSearch(NamedTuple):
    """Paths are absolute but not normalized, because `..` after a symbolic link is not lexical."""

    included_paths: list[str]  # that an `#include` may try
    tested_paths: list[str]  # that `__has_include` may try
    is_complete: bool  # False if a macro may assemble a header name that appears nowhere in the source

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([*self.included_paths, *self.tested_paths]))


def _find_header_names(texts: Iterable[bytes]) -> set[str]:
    matches = (match for text in texts for match in _HEADER_NAME.findall(text))
    return {os.fsdecode(quoted or bracketed) for quoted, bracketed in matches}


def _can_assemble_name(directives: Sequence[bytes]) -> bool:
    """Whether a macro stringifies its argument, or is expanded between `<` and `>`."""
    macros = [match for directive in directives if (match := _DEFINE.match(directive))]
    bracketed = b" ".join(name for directive in directives for _, name in _HEADER_NAME.findall(directive))
    names = {macro[1] for macro in macros}
    return not names.isdisjoint(re.findall(rb"\w+", bracketed)) or any(
        _STRINGIFICATION.search(macro[2]) or (macro[2].startswith(b"(") and _HEADER_NAME.search(macro[2]))
        for macro in macros
    )


def search_headers(
    files: Sequence[SourceFile], include_dirs: Iterable[str], defines: Iterable[str]
) -> HeaderSearch:
    """`files` are those that were read, under names relative to the working directory."""
    texts = [*(file.data for file in files), *map(format_define, defines)]
    operands, others = [], []
    for directive in (directive for text in texts for directive in iterate_directives(text)):
        if include := _INCLUDE.match(directive):
            operands.append(include[1])
        elif directive.startswith((b"if", b"elif", b"define")) and not _HAS_INCLUDE_FALLBACK.match(directive):
            others.append(directive)

    includes_macro = not all(map(_HEADER_NAME.match, operands))
    tests_macro = any(map(_HAS_INCLUDE_OF_MACRO.search, others))
    tests = [directive for directive in others if b"__has_include" in directive]
    is_test_indirect = tests_macro or any(directive.startswith(b"define") for directive in tests)
    parents = (os.path.dirname(file.name) for file in files)
    directories = dict.fromkeys(map(os.path.abspath, (*parents, *include_dirs)))

    def list_paths(names: Iterable[str]) -> list[str]:
        return [os.path.join(directory, name) for name in sorted(names) for directory in directories]

    is_complete = not ((includes_macro or tests_macro) and _can_assemble_name(others))
    included_names = _find_header_names(operands + others if includes_macro else operands)
    tested_names = _find_header_names(others if is_test_indirect else tests)
    if tests_macro and not is_complete:
        tested_names.update(map(os.fsdecode, _UNQUOTED_FILE_NAME.findall(b" ".join(others))))
    return HeaderSearch(list_paths(included_names), list_paths(tested_names), is_complete)


def list_implicit_paths(include_dirs: Iterable[str]) -> list[str]:
    """The files that take effect by being in an include directory, with no directive that names them."""
    names = "rs_core.rsh", *SYSTEM_HEADERS
    return [os.path.abspath(os.path.join(directory, name)) for directory in include_dirs for name in names]


def read_tested_headers(
    files: Sequence[SourceFile], inputs: SourceInputs, defines: Iterable[str]
) -> list[SourceFile]:
    """The headers that `__has_include` may have found, but that are not among `files`.

    A bundle must hold these too, or compiling it would take the other branch.
    """
    known_paths = {os.path.abspath(file.name) for file in files}
    headers = []
    for path in search_headers(files, inputs.include_dirs, defines).tested_paths:
        normalized = os.path.abspath(path)
        if normalized not in known_paths and (normalized in inputs.files or os.path.isfile(path)):
            known_paths.add(normalized)
            data = inputs.files[normalized] if normalized in inputs.files else read_source(Path(path))
            headers.append(SourceFile(inputs.get_display_name(path), data))
    return headers
