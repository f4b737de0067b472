"""A program as a tree of text templates. A node's guards are in its own text, so any child can change."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

DTYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8"},
}


class ValueType(NamedTuple):
    scalar: str
    lanes: int = 1

    def __str__(self) -> str:
        return f"{self.scalar}{self.lanes}" if self.lanes > 1 else self.scalar

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(DTYPES[self.scalar])

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def lane(self) -> ValueType:
        return ValueType(self.scalar)

    def with_scalar(self, scalar: str) -> ValueType:
        return ValueType(scalar, self.lanes)


INT, UINT, UCHAR, FLOAT = map(ValueType, ("int", "uint", "uchar", "float"))


@dataclass(frozen=True)
class TextNode:
    """In `text`, `$0` is the first child. A statement has no type, and a block has no text either."""

    type: ValueType | None
    text: str
    children: tuple[TextNode, ...] = ()
    in_c: str = ""  # where C leaves undefined what RenderScript here defines, or lacks the builtin

    def render_text(self, in_c: bool = False) -> str:
        parts = [child.render_text(in_c) for child in self.children]
        if not self.text:
            return "\n".join(parts)
        first, *rest = (self.in_c if in_c and self.in_c else self.text).split("$")
        return first + "".join(parts[int(piece[0])] + piece[1:] for piece in rest)

    def iter_nodes(self) -> Iterator[TextNode]:
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    def replace_child(self, index: int, *new: TextNode) -> TextNode:
        return replace(self, children=(*self.children[:index], *new, *self.children[index + 1 :]))


def make_node(type: ValueType | None, text: str, *children: TextNode, c: str = "") -> TextNode:
    return TextNode(type, text, children, c)


def make_statement(text: str, *children: TextNode, c: str = "") -> TextNode:
    return TextNode(None, text, children, c)


def make_block(*statements: TextNode) -> TextNode:
    return TextNode(None, "", statements)


def convert_value(value: TextNode, type: ValueType) -> TextNode:
    """Convert `value` to `type`. A scalar is broadcast, as is lane 0 of a vector of another width."""
    source = value.type
    assert source
    if source == type:
        return value
    if source.lanes == 1 < type.lanes:
        return make_node(type, f"({type})($0)", convert_value(value, type.lane))
    if source.lanes != type.lanes:
        return convert_value(make_node(source.lane, "($0).x", value), type)
    saturates = source.is_float and not type.is_float
    if type.lanes == 1:
        return make_node(type, f"({type})($0)", value, c=f"to_{type}($0)" * saturates)
    conversion = f"to_{type.scalar}" if saturates else f"({type.scalar})"
    return make_node(type, f"convert_{type}($0)", value, c=f"EACH({type}, {type.lanes}, {conversion}, $0)")


def apply_lanewise(type: ValueType, text: str, macro: str, *operands: TextNode) -> TextNode:
    """Apply a builtin to each lane. `macro` is its scalar definition in oracle.h."""
    arguments = ", ".join(f"${index}" for index in range(len(operands)))
    if type.lanes == 1:
        return make_node(type, text, *operands, c=f"({type}){macro}({arguments})")
    lane_macro = "EACH" if len(operands) == 1 else f"EACH{len(operands)}"
    return make_node(type, text, *operands, c=f"{lane_macro}({type}, {type.lanes}, {macro}, {arguments})")


def indent_code(text: str) -> str:
    lines, depth = [], 0
    for line in filter(None, text.splitlines()):
        lines.append("    " * (depth - line.startswith("}")) + line)
        depth += line.count("{") - line.count("}")
    return "\n".join(lines) + "\n"
