"""Tokenized files, annotated from clang's preprocessing record: active regions, includes and macros."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import cursor_kinds
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.frontend.lexer import Token, split_cxx_tokens, tokenize_cxx_file

_tokenize_cached = functools.lru_cache(maxsize=64)(tokenize_cxx_file)  # a file may be parsed several times


@dataclass
class IncludeDirective:
    name: str
    span: Span
    quoted: bool
    file: SourceFile | None  # None for a system header or a missing file


@dataclass
class TokenizedFile:
    """The tokens of one user file."""

    file: SourceFile
    tokens: list[Token]  # in active regions
    directives: list[Token]  # in active and skipped regions
    comments: list[Token]
    skipped: list[int]  # alternating start and end offsets of the regions that an `#if` skipped
    includes: dict[int, IncludeDirective] = field(default_factory=dict)  # by the directive's offset

    def is_taken(self, branch: Token) -> bool:
        """For an `#if` or `#elif`. A skipped region ends with the line break of a true one."""
        ranges = zip(self.skipped[::2], self.skipped[1::2])
        return not any(start <= branch.start and branch.end + 2 < end for start, end in ranges)


def _tokenize_file(file: SourceFile, skipped: Iterable[tuple[int, int]]) -> TokenizedFile:
    tokens, directives, comments = _tokenize_cached(file.data)
    boundaries = sorted(offset for pair in skipped for offset in pair)
    indices = (bisect.bisect_left(tokens, boundary, key=lambda token: token.start) for boundary in boundaries)
    split_points = [0, *indices, len(tokens)]
    active = [
        token for start, end in zip(split_points[::2], split_points[1::2]) for token in tokens[start:end]
    ]
    return TokenizedFile(file, active, directives, comments, boundaries)


class Macro(NamedTuple):
    takes_arguments: bool
    body: list[str]


class PreprocessorRecord:
    """`top_level` holds the children of a translation unit that was parsed with `RECORD_MACROS`."""

    def __init__(self, sources: SourceManager, top_level: Iterable[Cursor], defines: bytes) -> None:
        self.files = {
            file: _tokenize_file(file, _list_skipped_ranges(sources, handle))
            for handle, file in sources.list_files().items()
            if file is not BUILTIN
        }
        self.macros: dict[str, list[Macro]] = defaultdict(list)
        for text in (_tokenize_file(SourceFile("", defines), ()), *self.files.values()):
            for token in text.tokens:
                if token.text == "#define":
                    self._add_macro(text.file.data[token.start : token.end])
        forwarded = None  # an include that resolved to a forwarding header
        for cursor in (child for child in top_level if child.kind == cursor_kinds.INCLUSION):
            span, handle = sources.get_extent(cursor), clang.getIncludedFile(cursor)
            file = None if sources.get_file(handle) is BUILTIN else sources.get_file(handle)
            if span.file in self.files:
                include = IncludeDirective(
                    clang.take_text(clang.getCursorSpelling(cursor)), span, "<" not in span.text, file
                )
                self.files[span.file].includes[span.start] = include
                forwarded = include if handle and not file else None
            elif forwarded and file:
                forwarded.file = file

    @property
    def includes(self) -> list[IncludeDirective]:
        return [include for text in self.files.values() for include in text.includes.values()]

    def _add_macro(self, directive: bytes) -> None:
        name, *body = split_cxx_tokens(directive)[2:] or [""]
        takes_arguments = bool(re.match(rb"(?:#|%:)\s*define\s+[\w$]+\(", directive))
        if takes_arguments and ")" in body:
            body = body[body.index(")") + 1 :]
        self.macros[name].append(Macro(takes_arguments, body))

    def expand_tokens(self, tokens: list[str]) -> set[str]:
        """Every token that `tokens` may expand to. A name in `std` is also listed as `std::name`."""
        expansion: set[str] = set()
        pending = [tokens]
        while pending:
            batch = pending.pop()
            new_tokens = set(batch) - expansion
            expansion |= new_tokens
            if "std" in batch:
                expansion.update(
                    f"std::{c}" for a, b, c in zip(batch, batch[1:], batch[2:]) if a + b == "std::"
                )
            pending += [macro.body for name in new_tokens for macro in self.macros.get(name, ())]
        return expansion

    def ends_declaration(self, name: str) -> bool:
        """Whether a use of this macro needs no `;` after it."""
        seen = set()
        while name not in seen and (macros := self.macros.get(name)) and (body := macros[-1].body):
            seen.add(name)
            if body[-1] in ";{}":
                return True
            depth, index = 0, len(body) - 1
            while index > 0 and (depth := depth + (body[index] == ")") - (body[index] == "(")):
                index -= 1
            name = body[index - (body[-1] == ")")]
        return False


def _list_skipped_ranges(sources: SourceManager, handle: int) -> list[tuple[int, int]]:
    range_list = clang.getSkippedRanges(sources.ast.handle, handle)
    ranges = range_list.contents.ranges[: range_list.contents.count]
    offsets = [
        (sources.resolve_location(extent.start)[1], sources.resolve_location(extent.end)[1])
        for extent in ranges
    ]
    clang.disposeRanges(range_list)
    return offsets
