"""The syntactic context at the cursor, where the code is usually incomplete.

To find the symbols in scope and the types of expressions, the script is truncated before the current
statement, a `__typeof__` probe is appended for each expression, and the result is closed and parsed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.frontend.lexer import Token, iterate_lines
from rsfront.language.types import Type
from rsfront.lsp import name_resolution, tokens
from rsfront.lsp.document_analysis import DocumentAnalysis
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot
from rsfront.syntax.symbols import Symbol

_OPENERS = {")": "(", "]": "[", "}": "{"}
_CLOSERS = {opener: closer for closer, opener in _OPENERS.items()}
_PROBE_PREFIX = "__rsfront_probe"


@dataclass
class OpenBracket:
    """A bracket that is still open at the cursor."""

    text: str
    token_index: int  # index in the tokens
    separators: list[int]  # token indices of the commas and semicolons directly inside it
    is_block: bool = False  # a `{` that holds statements or members, not an initializer list


class ScopeInfo(NamedTuple):
    symbols: list[Symbol]  # in scope, outermost first
    types: list[Type | None]  # of the probed expressions
    has_graphics: bool  # whether the script includes rs_graphics.rsh


class CursorContext:
    def __init__(self, snapshot: WorkspaceSnapshot, position: Json) -> None:
        self.analysis = DocumentAnalysis(snapshot, snapshot.path)
        self.file = SourceFile(snapshot.path, snapshot.read_file(snapshot.path))
        self.offset = snapshot.to_offset(self.file, position)
        lines = list(iterate_lines(before := self.file.data[: self.offset]))
        self.is_in_comment_or_string = tokens.ends_in_comment_or_string(before)
        # An identifier that ends at the cursor is still being typed, so it is left out of the tokens.
        last = lines[-1]
        is_typing_name = last and last[-1].end == self.offset and tokens.is_name(last[-1].text)
        self.start = last.pop().start if is_typing_name else self.offset
        self.directive = last if tokens.is_directive(last) else None
        self.tokens = [token for line in lines if not tokens.is_directive(line) for token in line]
        self.brackets: list[OpenBracket] = []
        self._truncation_offset, self._closing_text = 0, ""
        self._missing_closers: list[tuple[int, str]] = []  # offset and text of each missing closing bracket
        self._scan_brackets()
        # Keep the macros that were defined after the last complete statement.
        directives = [line[-1].end for line in lines[:-1] if tokens.is_directive(line)]
        following = next(
            (token.start for token in self.tokens if token.start >= self._truncation_offset), self.start
        )
        self._truncation_offset = max(
            [self._truncation_offset, *(end for end in directives if end <= following)]
        )

    def get_token_text(self, index: int) -> str:
        """Return the text of the token at `index`, or "" if it is out of range."""
        return self.tokens[index].text if -len(self.tokens) <= index < len(self.tokens) else ""

    def _scan_brackets(self) -> None:
        stack, closed = self.brackets, None
        for index, token in enumerate(self.tokens):
            text = token.text
            if text in _CLOSERS:
                stack.append(OpenBracket(text, index, [], text == "{" and self._opens_block(index, closed)))
            elif text in _OPENERS:
                closed = self._pop_bracket(token)
            elif text == ";":  # closes any bracket that an incomplete statement left open
                while stack and not stack[-1].is_block and not self._is_for_header(stack[-1]):
                    self._missing_closers.append((token.start, _CLOSERS[stack.pop().text]))
            if text in (",", ";") and stack:
                stack[-1].separators.append(index)
            ends_block = (
                text == "}" and closed and closed.is_block and self.get_token_text(index + 1) != "while"
            )
            if text == ";" or ends_block or (text == "{" and stack[-1].is_block):
                self._truncation_offset, self._closing_text = (
                    token.end,
                    "".join(map(self._get_closing_text, reversed(stack))),
                )

    def _pop_bracket(self, token: Token) -> OpenBracket | None:
        stack, opener = self.brackets, _OPENERS[token.text]
        while stack and (opener == "{" or not stack[-1].is_block):
            if (bracket := stack.pop()).text == opener:
                return bracket
            self._missing_closers.append((token.start, _CLOSERS[bracket.text]))
        return None

    def _is_for_header(self, bracket: OpenBracket) -> bool:
        return bracket.text == "(" and self.get_token_text(bracket.token_index - 1) == "for"

    def _opens_block(self, index: int, closed: OpenBracket | None) -> bool:
        previous = self.get_token_text(index - 1) if index else ";"
        if previous == ")" and closed:  # a function or a statement, unless it is a compound literal
            name = self.get_token_text(closed.token_index - 1)
            return (tokens.is_name(name) and name != "return") or not self.brackets
        is_in_expression = bool(self.brackets) and not self.brackets[-1].is_block
        return previous != "=" and (previous == "(" or not is_in_expression)

    def _get_closing_text(self, bracket: OpenBracket) -> str:
        """Return the text that closes `bracket`, in which `@` marks where a statement can be inserted."""
        if self._is_for_header(bracket):
            semicolons = sum(self.get_token_text(index) == ";" for index in bracket.separators)
            return ";" * (2 - semicolons) + ") {@}"
        if not bracket.is_block:
            return _CLOSERS[bracket.text]
        return {"do": "@} while (0);", "(": "@}"}.get(self.get_token_text(bracket.token_index - 1), "@};")

    def find_postfix_expression(self, end: int) -> Sequence[Token]:
        """Return the postfix expression, such as `a.b[i]`, that ends before the token at index `end`."""
        start = end
        while start > 0:
            text = self.get_token_text(start - 1)
            if text in _OPENERS:
                opening = self._find_opening_bracket(start - 1)
                if start < end and self.get_token_text(start) not in ("(", "[", "{", ".", "->"):
                    break
                if self.get_token_text(opening - 1) in ("if", "while", "for") or (
                    text == "}" and start < end
                ):
                    break
                start = opening
            elif tokens.is_name(text) and text not in tokens.KEYWORDS:
                start -= 1
                if self.get_token_text(start - 1) not in (".", "->"):
                    break
                start -= 1
            else:
                break
        return self.tokens[start:end]

    def _find_opening_bracket(self, index: int) -> int:
        depth = 0
        while index > 0:
            text = self.get_token_text(index)
            depth += (text in _OPENERS) - (text in _CLOSERS)
            if depth == 0:
                break
            index -= 1
        return index

    def probe_scope(self, expressions: Sequence[Sequence[Token]] = ()) -> ScopeInfo:
        expression_texts = [" ".join(token.text for token in expression) for expression in expressions]
        probes = "".join(
            f"__typeof__({text}) {_PROBE_PREFIX}{number};"
            for number, text in enumerate(["int", *expression_texts])
        )
        before, _, after = (self._closing_text or "@").partition("@")
        ending = f"\n{before};{probes}{after.replace('@', '')}\n"
        analysis, source = self.analysis, bytearray(self.file.data[: self._truncation_offset])
        for offset, closer in reversed(self._missing_closers):
            source[offset:offset] = closer.encode() * (offset < self._truncation_offset)
        index = analysis.build_index({**analysis.contents, analysis.path: bytes(source) + ending.encode()})
        probe_symbols = {
            symbol.name: symbol for symbol in index.symbols if symbol.name.startswith(_PROBE_PREFIX)
        }
        scope_probe = probe_symbols.get(f"{_PROBE_PREFIX}0")
        others = [symbol for symbol in index.symbols if symbol.name not in probe_symbols]
        expression_probes = [
            probe_symbols.get(f"{_PROBE_PREFIX}{number + 1}") for number in range(len(expression_texts))
        ]
        return ScopeInfo(
            name_resolution.list_visible_symbols(
                others,
                scope_probe.span
                if scope_probe
                else Span(index.files[0], self._truncation_offset, self._truncation_offset),
            ),
            [symbol.type if symbol else None for symbol in expression_probes],
            any(b"rs_graphics.rsh" in file.data for file in index.files),
        )
