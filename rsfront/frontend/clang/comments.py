"""Extracts doc comments."""

import re
import textwrap

from rsfront.diagnostics.diagnostic import Span
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.source_locations import SourceManager
from rsfront.frontend.lexer import normalize_line_endings

_COMMENT = re.compile(r"//[/!]*<?(?P<line>[^\n]*)|/\*(?:[*!]+(?!/))?<?(?P<block>.*?)\*+/", re.DOTALL)
_MARGIN = re.compile(r"^[ \t]*\*+", re.MULTILINE)
_RULER = re.compile(r"^[ \t]*[-=*/#_~]{4,}[ \t]*$", re.MULTILINE)
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")


def read_doc_comment(declaration: Cursor, name: Span, sources: SourceManager) -> str:
    """The text of the comment directly above `declaration` or trailing on its line, without markers."""
    extent = clang.getCommentRange(declaration)
    if not extent.start:
        return ""
    file, start, end = sources.resolve_range(extent.start, extent.end)
    data = file.data
    if file is not name.file:
        return ""
    if end <= name.start:
        # Clang also attaches a comment that is followed by a blank line, or that trails the previous line.
        line_prefix = data[file.get_line_start(file.get_position(start)[0]) : start]
        gap = normalize_line_endings(data[end : name.start])
        if _BLANK_LINE.search(gap) or line_prefix.strip(b" \t\xef\xbb\xbf"):
            return ""
    return _strip_markers(b"\n".join(data[start:end].splitlines()).decode("utf-8", "replace"))


def _strip_markers(comments: str) -> str:
    lines = []
    for comment in _COMMENT.finditer(comments):
        if comment["block"] is None:
            lines.append(comment["line"])
        else:
            first, _, rest = comment["block"].partition("\n")
            lines.append(textwrap.indent(f"{first.strip()}\n{textwrap.dedent(_MARGIN.sub('', rest))}", " "))
    text = textwrap.dedent(_RULER.sub("", "\n".join(line.rstrip() for line in lines)))
    return "\n".join(line.rstrip() for line in text.strip().split("\n"))
