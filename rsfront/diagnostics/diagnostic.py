"""The diagnostic record, with its source files, spans and fixes."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]


@dataclass(eq=False)
class SourceFile:
    name: str  # as shown to the user
    data: bytes = field(repr=False)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(ending.end() for ending in re.finditer(rb"\r\n?|\n", self.data))]

    def get_text(self, start: int, end: int) -> str:
        return self.data[start:end].decode("utf-8-sig", "replace")

    def get_position(self, offset: int) -> tuple[int, int]:
        """Return the 1-based line and column of a byte offset. Columns count characters."""
        line = bisect_right(self._line_starts, offset)
        return line, len(self.get_text(self._line_starts[line - 1], offset)) + 1

    def get_line_start(self, number: int) -> int:
        """Return the offset of line `number`, or the file size if there is no such line."""
        return self._line_starts[number - 1] if number <= len(self._line_starts) else len(self.data)

    def get_line(self, number: int) -> str:
        """Return the text of line `number`, without its terminator."""
        return self.get_text(self.get_line_start(number), self.get_line_start(number + 1)).rstrip("\r\n")


class Span(NamedTuple):
    """The half-open byte range `[start, end)` of a file."""

    file: SourceFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.get_text(self.start, self.end)

    def contains_span(self, other: "Span") -> bool:
        return self.file is other.file and self.start <= other.start and other.end <= self.end


class Label(NamedTuple):
    span: Span
    message: str


class Edit(NamedTuple):
    span: Span
    text: str


class Fix(NamedTuple):
    """Edits that are safe for `check --fix` to apply without confirmation."""

    title: str
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Diagnostic:
    code: str  # a stable kebab-case name, listed in the catalogue; for a warning, also its -W name
    severity: Severity
    message: str
    span: Span
    labels: tuple[Label, ...] = ()
    help: str | None = None
    fix: Fix | None = None
    required_level: int = 0  # for `api-level`: the nearest level that has the feature


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)
