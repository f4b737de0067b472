"""The symbol index for editor navigation. Unlike the syntax tree, it has typedefs, enumerators and macros."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.language.types import Type

SymbolKind = Literal[
    "function",
    "variable",
    "parameter",
    "field",
    "typedef",
    "struct",
    "union",
    "enum",
    "enumerator",
    "label",
    "macro",
]
TAG_KINDS = ("struct", "union", "enum")


@dataclass(eq=False)
class Symbol:
    """A named entity, shared by all its declarations."""

    name: str  # empty for a struct, union or enum that has no tag
    kind: SymbolKind
    span: Span  # of the name, in the definition if there is one
    extent: Span
    declaration: str  # C source, without a body or an initializer
    builtin: bool = False  # declared by the prelude, so its spans are in no file
    type: Type | None = None
    parameters: tuple[str, ...] = ()  # substrings of `declaration`
    doc: str = ""
    scope: Span | None = None  # the block or function of a local name
    parent: Symbol | None = field(default=None, repr=False)  # of a field or an enumerator


class SymbolOccurrence(NamedTuple):
    """One occurrence of a symbol's name in the source, possibly in the body of a macro."""

    span: Span
    symbol: Symbol
    is_declaration: bool = False
    is_spelled: bool = True  # False if `##` or `-D` produced the name; `span` is then the macro expansion


@dataclass
class SymbolIndex:
    """The symbols of one script, and every occurrence of their names."""

    files: list[SourceFile]  # the script, then its includes
    symbols: list[Symbol] = field(default_factory=list)  # in visiting order
    occurrences: list[SymbolOccurrence] = field(default_factory=list)
    includes: dict[Span, SourceFile] = field(default_factory=dict)  # by `#include` line
