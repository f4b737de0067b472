"""Copies clang's diagnostics into Python records, which outlive the translation unit."""

from collections import Counter
from ctypes import byref
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Edit, Label, Span
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.source_locations import IN_MACRO, SourceManager

_WARNING, _ERROR = 2, 3  # CXDiagnosticSeverity
MAX_PER_KIND = 1000  # far more than are shown, since cascading errors are dropped later


class ClangDiagnostic(NamedTuple):
    """An untranslated error or warning from clang."""

    is_error: bool
    text: str
    option: str  # the name after -W, if it has one
    category: str  # such as "Parse Issue"
    raw_location: int  # of the caret
    span: Span  # the token at the caret
    ranges: list[Span]
    notes: list[Label]
    edits: list[Edit]  # the fix-it hints; empty if any is in a macro expansion


def read_diagnostics(sources: SourceManager) -> list[ClangDiagnostic]:
    """The errors and warnings of a translation unit, in clang's order."""
    # `clang_getDiagnostic` would rebuild the whole set on each call.
    diagnostic_set = clang.getDiagnosticSetFromTU(sources.ast.handle)
    reports = []
    counts = Counter[tuple[int, str]]()
    for index in range(clang.getNumDiagnosticsInSet(diagnostic_set)):
        handle = clang.getDiagnosticInSet(diagnostic_set, index)
        severity = clang.getDiagnosticSeverity(handle)
        option = clang.take_text(clang.getDiagnosticOption(handle, None)).removeprefix("-W")
        counts[severity, option] += 1
        is_within_limit = counts[severity, option] <= MAX_PER_KIND or option == "unknown-pragmas"
        if severity >= _WARNING and is_within_limit:
            reports.append(_read_diagnostic(handle, option, sources))
    return reports


def _get_message(handle: int) -> str:
    return clang.take_text(clang.getDiagnosticSpelling(handle))


def _read_diagnostic(handle: int, option: str, sources: SourceManager) -> ClangDiagnostic:
    raw_location = clang.getDiagnosticLocation(handle).raw
    ranges = [clang.getDiagnosticRange(handle, i) for i in range(clang.getDiagnosticNumRanges(handle))]
    children = clang.getChildDiagnostics(handle)
    notes = [clang.getDiagnosticInSet(children, i) for i in range(clang.getNumDiagnosticsInSet(children))]
    return ClangDiagnostic(
        clang.getDiagnosticSeverity(handle) >= _ERROR or option == "implicit-function-declaration",
        _get_message(handle),
        option,
        clang.take_text(clang.getDiagnosticCategoryText(handle)),
        raw_location,
        sources.get_token_span(raw_location),
        [sources.resolve_range(extent.start, extent.end) for extent in ranges if extent.start],
        [
            Label(sources.get_token_span(clang.getDiagnosticLocation(note).raw), _get_message(note))
            for note in notes
        ],
        _read_fixits(handle, sources),
    )


def _read_fixits(handle: int, sources: SourceManager) -> list[Edit]:
    edits = []
    for i in range(clang.getDiagnosticNumFixIts(handle)):
        replaced = clang.Range()
        text = clang.take_text(clang.getDiagnosticFixIt(handle, i, byref(replaced)))
        if (replaced.start | replaced.end) & IN_MACRO:
            return []
        file, start = sources.resolve_location(replaced.start)
        edits.append(Edit(Span(file, start, start + replaced.end - replaced.start), text))
    return edits
