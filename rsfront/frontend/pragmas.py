"""Finds the active pragmas through clang's unknown-pragma warning, which every RenderScript pragma causes."""

from rsfront.diagnostics.diagnostic import Span
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.clang.source_locations import BUILTIN, IN_MACRO, SourceManager
from rsfront.frontend.lexer import iterate_line_tokens
from rsfront.syntax.tree import Pragma, PragmaToken


def is_pragma(report: ClangDiagnostic) -> bool:
    return report.text == "unknown pragma ignored"


def read_pragmas(reports: list[ClangDiagnostic], sources: SourceManager) -> list[Pragma]:
    """The pragmas in user files, in source order."""
    return [
        Pragma(
            _tokenize_operator(report, sources)
            if report.raw_location & IN_MACRO
            else _tokenize_directive(report.span),
            report.span,
        )
        for report in reports
        if is_pragma(report) and report.span.file is not BUILTIN
    ]


def _tokenize_directive(first_token: Span) -> tuple[PragmaToken, ...]:
    file = first_token.file
    return tuple(
        PragmaToken(text, Span(file, start, end))
        for text, start, end in iterate_line_tokens(file.data, first_token.start)
    )


def _tokenize_operator(report: ClangDiagnostic, sources: SourceManager) -> tuple[PragmaToken, ...]:
    """Clang puts the text of a `_Pragma` operator on its own line of a scratch buffer."""
    tokens = []
    text, start, end = sources.ast.get_spelled_token(report.raw_location)
    line = sources.get_line(start)
    while text and sources.get_line(start) == line:
        if not text.startswith(("//", "/*")):
            tokens.append(PragmaToken(text, report.span))
        text, start, end = sources.ast.get_spelled_token(end)
    return tuple(tokens)
