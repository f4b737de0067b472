"""The symbol index and check result of a script, each computed on first use, for request handlers."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.driver.check import CheckResult, check_script
from rsfront.frontend.header_search import list_implicit_paths, search_headers
from rsfront.frontend.lexer import iterate_lines
from rsfront.frontend.renderscript.double_overloads import mentions_double
from rsfront.frontend.renderscript.parse import parse_symbols
from rsfront.language import builtins
from rsfront.language.project_settings import resolve_options
from rsfront.lsp import name_resolution, tokens
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot
from rsfront.syntax.symbols import Symbol, SymbolIndex, SymbolOccurrence
from rsfront.validate.exports import ValidatedScript
from rsfront.validate.script import validate_script


class DocumentAnalysis:
    def __init__(
        self, snapshot: WorkspaceSnapshot, path: str, overrides: Mapping[Path, bytes] | None = None
    ) -> None:
        """`overrides` takes precedence over both open documents and files on disk."""
        self.snapshot, self.path = snapshot, Path(path)
        self.options = resolve_options(path)
        self.contents = {**snapshot.get_contents(), **(overrides or {})}
        self._header_exists: dict[str, bool] = {}  # by path, when `index` was built

    @cached_property
    def check_result(self) -> CheckResult:
        return check_script(self.path, self.options, self.contents)

    @cached_property
    def exports(self) -> ValidatedScript | None:
        """The exports that can be determined, even if the script has errors."""
        return (
            self.check_result.script
            or validate_script(self.check_result.unit, self.options, despite_errors=True)[0]
        )

    @cached_property
    def api_level(self) -> int:
        last = self.snapshot.api_level if self.path == Path(self.snapshot.path) else None
        return self.options.target_api or last or self.check_result.unit.level

    @cached_property
    def index(self) -> SymbolIndex:
        index = self.build_index(self.contents)
        search = search_headers(index.files, self.options.include_dirs, self.options.defines)
        paths = [*search.paths, *list_implicit_paths(self.options.include_dirs)]
        self._header_exists = {path: os.path.isfile(path) for path in paths}
        return index

    def list_double_overloads(self, name: str) -> list[builtins.BuiltinOverload]:
        """The `double` forms of the builtin `name`, if the script uses `double` and names no API level."""
        if self.options.target_api is not None or not mentions_double(file.data for file in self.index.files):
            return []
        return [
            overload
            for overload in builtins.list_double_overloads(name)
            if overload.is_available_at(self.api_level)
        ]

    def build_index(self, contents: Mapping[Path, bytes]) -> SymbolIndex:
        return parse_symbols(self.path, self.options, level=self.api_level, contents=contents)

    @cached_property
    def uses(self) -> list[SymbolOccurrence]:
        return self.index.occurrences + name_resolution.infer_uses(self.index)

    @property
    def file(self) -> SourceFile:
        return self.index.files[0]

    def find_name_at(self, position: Json) -> Span | None:
        """Return the identifier that contains or touches `position`, outside comments and strings."""
        offset = self.snapshot.to_offset(self.file, position)
        end = self.file.get_line_start(position["line"] + 2)
        last = [line for line in iterate_lines(self.file.data[:end]) if line][-1:]
        touched = (token for line in last for token in line if token.start <= offset <= token.end)
        return next(
            (Span(self.file, token.start, token.end) for token in touched if tokens.is_name(token.text)), None
        )

    def find_symbol_at(self, span: Span | None) -> Symbol | None:
        return next((use.symbol for use in self.uses if use.span == span and use.is_spelled), None)

    def is_current(self, snapshot: WorkspaceSnapshot) -> bool:
        """Return whether all inputs of this analysis are unchanged, in the editor and on disk."""
        if snapshot != self.snapshot or resolve_options(self.path) != self.options:
            return False
        if any(os.path.isfile(path) != exists for path, exists in self._header_exists.items()):
            return False
        try:
            return all(snapshot.read_file(file.name) == file.data for file in self.index.files)
        except OSError:
            return False


_cached_analysis: list[DocumentAnalysis] = []


def get_analysis(snapshot: WorkspaceSnapshot) -> DocumentAnalysis:
    """Analyze the snapshot's document. The last analysis is cached, since requests come in bursts."""
    if not _cached_analysis or not _cached_analysis[0].is_current(snapshot):
        _cached_analysis[:] = [DocumentAnalysis(snapshot, snapshot.path)]
    return _cached_analysis[0]
