"""Markdown for hovers and completions. User-supplied text is escaped."""

import re

from rsfront.lsp.snapshot import Json

_SPECIAL_CHARACTER = re.compile(r"[\\`*_\[\]<>#|~&!]|^[ \t]*[-+=]", re.MULTILINE)
_GENERATED_MARKUP = re.compile(r"\\(.)|^(`{3,})\w*\n(.*?)\n\2$|`([^`]*)`", re.MULTILINE | re.DOTALL)


def format_code_block(text: str, language: str = "c") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def escape_text(text: str) -> str:
    return _SPECIAL_CHARACTER.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", text)


def to_plain_text(text: str) -> str:
    """Remove fences, escapes and backticks, for a client that does not render Markdown."""
    return _GENERATED_MARKUP.sub(lambda match: match[1] or match[3] or match[4] or "", text)


def join_paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def to_markup_content(text: str) -> Json:
    return {"kind": "markdown", "value": text}
