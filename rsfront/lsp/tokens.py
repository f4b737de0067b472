"""Predicates on tokens, for features that must work even if clang cannot parse the text."""

import re
from collections.abc import Sequence

from rsfront.frontend.lexer import Token, blank_comments_and_literals

_NAME = re.compile(r"(?!\d)[\w$]+")
KEYWORDS = """break case const continue default do else enum extern for goto if inline return sizeof static
    struct switch typedef union unsigned signed void volatile while""".split()  # noqa: SIM905


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def is_directive(line: Sequence[Token]) -> bool:
    return bool(line) and line[0].text == "#"


def ends_in_comment_or_string(data: bytes) -> bool:
    """Return whether `data` ends inside a comment or a string, which would absorb an appended letter."""
    return not blank_comments_and_literals(data + b"x").endswith(b"x")
