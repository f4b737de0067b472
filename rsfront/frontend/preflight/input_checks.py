"""Rejects binary, oversized and pathological files before clang reads them."""

import codecs
import re

from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile, Span
from rsfront.frontend.lexer import blank_comments_and_literals
from rsfront.language import limits

# Clang takes quadratic time over a long enough chain of operators, and then overflows any stack.
_MAX_OPERATORS = 10_000
# A directive ends a clause, so that a long list of macros does not count as one expression.
_CLAUSE = re.compile(rb"[^;,{}#]+")
_OPERATORS = b"(!~*&+-/%<>=^|?["


def check_source(file: SourceFile) -> Diagnostic | None:
    """The first error from the checks of encoding, file size and expression length, if any."""
    return check_encoding(file) or _check_size(file) or _check_expression_length(file)


def check_encoding(file: SourceFile) -> Diagnostic | None:
    """An error if `file` is UTF-16, UTF-32 or binary."""
    if file.data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        cause = "is saved as UTF-32"
    elif file.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        cause = "is saved as UTF-16"
    elif b"\0" in file.data.rstrip(b"\0"):
        cause = "contains NUL bytes, so it is binary data or UTF-16"
    else:
        return None
    message = f"this file {cause} and cannot be read as source"
    return Diagnostic("not-source", "error", message, Span(file, 0, 0), help="save the script as UTF-8")


def _check_size(file: SourceFile) -> Diagnostic | None:
    if len(file.data) <= limits.MAX_SOURCE_BYTES:
        return None
    message = f"the script exceeds {limits.MAX_SOURCE_BYTES >> 20} MiB here"
    span = Span(file, limits.MAX_SOURCE_BYTES, limits.MAX_SOURCE_BYTES)
    return Diagnostic("too-large", "error", message, span, help="use an allocation for a large table")


def _check_expression_length(file: SourceFile) -> Diagnostic | None:
    if len(file.data) <= _MAX_OPERATORS:
        return None
    for clause in _CLAUSE.finditer(blank_comments_and_literals(file.data)):
        text = clause[0]
        if len(text) > _MAX_OPERATORS and sum(map(text.count, _OPERATORS)) > _MAX_OPERATORS:
            start = clause.end() - len(text.lstrip())
            message = f"this expression has more than {_MAX_OPERATORS:,} operators"
            return Diagnostic("too-deep", "error", message, Span(file, start, start + 1), help="split it up")
    return None
