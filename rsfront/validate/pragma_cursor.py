"""A token cursor for parsing one pragma."""

from rsfront.diagnostics.diagnostic import Span
from rsfront.syntax.tree import Pragma, PragmaToken


class PragmaError(Exception):
    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span = span


class PragmaCursor:
    def __init__(self, pragma: Pragma, start: int) -> None:
        self.tokens = pragma.tokens
        self.index = start

    @property
    def previous(self) -> PragmaToken:
        return self.tokens[self.index - 1]

    def peek_text(self) -> str:
        """Return the next token's text, or "" at the end."""
        return self.tokens[self.index].text if self.index < len(self.tokens) else ""

    def create_error(self, expected: str) -> PragmaError:
        message = f"expected {expected} after `{self.previous.text}`"
        if self.peek_text():
            return PragmaError(self.tokens[self.index].span, f"{message}, not `{self.peek_text()}`")
        file, _, end = self.previous.span
        return PragmaError(Span(file, end, end), message)

    def take_token(self, expected: str, is_valid: bool) -> PragmaToken:
        if not is_valid:
            raise self.create_error(expected)
        self.index += 1
        return self.previous

    def accept_token(self, text: str) -> bool:
        is_match = self.peek_text() == text
        self.index += is_match
        return is_match

    def expect_token(self, text: str) -> PragmaToken:
        return self.take_token(f"`{text}`", self.peek_text() == text)

    def expect_name(self) -> PragmaToken:
        return self.take_token("a name", self.peek_text().isidentifier())

    def expect_name_argument(self) -> PragmaToken:
        self.expect_token("(")
        name = self.expect_name()
        self.expect_token(")")
        return name
