"""Workarounds for code that Android's compiler accepted but clang rejects, or in which clang hides something.

The script is parsed a second time, usually with some text overwritten by spaces, so that no offset moves.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rsfront.diagnostics.diagnostic import Diagnostic, Edit, Fix, SourceFile, Span
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.clang.source_locations import BUILTIN
from rsfront.frontend.messages.translate import RecoveryExpr
from rsfront.frontend.renderscript.const_vector_stores import ConstStoreMatcher, is_const_store

_SUPPRESSION_PRAGMA = re.compile(
    rb"""^[ \t]*\#[ \t]*pragma[ \t]+(?:clang|GCC)[ \t]+
    (?:system_header | diagnostic[ \t]+ignored[ \t]+"-W(?:unknown-pragmas|all|most|everything)")""",
    re.MULTILINE | re.VERBOSE,
)
_ARGUMENTS = re.compile(rb"\s*\((?:[^()]|\([^()]*\))*\)")


@dataclass
class Workarounds:
    """The changes to apply before the second parse. False if there are none."""

    blanks: list[Span] = field(default_factory=list)
    omit_printf: bool = False  # the script declares its own `printf`
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # Errors that the second parse may miss, because a `const` was removed.
    retained_errors: list[ClangDiagnostic] = field(default_factory=list)
    assigned_vectors: list[Span] = field(
        default_factory=list
    )  # the names of the `const` vectors that are assigned

    def __bool__(self) -> bool:
        return bool(self.blanks) or self.omit_printf

    def apply_blanks(self, file: SourceFile) -> bytes:
        data = bytearray(file.data)
        for span in self.blanks:
            if span.file is file:
                data[span.start : span.end] = b" " * (span.end - span.start)
        return bytes(data)


def find_workarounds(
    files: list[SourceFile], reports: list[ClangDiagnostic], recoveries: list[RecoveryExpr]
) -> Workarounds:
    """Derive the workarounds from the result of the first parse."""
    workarounds = Workarounds(list(_find_suppressions(files)))
    # Clang treats a comment after a byte order mark as a trailing comment, which documents nothing.
    workarounds.blanks += [Span(file, 0, 3) for file in files if file.data.startswith(codecs.BOM_UTF8 + b"/")]
    lane_stores = ConstStoreMatcher(files, recoveries)
    for report in reports:
        if store := lane_stores.match_store(report):
            workarounds.blanks += store[0]
            workarounds.diagnostics.append(store[1])
            workarounds.assigned_vectors += [note.span for note in report.notes]
        elif repair := _check_kernel_attribute(report):
            workarounds.blanks.append(repair[0])
            workarounds.diagnostics.append(repair[1])
        elif is_const_store(report):
            workarounds.retained_errors.append(report)
        elif report.is_error and "'printf'" in report.text:
            workarounds.omit_printf |= any(note.span.file is BUILTIN for note in report.notes)
    return workarounds


def _find_suppressions(files: list[SourceFile]) -> Iterator[Span]:
    """The pragmas that would suppress the unknown-pragma warning, which `pragmas.py` depends on."""
    for file in files:
        if b"diagnostic" in file.data or b"system_header" in file.data:
            yield from (Span(file, *match.span()) for match in _SUPPRESSION_PRAGMA.finditer(file.data))


def _check_kernel_attribute(report: ClangDiagnostic) -> tuple[Span, Diagnostic] | None:
    """Clang drops a `kernel` attribute that has arguments, which would make the function an invokable."""
    file, _, end = report.span
    if not report.text.endswith("attribute takes no arguments") or "kernel" not in report.text:
        return None
    if not (arguments := _ARGUMENTS.match(file.data, end)):
        return None
    span = Span(file, *arguments.span())
    fix = Fix("remove the arguments", (Edit(span, ""),))
    message = "the `kernel` attribute takes no arguments"
    return span, Diagnostic("kernel-arguments", "error", message, span, help="remove them", fix=fix)
