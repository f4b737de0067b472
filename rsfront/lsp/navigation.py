"""Go to definition, and find references across all scripts that include a declaration."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rsfront.diagnostics.diagnostic import Span
from rsfront.lsp.document_analysis import DocumentAnalysis, get_analysis
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot
from rsfront.syntax.symbols import Symbol, SymbolOccurrence
from rsfront.validate.language_detection import is_script

_SHARED_SUFFIXES = (".rs", ".fs")
_HEADER_SUFFIXES = (".rsh", ".h")
_SUFFIXES = (*_SHARED_SUFFIXES, ".rscript", *_HEADER_SUFFIXES)

FileOffset = tuple[str, int]  # a canonical path and a byte offset, which are comparable across analyses


def find_definition(snapshot: WorkspaceSnapshot, params: Json) -> Json | None:
    analysis = get_analysis(snapshot)
    offset = snapshot.to_offset(analysis.file, params["position"])
    for line, file in analysis.index.includes.items():
        if line.contains_span(Span(analysis.file, offset, offset)):
            return snapshot.to_location(Span(file, 0, 0))
    symbol = analysis.find_symbol_at(analysis.find_name_at(params["position"]))
    return snapshot.to_location(symbol.span) if symbol and not symbol.builtin else None


def find_references(snapshot: WorkspaceSnapshot, params: Json) -> list[Json] | None:
    analysis = get_analysis(snapshot)
    symbol = analysis.find_symbol_at(analysis.find_name_at(params["position"]))
    if symbol is None:
        return None
    spans = {
        get_file_offset(snapshot, use.span): use.span
        for uses in find_all_uses(analysis, symbol).values()
        for use in uses
        if params["context"]["includeDeclaration"] or not use.is_declaration
    }
    return [snapshot.to_location(spans[key]) for key in sorted(spans)]


def get_file_offset(snapshot: WorkspaceSnapshot, span: Span) -> FileOffset:
    return snapshot.canonicalize_path(span.file.name), span.start


def find_all_uses(
    analysis: DocumentAnalysis, symbol: Symbol
) -> dict[DocumentAnalysis, list[SymbolOccurrence]]:
    """Return the uses of `symbol` in each script that includes one of its declarations."""
    snapshot = analysis.snapshot
    if symbol.builtin:  # all its overloads
        return {
            analysis: [use for use in analysis.uses if use.symbol.builtin and use.symbol.name == symbol.name]
        }
    uses_by_script = {analysis: [use for use in analysis.uses if use.symbol is symbol]}
    if symbol.scope:
        return uses_by_script
    declarations = {
        get_file_offset(snapshot, use.span) for use in uses_by_script[analysis] if use.is_declaration
    }
    for path in _find_possible_includers(snapshot, {file for file, _ in declarations}):
        other = DocumentAnalysis(snapshot, path)
        matches = {
            use.symbol
            for use in other.index.occurrences
            if use.is_declaration and get_file_offset(snapshot, use.span) in declarations
        }
        if matches := {match for match in matches if match.name == symbol.name}:
            uses_by_script[other] = [use for use in other.uses if use.symbol in matches]
    return uses_by_script


def _find_possible_includers(snapshot: WorkspaceSnapshot, targets: set[str]) -> list[str]:
    """Return the other scripts and headers whose text names one of `targets`, directly or transitively."""
    texts = {snapshot.canonicalize_path(path): (path, data) for path, data in _iterate_sources(snapshot)}
    reached, frontier = set(targets), targets
    while frontier:
        # The editor may have opened a file through a link with a different name.
        spellings = {os.path.basename(name) for key in frontier for name in (key, texts.get(key, (key,))[0])}
        names = b"|".join(re.escape(os.fsencode(name)) for name in spellings)
        include_pattern = re.compile(rb'["</](?:%s)[">]' % names, re.IGNORECASE)
        frontier = {
            key for key, (_, data) in texts.items() if key not in reached and include_pattern.search(data)
        }
        reached |= frontier
    others = reached & set(texts) - {snapshot.canonicalize_path(snapshot.path)}
    return [texts[key][0] for key in sorted(others)]


def _iterate_sources(snapshot: WorkspaceSnapshot) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each source file on disk, and then of each open document."""
    for path in _iterate_workspace_files(snapshot):
        if path.lower().endswith(_SUFFIXES) and os.path.isfile(path):
            with suppress(OSError):
                data = Path(path).read_bytes()
                if not path.lower().endswith(_SHARED_SUFFIXES) or is_script(data):
                    yield path, data
    yield from ((document.path, document.data) for document in snapshot.documents.values())


def _iterate_workspace_files(snapshot: WorkspaceSnapshot) -> Iterator[str]:
    if not any(Path(snapshot.path).is_relative_to(directory) for directory in snapshot.client.directories):
        yield from map(str, Path(snapshot.path).parent.glob("*"))
    for root in snapshot.client.directories:
        for parent, subdirectories, files in os.walk(root):
            if "pyvenv.cfg" in files or "CACHEDIR.TAG" in files:  # a virtual environment or a cache
                subdirectories.clear()
            subdirectories[:] = [
                name for name in subdirectories if not name.startswith(".") and name != "node_modules"
            ]
            yield from (os.path.join(parent, name) for name in files)
