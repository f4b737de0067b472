"""Applies fixes to source text, preserving all other bytes."""

from collections.abc import Iterable

from rsfront.diagnostics.diagnostic import Diagnostic, Edit, SourceFile


def apply_fixes(diagnostics: Iterable[Diagnostic]) -> tuple[dict[SourceFile, bytes], int]:
    """Return the new content of each changed file, and the number of fixes applied.

    A fix that overlaps or adjoins an earlier one is skipped: check the result to see if it is still needed.
    """
    accepted_edits: list[Edit] = []
    fix_count = 0
    for fix in filter(None, (diagnostic.fix for diagnostic in diagnostics)):
        if not any(_are_touching(edit, other) for edit in fix.edits for other in accepted_edits):
            accepted_edits += fix.edits
            fix_count += 1
    return apply_edits(accepted_edits), fix_count


def apply_edits(edits: Iterable[Edit]) -> dict[SourceFile, bytes]:
    """Return the new content of each changed file. The edits must not overlap."""
    changed: dict[SourceFile, bytes] = {}
    for edit in sorted(edits, key=lambda edit: edit.span.start, reverse=True):
        file, start, end = edit.span
        data = changed.get(file, file.data)
        changed[file] = data[:start] + edit.text.encode() + data[end:]
    return changed


def _are_touching(first: Edit, second: Edit) -> bool:
    a, b = first.span, second.span
    return a.file is b.file and a.start <= b.end and b.start <= a.end
