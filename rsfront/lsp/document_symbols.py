"""Document symbols: file-scope declarations, with fields and enumerators nested in their types."""

from rsfront.diagnostics.diagnostic import Span
from rsfront.lsp.document_analysis import DocumentAnalysis, get_analysis
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot
from rsfront.syntax.symbols import TAG_KINDS, Symbol

# The protocol's SymbolKind.
_KINDS = {
    "function": 12,
    "variable": 13,
    "field": 8,
    "typedef": 5,
    "struct": 23,
    "union": 23,
    "enum": 10,
    "enumerator": 22,
    "macro": 14,
}


def list_document_symbols(snapshot: WorkspaceSnapshot, _params: Json) -> list[Json]:
    analysis = get_analysis(snapshot)
    declared = [
        candidate
        for candidate in analysis.index.symbols
        if candidate.span.file is analysis.file and not candidate.scope and candidate.kind in _KINDS
    ]
    members: dict[Symbol | None, list[Symbol]] = {}
    for symbol in declared:
        members.setdefault(symbol.parent, []).append(symbol)
    typedefs = [symbol for symbol in declared if symbol.kind == "typedef"]

    def build_entries(symbol: Symbol) -> list[Json]:
        """The members of an anonymous type are listed under its typedef, or else in place of the type."""
        nested = members.get(symbol, [])
        if symbol.kind == "typedef":
            anonymous_types = (
                candidate
                for candidate in declared
                if candidate.kind in TAG_KINDS
                and not candidate.name
                and symbol.extent.contains_span(candidate.extent)
            )
            nested = [member for declaration in anonymous_types for member in members.get(declaration, [])]
        children = [entry for member in nested for entry in build_entries(member)]
        if symbol.name:
            entry = _create_entry(snapshot, symbol.name, _KINDS[symbol.kind], symbol.span, symbol.extent)
            return [entry | {"detail": symbol.declaration.splitlines()[0], "children": children}]
        return (
            []
            if any(declaration.extent.contains_span(symbol.extent) for declaration in typedefs)
            else children
        )

    outline = [
        entry for symbol in members.get(None, []) for entry in build_entries(symbol)
    ] + _list_reduction_entries(analysis)
    outline.sort(key=lambda entry: tuple(entry["selectionRange"]["start"].values()))
    return (
        outline
        if snapshot.client.supports_nested_symbols
        else _flatten_entries(outline, snapshot.get_uri(analysis.file))
    )


def _create_entry(snapshot: WorkspaceSnapshot, name: str, kind: int, span: Span, extent: Span) -> Json:
    full_span = extent if extent.contains_span(span) else span
    return {
        "name": name,
        "kind": kind,
        "range": snapshot.to_range(full_span),
        "selectionRange": snapshot.to_range(span),
    }


def _list_reduction_entries(analysis: DocumentAnalysis) -> list[Json]:
    unit = analysis.check_result.unit
    names = [
        pragma.tokens[3]
        for pragma in unit.pragmas
        if [token.text for token in pragma.tokens[:-1][:3]] == ["rs", "reduce", "("]
    ]
    return [
        _create_entry(analysis.snapshot, name.text, _KINDS["function"], name.span, name.span)
        | {"detail": "reduction"}
        for name in names
        if name.span.file is unit.files[0]
    ]


def _flatten_entries(entries: list[Json], uri: str, container: str = "") -> list[Json]:
    flat = []
    for entry in entries:
        location = {"uri": uri, "range": entry["range"]}
        flat.append(
            {"name": entry["name"], "kind": entry["kind"], "location": location, "containerName": container}
        )
        flat += _flatten_entries(entry.get("children", []), uri, entry["name"])
    return flat
