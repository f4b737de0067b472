"""Renders diagnostics as text: a heading for problem matchers, an annotated source excerpt, then help."""

__lazy_modules__ = ["difflib"]

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile, Span

_STYLES = {"error": "1;31", "warning": "1;33", "frame": "1;34", "strong": "1"}
_MAX_LINE_LENGTH = 160  # characters; a longer line is truncated around its annotations


def escape_unprintable(text: str) -> str:
    """Escape line breaks, terminal control codes and all other non-printable characters."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a "did you mean" suffix with the closest match to `word`, or "" if none is close."""
    return "".join(f"; did you mean `{match}`?" for match in get_close_matches(word, list(choices), 1))


def format_location(span: Span) -> str:
    line, column = span.file.get_position(span.start)
    return f"{escape_unprintable(span.file.name)}:{line}:{column}"


def render_diagnostics(diagnostics: Iterable[Diagnostic], use_color: bool = False) -> str:
    return "\n".join(_DiagnosticRenderer(diagnostic, use_color).render_text() for diagnostic in diagnostics)


class _SourceMark(NamedTuple):
    """The half-open character range `[start, end)` of one line, with its message."""

    line: int
    start: int
    end: int
    message: str
    primary: bool


def _create_mark(span: Span, message: str, primary: bool) -> _SourceMark:
    line, column = span.file.get_position(span.start)
    last_line, last_column = span.file.get_position(span.end)
    end = last_column - 1 if last_line == line else len(span.file.get_line(line))
    return _SourceMark(line, column - 1, end, message, primary)


def _escape_source(source: str) -> str:
    return escape_unprintable(source.replace("\t", "    "))


def _measure_width(source: str) -> int:
    """Return the terminal columns that `source` occupies."""
    visible = (c for c in _escape_source(source) if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


class _DiagnosticRenderer:
    def __init__(self, diagnostic: Diagnostic, use_color: bool) -> None:
        self.diagnostic = diagnostic
        self.use_color = use_color
        # A label on the primary span is written beside the carets.
        inline_message = "; ".join(message for span, message in diagnostic.labels if span == diagnostic.span)
        self.marks = {diagnostic.span.file: [_create_mark(diagnostic.span, inline_message, True)]}
        for span, message in diagnostic.labels:
            if span != diagnostic.span:
                self.marks.setdefault(span.file, []).append(_create_mark(span, message, False))
        self.gutter_width = len(str(max(mark.line for marks in self.marks.values() for mark in marks)))

    def apply_style(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.use_color else text

    def format_row(self, left: object, bar: str, text: str) -> str:
        return f"{self.apply_style('frame', f'{left:>{self.gutter_width + 1}} {bar}')} {text}".rstrip()

    def render_text(self) -> str:
        diagnostic = self.diagnostic
        code = f"-W{diagnostic.code}" if diagnostic.severity == "warning" else diagnostic.code
        lines = [
            f"{self.apply_style('strong', format_location(diagnostic.span) + ':')} "
            f"{self.apply_style(diagnostic.severity, diagnostic.severity + ':')} "
            f"{self.apply_style('strong', escape_unprintable(diagnostic.message))} [{code}]"
        ]
        for file, marks in self.marks.items():
            if file is not diagnostic.span.file:
                position = f"{marks[0].line}:{marks[0].start + 1}"
                lines.append(self.format_row("", ">", f"{escape_unprintable(file.name)}:{position}"))
            lines += self.render_excerpt(file, marks)
        if diagnostic.help:
            first, *rest = map(escape_unprintable, diagnostic.help.split("\n"))
            lines.append(self.format_row("", "=", f"{self.apply_style('strong', 'help:')} {first}"))
            lines += [" " * (self.gutter_width + len("  = help: ")) + line for line in rest]
        if diagnostic.fix:
            fix_text = f"`rsfront check --fix` will {escape_unprintable(diagnostic.fix.title)}"
            lines.append(self.format_row("", "=", f"{self.apply_style('strong', 'fix:')} {fix_text}"))
        return "\n".join(lines) + "\n"

    def render_excerpt(self, file: SourceFile, marks: list[_SourceMark]) -> list[str]:
        lines = []
        numbers = sorted({mark.line for mark in marks})
        for previous, number in zip([numbers[0], *numbers], numbers):
            if number > previous + 1:
                lines.append(self.format_row("", ":", ""))
            lines += self.render_line(number, file.get_line(number), [m for m in marks if m.line == number])
        return lines

    def render_line(self, number: int, source: str, marks: list[_SourceMark]) -> list[str]:
        first = max(0, min(marks[0].start - _MAX_LINE_LENGTH // 2, len(source) - _MAX_LINE_LENGTH))
        last = first + _MAX_LINE_LENGTH
        prefix, suffix = "..." * (first > 0), "..." * (last < len(source))
        lines = [self.format_row(number, "|", prefix + _escape_source(source[first:last]) + suffix)]
        for mark in marks:
            start, end = (min(max(column, first), last) for column in (mark.start, mark.end))
            indent = " " * (len(prefix) + _measure_width(source[first:start]))
            underline = ("^" if mark.primary else "-") * max(1, _measure_width(source[start:end]))
            style = self.diagnostic.severity if mark.primary else "frame"
            note = f"{underline} {escape_unprintable(mark.message)}".rstrip()
            lines.append(self.format_row("", "|", indent + self.apply_style(style, note)))
        return lines
