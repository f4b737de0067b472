"""Token-based name resolution for the identifiers that are missing from clang's AST.

Clang drops statements that it cannot parse, skips what `#if` excludes, and parses neither pragmas nor
unused macros. Identifiers there are resolved by C's scope rules.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.frontend.lexer import Token, iterate_lines
from rsfront.lsp import tokens
from rsfront.syntax.symbols import TAG_KINDS, Symbol, SymbolIndex, SymbolOccurrence
from rsfront.validate.pragmas import REDUCER_ROLES

PRAGMA_REFERENCES = (*REDUCER_ROLES, "export_type", "block_size")  # their arguments name declarations
_SWIZZLE = re.compile(r"[xyzw]{1,4}|[rgba]{1,4}|lo|hi|even|odd|[sS]\d+")


def list_visible_symbols(symbols: Iterable[Symbol], location: Span) -> list[Symbol]:
    """Return the script's own symbols that are in scope at `location`, outermost first."""

    def is_in_scope(symbol: Symbol) -> bool:
        if symbol.builtin or not symbol.name or symbol.kind in ("field", "label"):
            return False
        return symbol.scope is None or (
            symbol.scope.contains_span(location) and symbol.span.start <= location.start
        )

    return sorted(filter(is_in_scope, symbols), key=lambda symbol: symbol.scope.start if symbol.scope else -1)


def infer_uses(index: SymbolIndex) -> list[SymbolOccurrence]:
    symbols_by_name: dict[str, list[Symbol]] = defaultdict(list)
    for symbol in index.symbols:
        if not symbol.builtin:
            symbols_by_name[symbol.name].append(symbol)
    resolved_locations = {(use.span.file, use.span.start) for use in index.occurrences if use.is_spelled}
    return [
        SymbolOccurrence(span, referent)
        for file in index.files
        for previous_text, token in _iterate_candidates(file)
        if token.text in symbols_by_name and (file, token.start) not in resolved_locations
        if (
            referent := _resolve_name(
                symbols_by_name[token.text], span := Span(file, token.start, token.end), previous_text
            )
        )
    ]


def _iterate_candidates(file: SourceFile) -> Iterator[tuple[str, Token]]:
    """Yield each token that could refer to a declaration, paired with the text of the previous token."""
    for line in iterate_lines(file.data):
        if tokens.is_directive(line):
            yield from _iterate_directive_candidates(line)
            continue
        for token_index, token in enumerate(line):
            # `kernel` may be both an attribute and a variable.
            if token_index < 3 or not line[token_index - 3].text.startswith("__attribute"):
                yield line[token_index - 1].text if token_index else "", token


def _iterate_directive_candidates(line: Sequence[Token]) -> Iterator[tuple[str, Token]]:
    texts = [token.text for token in line]
    kind = "".join(texts[1:2])
    if kind == "pragma":
        is_in_arguments = False
        for token_index, token in enumerate(line):
            if token.text in ("(", ")"):
                is_in_arguments = token.text == "(" and texts[token_index - 1] in PRAGMA_REFERENCES
            elif is_in_arguments:
                yield "pragma", token
    elif kind == "define" and len(line) > 2:
        yield "#", line[2]
        has_parameters = texts[3:4] == ["("] and line[3].start == line[2].end and ")" in texts
        body_start = texts.index(")") + 1 if has_parameters else 3
        for token_index in range(body_start, len(line)):
            if (
                texts[token_index] not in texts[3:body_start]
                and "#" not in texts[token_index - 1 : token_index + 2]
            ):
                yield texts[token_index - 1] if token_index > body_start else "", line[token_index]
    elif kind in ("if", "ifdef", "ifndef", "elif", "undef"):
        yield from (("#", token) for token in line[2:])


def _resolve_name(symbols: list[Symbol], span: Span, previous_text: str) -> Symbol | None:
    macro = next((symbol for symbol in symbols if symbol.kind == "macro"), None)
    if previous_text == "#" or (macro and previous_text != "pragma"):
        return macro
    if previous_text in (".", "->"):
        fields = [symbol for symbol in symbols if symbol.kind == "field"]
        return fields[0] if len(fields) == 1 and not _SWIZZLE.fullmatch(span.text) else None
    candidates = [symbol for symbol in list_visible_symbols(symbols, span) if symbol is not macro]
    if previous_text != "pragma":
        candidates = [
            symbol for symbol in candidates if (symbol.kind in TAG_KINDS) == (previous_text in TAG_KINDS)
        ]
    return candidates[-1] if candidates else None
