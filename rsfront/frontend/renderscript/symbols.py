"""Builds the symbol index from clang's AST. Requires a parse with `RECORD_MACROS`."""

import re

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import comments, cursor_kinds, cursors
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.c_types import TypeConverter
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.syntax.symbols import TAG_KINDS, Symbol, SymbolIndex, SymbolKind, SymbolOccurrence

_DECLARATIONS: dict[int, SymbolKind] = {
    cursor_kinds.STRUCT: "struct",
    cursor_kinds.UNION: "union",
    cursor_kinds.ENUM: "enum",
    cursor_kinds.FIELD: "field",
    cursor_kinds.ENUMERATOR: "enumerator",
    cursor_kinds.FUNCTION: "function",
    cursor_kinds.VARIABLE: "variable",
    cursor_kinds.PARAMETER: "parameter",
    cursor_kinds.TYPEDEF: "typedef",
    cursor_kinds.LABEL: "label",
}
_REFERENCES = (
    cursor_kinds.NAME,
    cursor_kinds.MEMBER,
    cursor_kinds.TYPE_REFERENCE,
    cursor_kinds.MEMBER_REFERENCE,
    cursor_kinds.LABEL_REFERENCE,
)
_SCOPES = (cursor_kinds.FUNCTION, cursor_kinds.BLOCK, cursor_kinds.FOR)
_INDEXED_KINDS = {
    *_DECLARATIONS,
    *_REFERENCES,
    *_SCOPES,
    cursor_kinds.MACRO_DEFINITION,
    cursor_kinds.INCLUSION,
}
_UNNAMED = re.compile(r"(?:\w+::)*\((?:unnamed|anonymous) .*?:\d+:\d+\)")
_MACRO_PARAMETERS = re.compile(r"\w+\(([^)]*)\)")


def _format_declarator(type: clang.CXType, name: str) -> str:
    """`float[3]` and `taps` give `float taps[3]`."""
    spelling = _UNNAMED.sub("{...}", clang.take_text(clang.getTypeSpelling(type)))
    spelling = re.sub(r"\b_Bool\b", "bool", spelling)
    slot = None if "__attribute__" in spelling else re.search(r"(?<=\(\*)|(?=\[)", spelling)
    before, after = (spelling[: slot.start()], spelling[slot.start() :]) if slot else (spelling, "")
    return f"{before}{' ' * (bool(name) and not before.endswith('*'))}{name}{after}"


@allow_deep_recursion()
def build_symbol_index(sources: SourceManager, files: list[SourceFile]) -> SymbolIndex:
    """Index the declarations, references, macros and includes in the user `files`."""
    edges: list[tuple[Cursor, Cursor]] = []

    def visit_child(child: Cursor, parent: Cursor, _data: None) -> int:
        if child.kind in _INDEXED_KINDS:
            edges.append((child, parent))
        return clang.RECURSE

    clang.run_visitor(clang.visitChildren, clang.getTranslationUnitCursor(sources.ast.handle), visit_child)
    indexer = _SymbolIndexer(sources, SymbolIndex(files))
    for cursor, parent in edges:
        indexer.add_cursor(cursor, parent)
    # The declarations of one statement each visit the type that they share.
    indexer.index.occurrences = list(dict.fromkeys(indexer.index.occurrences))
    return indexer.index


class _SymbolIndexer:
    def __init__(self, sources: SourceManager, index: SymbolIndex) -> None:
        self.index = index
        self._sources = sources
        self._types = TypeConverter(sources)
        self._symbols: dict[object, Symbol] = {}
        self._scopes: list[Span] = []  # those that enclose the current cursor, outermost first

    def add_cursor(self, cursor: Cursor, parent: Cursor) -> None:
        span = self._sources.get_name_span(cursor)
        if span.file is BUILTIN:
            return
        while self._scopes and not self._scopes[-1].contains_span(span._replace(end=span.start)):
            self._scopes.pop()
        if cursor.kind in _DECLARATIONS:
            self._add_declaration(cursor, parent, span)
        elif cursor.kind in _REFERENCES:
            self._add_reference(cursor, span)
        elif cursor.kind == cursor_kinds.MACRO_DEFINITION:
            self._define_macro(cursor, span)
        elif cursor.kind == cursor_kinds.INCLUSION:
            file = self._sources.get_file(clang.getIncludedFile(cursor))
            if file is not BUILTIN:
                self.index.includes[self._sources.get_extent(cursor)] = file
        if cursor.kind in _SCOPES:
            self._scopes.append(self._sources.get_extent(cursor))

    def _get_key(self, declaration: Cursor) -> object:
        if declaration.kind == cursor_kinds.LABEL:
            return "label", declaration.node
        return clang.getCanonicalCursor(declaration).decl

    def _add_declaration(self, cursor: Cursor, parent: Cursor, span: Span) -> None:
        symbol = self._get_symbol(cursor)
        if symbol.span == span:
            symbol.scope = self._scopes[-1] if self._scopes else None
        if symbol.kind in ("field", "enumerator") and parent.kind in _DECLARATIONS:
            symbol.parent = self._get_symbol(parent)
        if symbol.kind not in ("label", "parameter"):
            symbol.doc = comments.read_doc_comment(cursor, span, self._sources) or symbol.doc
        self._add_occurrence(cursor, symbol, span, is_declaration=True)

    def _add_reference(self, cursor: Cursor, span: Span) -> None:
        declaration = clang.getCursorReferenced(cursor)
        if declaration.kind not in _DECLARATIONS:
            return
        # Clang creates an implicit declaration at the first call of an undeclared function.
        is_implicit = (
            declaration.kind == cursor_kinds.FUNCTION and self._get_key(declaration) not in self._symbols
        )
        if not is_implicit or self._sources.get_name_span(declaration).file is BUILTIN:
            self._add_occurrence(cursor, self._get_symbol(declaration), span, is_declaration=False)

    def _add_occurrence(self, cursor: Cursor, symbol: Symbol, span: Span, *, is_declaration: bool) -> None:
        if not symbol.name:
            return
        if span.text != symbol.name:  # from a macro expansion
            text, start, _ = self._sources.ast.get_spelled_token(clang.getCursorLocation(cursor).raw)
            if text != symbol.name:
                return
            spelling = self._sources.get_token_span(start)
            if spelling.file is BUILTIN:
                self.index.occurrences.append(
                    SymbolOccurrence(span, symbol, is_declaration, is_spelled=False)
                )
                return
            span = spelling
        self.index.occurrences.append(SymbolOccurrence(span, symbol, is_declaration))

    def _get_symbol(self, declaration: Cursor) -> Symbol:
        key = self._get_key(declaration)
        if key not in self._symbols:
            definition = clang.getCursorDefinition(declaration)
            self._symbols[key] = self._create_symbol(
                definition if definition.kind == declaration.kind else declaration
            )
            self.index.symbols.append(self._symbols[key])
        return self._symbols[key]

    def _create_symbol(self, cursor: Cursor) -> Symbol:
        kind, name, span = (
            _DECLARATIONS[cursor.kind],
            cursors.get_name(cursor),
            self._sources.get_name_span(cursor),
        )
        type = clang.getCursorType(cursor)
        if kind in TAG_KINDS and clang.take_text(clang.getTypeSpelling(type)) == name:
            name = ""  # clang gives an untagged type the name of its typedef
        symbol = Symbol(
            name, kind, span, self._sources.get_extent(cursor), f"{kind} {name}", span.file is BUILTIN
        )
        if kind == "function":
            arguments = [clang.getArgument(cursor, i) for i in range(clang.getNumArguments(cursor))]
            symbol.parameters = tuple(
                _format_declarator(clang.getCursorType(a), cursors.get_name(a)) for a in arguments
            )
            symbol.parameters += ("...",) * bool(arguments and clang.isFunctionTypeVariadic(type))
            symbol.declaration = _format_declarator(
                clang.getResultType(type), f"{name}({', '.join(symbol.parameters)})"
            )
        elif kind == "typedef":
            symbol.declaration = (
                f"typedef {_format_declarator(clang.getTypedefDeclUnderlyingType(cursor), name)}"
            )
        elif kind == "enumerator":
            symbol.declaration = f"{name} = {clang.getEnumConstantDeclValue(cursor)}"
        elif kind == "label":
            symbol.declaration = f"{name}:"
        elif kind not in TAG_KINDS:
            symbol.declaration = _format_declarator(type, name)
        if kind != "label":
            symbol.type = (
                self._types.convert_parameter_type(type)
                if kind == "parameter"
                else self._types.convert_type(type)
            )
        return symbol

    def _define_macro(self, cursor: Cursor, span: Span) -> None:
        """All the definitions of one name are one symbol, described by the first."""
        key = "macro", span.text
        if key not in self._symbols:
            extent = self._sources.get_extent(cursor)
            symbol = self._symbols[key] = Symbol(span.text, "macro", span, extent, f"#define {extent.text}")
            if match := _MACRO_PARAMETERS.match(extent.text):
                symbol.parameters = tuple(re.findall(r"[\w.]+", match[1]))
            self.index.symbols.append(symbol)
        self.index.occurrences.append(SymbolOccurrence(span, self._symbols[key], is_declaration=True))
