"""Rename. The edited text is analyzed again, and the rename is rejected if its meaning would change."""

from collections import Counter
from pathlib import Path

from rsfront.diagnostics.diagnostic import Edit, Span
from rsfront.diagnostics.fixes import apply_edits
from rsfront.lsp import tokens
from rsfront.lsp.document_analysis import DocumentAnalysis, get_analysis
from rsfront.lsp.exports import list_launchables
from rsfront.lsp.navigation import find_all_uses, get_file_offset
from rsfront.lsp.snapshot import Json, RequestError, WorkspaceSnapshot
from rsfront.syntax.symbols import Symbol


def prepare_rename(snapshot: WorkspaceSnapshot, params: Json) -> Json:
    return snapshot.to_range(_find_rename_target(get_analysis(snapshot), params)[0])


def rename_symbol(snapshot: WorkspaceSnapshot, params: Json) -> Json:
    analysis, name = get_analysis(snapshot), params["newName"]
    _, symbol = _find_rename_target(analysis, params)
    if not tokens.is_name(name):
        raise RequestError(f"`{name}` is not a name in C")
    uses_by_script = find_all_uses(analysis, symbol)
    if not all(use.is_spelled for uses in uses_by_script.values() for use in uses):
        raise RequestError(f"`{symbol.name}` cannot be renamed, because a macro pastes that name together")
    edits = {
        get_file_offset(snapshot, use.span): Edit(use.span, name)
        for uses in uses_by_script.values()
        for use in uses
    }
    # Each analysis has its own SourceFile objects, so select one per path.
    files = {key: edit.span.file for (key, _), edit in edits.items()}
    changed = apply_edits(Edit(edit.span._replace(file=files[key]), name) for (key, _), edit in edits.items())
    texts = {snapshot.canonicalize_path(file.name): data for file, data in changed.items()}
    for before in uses_by_script:
        paths = {*before.contents, *(Path(file.name) for file in before.index.files)}
        changes = {
            path: texts[key] for path in paths if (key := snapshot.canonicalize_path(str(path))) in texts
        }
        if conflict := _find_conflict(before, DocumentAnalysis(snapshot, str(before.path), changes)):
            raise RequestError(
                f"`{symbol.name}` cannot be renamed to `{name}`: in {before.path.name}, {conflict}"
            )
    return snapshot.to_workspace_edit(edits[key] for key in sorted(edits))


def _find_rename_target(analysis: DocumentAnalysis, params: Json) -> tuple[Span, Symbol]:
    span = analysis.find_name_at(params["position"])
    symbol = analysis.find_symbol_at(span)
    if span is None or symbol is None or symbol.builtin:
        raise RequestError("only a name that the script or its headers declare can be renamed")
    return span, symbol


def _find_conflict(before: DocumentAnalysis, after: DocumentAnalysis) -> str | None:
    errors = Counter(
        diagnostic.code for diagnostic in before.check_result.diagnostics if diagnostic.severity == "error"
    )
    for diagnostic in after.check_result.diagnostics:
        errors[diagnostic.code] -= diagnostic.severity == "error"
        if errors[diagnostic.code] < 0:
            return f"that would be an error ({diagnostic.message})"
    if _number_bindings(before) != _number_bindings(after):
        return "another name would change its meaning"
    if _summarize_exports(before) != _summarize_exports(after):
        return "the name decides what a launch passes or what the script runs first"
    return None


def _number_bindings(analysis: DocumentAnalysis) -> list[int]:
    """Return a symbol number for each use, which identifies the binding structure regardless of names."""
    numbers: dict[Symbol, int] = {}
    return [numbers.setdefault(use.symbol, len(numbers)) for use in analysis.index.occurrences]


def _summarize_exports(analysis: DocumentAnalysis) -> object:
    script = analysis.exports
    if script is None:
        return None
    signatures = sorted(
        (launchable.signature, len(launchable.inputs)) for launchable in list_launchables(script)
    )
    return signatures, script.init is None
