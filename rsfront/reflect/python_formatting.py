"""Formats Python source as Ruff would, escaping arbitrary text in string literals and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Sequence

_MAX_LINE_LENGTH = 88
Item = str | Sequence[str]  # a sequence is written as a tuple


def _escape_unprintable(text: str) -> str:
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def format_docstring(paragraphs: Iterable[str | None], indent: int = 0) -> str:
    margin = " " * indent
    text = inspect.cleandoc(
        "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph and paragraph.strip())
    )
    lines = [
        part
        for line in text.splitlines()
        for part in textwrap.wrap(_escape_unprintable(line), _MAX_LINE_LENGTH - indent - 6) or [""]
    ]
    body = textwrap.indent("\n".join(lines), margin).lstrip().replace("\\", "\\\\")
    body = re.sub(r'^"|"(?=")|"$', r'\\"', body)
    return f'"""{body}"""' if len(lines) == 1 else f'"""{body}\n{margin}"""'


def format_literal(value: str | bytes) -> str:
    prefix, text = ("b", value.decode("latin-1")) if isinstance(value, bytes) else ("", value)
    quote = "'" if text.count('"') > text.count("'") else '"'
    return prefix + quote + text.encode("unicode_escape").decode().replace(quote, "\\" + quote) + quote


def format_file_entry(name: str, data: bytes, indent: int) -> str:
    """Formats the dictionary item `name: data`. Byte order marks and line endings are normalised."""
    data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    if indent + len(entry := f"{format_literal(name)}: {format_literal(data)},") <= _MAX_LINE_LENGTH:
        return entry
    max_length, margin = _MAX_LINE_LENGTH - indent - 4, " " * indent
    chunks = [b""]
    for word in re.findall(rb"[^ \n]{0,16}[ \n]|[^ \n]{1,17}", data):
        if chunks[-1].endswith(b"\n") or len(format_literal(chunks[-1] + word)) > max_length:
            chunks.append(b"")
        chunks[-1] += word
    lines = [
        f"{margin}    {format_literal(chunk)}"
        for chunk in (chunks if len(format_literal(data)) > max_length else [data])
    ]
    return "\n".join([f"{format_literal(name)}: (", *lines, f"{margin}),"])


def _format_inline(item: Item) -> str:
    return item if isinstance(item, str) else f"({', '.join(item)}{',' * (len(item) == 1)})"


def format_call(items: Sequence[Item], head: str, indent: int, tail: str = "") -> str:
    """Formats `head(items)tail` on one line if it fits, and otherwise with one item per line."""
    if indent + len(line := f"{head}({', '.join(map(_format_inline, items))}){tail}") <= _MAX_LINE_LENGTH:
        return line
    margin = " " * indent
    parts = [
        _format_inline(i) if isinstance(i, str) or len(i) < 2 else format_call(i, "", indent + 4, ",")[:-1]
        for i in items
    ]
    return "\n".join([f"{head}(", *(f"{margin}    {part}," for part in parts), f"{margin}){tail}"])


def format_generic_call(types: Sequence[str], head: str, argument: str, indent: int) -> str:
    """Formats `head[types](argument)`."""
    if indent + len(subscripted := f"{head}[{', '.join(types)}]") < _MAX_LINE_LENGTH:
        return format_call([argument], subscripted, indent)
    margin = " " * indent
    lines = (f"{margin}    {type}{',' * (len(types) > 1)}" for type in types)
    return "\n".join([f"{head}[", *lines, f"{margin}]({argument})"])
