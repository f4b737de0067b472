"""The lexer for C and CUDA C++, used where clang's AST does not help: directives, comments and invalid code.

It works on bytes and accepts any input. As in clang, an unterminated literal ends at the end of its line.
"""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

_SPLICE = rb"\\[ \t]*(?:\r\n?|\n)"
_LINE_COMMENT = rb"//(?:%b|[^\r\n])*+" % _SPLICE
_BLOCK_COMMENT = rb"/\*(?s:.*?)(?:\*/|\Z)"
_COMMENT = rb"%b|%b" % (_LINE_COMMENT, _BLOCK_COMMENT)
_WHITESPACE = rb"(?:[ \t\f\v]+|%b|%b)*+" % (_SPLICE, _BLOCK_COMMENT)  # within a logical line
_LITERAL = rb""""(?:[^"\\\r\n]|%b|\\.)*+"?|'(?:[^'\\\r\n]|%b|\\.)*+'?""" % (_SPLICE, _SPLICE)
_IDENTIFIER = rb"[\w$\x80-\xff]++"

_C_NUMBER = rb"\.?\d(?:[eEpP][-+]|[\w.])*+"
_C_OPERATOR = rb"\.\.\.|<<=?|>>=?|->|\+\+|--|&&|\|\||[-+*/%&|^<>=!]="
_C_TOKEN = rb"%b|%b(?:%b%b)*+|%b|%b|\S" % (
    _C_NUMBER,
    _IDENTIFIER,
    _SPLICE,
    _IDENTIFIER,
    _LITERAL,
    _C_OPERATOR,
)

# C++ adds digit separators and raw strings. `>>` and `&&` stay split, for templates and references.
_CXX_OPERAND = rb"\.?\d(?:[eEpP][-+]|'\w|[\w.])*+|%b|%b" % (_IDENTIFIER, _LITERAL)
_RAW_STRING = rb'(?:u8|[uUL])?R"(?P<delimiter>\w*)\((?s:.*?)\)(?P=delimiter)"'
_CXX_TOKEN = rb"%b|%b|::|->|[=!<>]=|##|%%:|\S" % (_RAW_STRING, _CXX_OPERAND)
_CXX_TRIVIA = rb"(?P<trivia>%b|%b|\A\xef\xbb\xbf)" % (_COMMENT, _SPLICE)
_CXX_DIRECTIVE = rb"(?P<directive>(?:#|%%:)(?:%b|%b|%b|[^\r\n])*+)" % (_COMMENT, _SPLICE, _CXX_OPERAND)

# The patterns that only `.cu` files and editors need are compiled on first use.
_SPLICE_PATTERN = re.compile(_SPLICE)
_TOKEN_PATTERN = re.compile(_C_TOKEN)
_NEXT_IN_LINE_PATTERN = re.compile(rb"%b(?!//)(%b)" % (_WHITESPACE, _C_TOKEN))
_COMMENT_OR_LITERAL_PATTERN = re.compile(rb"%b|%b" % (_COMMENT, _LITERAL))


class Token(NamedTuple):
    text: str
    start: int
    end: int


def normalize_line_endings(data: bytes) -> bytes:
    """Makes each lone CR an LF, and moves each splice's backslash up to its line end. No offset moves."""
    return re.sub(rb"\\([ \t]+)(?=\r?\n)", rb"\1\\", re.sub(rb"\r(?!\n)", b"\n", data))


def strip_comments(data: bytes) -> bytes:
    """Joins spliced lines and replaces each comment with one space, as the preprocessor does."""
    joined = _SPLICE_PATTERN.sub(b"", data)
    return _COMMENT_OR_LITERAL_PATTERN.sub(lambda match: b" " if match[0][:1] == b"/" else match[0], joined)


def blank_comments_and_literals(data: bytes) -> bytes:
    """Overwrites comments and literals with spaces, so that no offset moves."""
    return _COMMENT_OR_LITERAL_PATTERN.sub(lambda match: b" " * len(match[0]), data)


def iterate_directives(data: bytes) -> Iterator[bytes]:
    """Yields what follows the `#` or `%:` of each directive, on one line and without comments."""
    for line in strip_comments(data).removeprefix(codecs.BOM_UTF8).splitlines():
        if (line := line.lstrip()).startswith((b"#", b"%:")):
            yield line[1 if line.startswith(b"#") else 2 :].strip()


def split_tokens(data: bytes) -> list[bytes]:
    """The C tokens of text that has been through `strip_comments`."""
    return _TOKEN_PATTERN.findall(data)


def find_token_end(data: bytes, start: int) -> int:
    """The end offset of the C token at `start`, or `start` if there is none."""
    match = _TOKEN_PATTERN.match(data, start)
    return match.end() if match else start


def iterate_line_tokens(data: bytes, start: int) -> Iterator[Token]:
    """Yields the C tokens from offset `start` to the end of the logical line."""
    while match := _NEXT_IN_LINE_PATTERN.match(data, start):
        start = match.end()
        yield Token(_SPLICE_PATTERN.sub(b"", match[1]).decode(errors="replace"), match.start(1), start)


def iterate_lines(data: bytes) -> Iterator[list[Token]]:
    """Yields the C tokens of each logical line, including an empty line after the last line break."""
    line_end_pattern = re.compile(rb"%b(?:%b)?(?:\r\n?|\n)" % (_WHITESPACE, _LINE_COMMENT))
    start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    while True:
        yield (line := list(iterate_line_tokens(data, start)))
        if not (line_end := line_end_pattern.match(data, line[-1].end if line else start)):
            return
        start = line_end.end()


def split_cxx_tokens(data: bytes) -> list[str]:
    """The C++ tokens of a fragment or of one directive."""
    matches = re.finditer(rb"%b|%b" % (_CXX_TRIVIA, _CXX_TOKEN), data)
    return [match[0].decode(errors="replace") for match in matches if not match["trivia"]]


def tokenize_cxx_file(data: bytes) -> tuple[list[Token], list[Token], list[Token]]:
    """Returns all tokens, the directives among them, and the comments and splices between them.

    A directive is one token, whose text is `#` and the directive's name.
    """
    tokens, directives, trivia = [], [], []
    for match in re.finditer(rb"%b|%b|%b" % (_CXX_TRIVIA, _CXX_DIRECTIVE, _CXX_TOKEN), data):
        if match["trivia"]:
            trivia.append(Token("", *match.span()))
        elif match["directive"]:
            name = "".join(split_cxx_tokens(_SPLICE_PATTERN.sub(b"", match[0][:100]))[1:2])
            directives.append(Token(f"#{name}", *match.span()))
            tokens.append(directives[-1])
        else:
            tokens.append(Token(match[0].decode(errors="replace"), *match.span()))
    return tokens, directives, trivia
