"""Splits files into declarations at the token level.

Clang's AST cannot give their extents: bodies are skipped, explicit instantiations have no cursor, and a
declaration that depends on a missing host header may be absent.
"""

import bisect
import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.cuda.preprocessor_record import PreprocessorRecord, TokenizedFile
from rsfront.frontend.lexer import Token

_OPENERS, _CLOSERS = frozenset("([{"), frozenset(")]}")
_TYPE_KEYWORDS = frozenset({"struct", "class", "union", "enum", "typedef"})
_DECLARATOR_FOLLOWERS = frozenset(";,=[({:")
_SCALAR_KEYWORDS = frozenset({"void", "char", "int", "float", "double"})
_KEYWORDS = _TYPE_KEYWORDS | _SCALAR_KEYWORDS | {"alignas", "const", "decltype", "operator"}


@dataclass(eq=False)
class DeclarationSlice:
    """The tokens of one declaration, at namespace or class scope."""

    span: Span
    tokens: list[Token]  # without directives
    expansion: set[str]  # every token that it may expand to
    outline: list[str]  # its tokens outside brackets, after any `template <...>`
    outline_expansion: set[str]  # every token that `outline` may expand to
    names: set[str]  # a superset of the names that it declares
    members: list["DeclarationSlice"] = field(default_factory=list)
    cursors: list[Cursor] = field(default_factory=list)

    @property
    def is_instantiation(self) -> bool:
        return self.tokens[0].text == "template" and self.outline[:1] == ["template"]


def skip_angle_brackets(texts: list[str], start: int) -> int:
    """The index after the `>` that matches the `<` at `start`."""
    angles = depth = 0
    for index in range(start, len(texts)):
        depth += (texts[index] in _OPENERS) - (texts[index] in _CLOSERS)
        angles += 0 if depth else (texts[index] == "<") - (texts[index] == ">")
        if not angles:
            return index + 1
    return len(texts)


def _strip_template_heads(texts: list[str]) -> list[str]:
    while texts[:2] == ["template", "<"]:
        texts = texts[skip_angle_brackets(texts, 1) :]
    return texts


def _get_outline(tokens: list[Token]) -> list[str]:
    texts, depth = [], 0
    for token in tokens:
        depth -= token.text in _CLOSERS
        if depth <= 0:
            texts.append(token.text)
        depth += token.text in _OPENERS
    return _strip_template_heads(texts)


def _is_type_definition(outline: list[str]) -> bool:
    """Whether the first braces are those of a type, and not of a function that returns one."""
    head = outline[: outline.index("{")] if "{" in outline else []
    return "typedef" in head or (
        not _TYPE_KEYWORDS.isdisjoint(head) and head[-1] not in (")", "const", "noexcept")
    )


def _guess_declared_names(outline: list[str]) -> set[str]:
    head = outline[: outline.index("=") + 1] if "=" in outline else list(outline)
    while "<" in head:
        del head[(index := head.index("<")) : skip_angle_brackets(head, index)]
    candidates = {a for a, b in itertools.pairwise(head) if b in _DECLARATOR_FOLLOWERS and a.isidentifier()}
    return {name for name in candidates - _KEYWORDS if not name.startswith("__")}


class SliceIndex:
    """The declarations of a file and its includes, in preprocessing order."""

    def __init__(self, source: PreprocessorRecord, main: SourceFile) -> None:
        self.slices: list[DeclarationSlice] = []
        self.namespaces: set[str] = set()
        self._source = source
        self._by_file: dict[SourceFile, list[DeclarationSlice]] = defaultdict(list)
        self._visited: set[SourceFile] = set()
        self._split_file(main)

    def find_enclosing(self, span: Span) -> list[DeclarationSlice]:
        """The slices that contain `span`, outermost first."""
        enclosing, slices = [], self._by_file[span.file]
        while index := bisect.bisect_right(slices, span.start, key=lambda decl: decl.span.start):
            if span.start >= slices[index - 1].span.end:
                break
            enclosing.append(slices[index - 1])
            slices = enclosing[-1].members
        return enclosing

    def _split_file(self, file: SourceFile) -> None:
        if file in self._visited:
            return
        self._visited.add(file)
        stream, index = self._source.files[file], 0
        tokens = stream.tokens
        while index < len(tokens):
            token = tokens[index]
            if token.text[0] == "#":
                if (include := stream.includes.get(token.start)) and include.file:
                    self._split_file(include.file)
                index += 1
            elif token.text == "}":
                index += 1
            elif opening := _match_scope_opening(tokens, index):
                index, names = opening
                self.namespaces.update(names)
            else:
                end = self._find_end(tokens, index)
                decl = self._create_slice(stream, tokens[index:end])
                self.slices.append(decl)
                self._by_file[file].append(decl)
                index = end

    def _find_end(self, tokens: list[Token], start: int) -> int:
        first, depth = tokens[start].text, 0
        is_macro = self._source.ends_declaration(first)
        if is_macro and not self._source.macros[first][-1].takes_arguments:
            return start + 1
        for index in range(start, len(tokens)):
            spelling = tokens[index].text
            depth += (spelling in _OPENERS) - (spelling in _CLOSERS)
            if depth < 0:
                return max(index, start + 1)
            if depth == 0 and spelling in (";", "}", ")"):
                following = tokens[index + 1].text if index + 1 < len(tokens) else ""
                if spelling == ";" or (spelling == ")" and is_macro):
                    return index + 1 + (spelling == ")" and following == ";")
                continues = spelling == ")" or following in (";", ",", "{", "(", ".")
                if not continues and not _is_type_definition(_get_outline(tokens[start : index + 1])):
                    return index + 1
        return len(tokens)

    def _create_slice(self, stream: TokenizedFile, raw_tokens: list[Token]) -> DeclarationSlice:
        tokens = [token for token in raw_tokens if token.text[0] != "#"]
        outline = _get_outline(tokens)
        expansion = self._source.expand_tokens(self._expand_includes(stream, raw_tokens, {stream.file}))
        decl = DeclarationSlice(
            Span(stream.file, raw_tokens[0].start, raw_tokens[-1].end),
            tokens,
            expansion,
            outline,
            self._source.expand_tokens(outline),
            _guess_declared_names(outline),
        )
        if _is_type_definition(outline):
            index = next(i for i, token in enumerate(raw_tokens) if token.text == "{") + 1
            while index < len(raw_tokens) and raw_tokens[index].text != "}":
                if raw_tokens[index].text[0] == "#" or raw_tokens[index].text in (
                    "public",
                    "protected",
                    "private",
                    ":",
                ):
                    index += 1
                    continue
                end = self._find_end(raw_tokens, index)
                decl.members.append(self._create_slice(stream, raw_tokens[index:end]))
                index = end
        return decl

    def _expand_includes(
        self, stream: TokenizedFile, tokens: list[Token], seen: set[SourceFile]
    ) -> list[str]:
        texts = [token.text for token in tokens]
        for token in tokens if "#include" in texts else ():
            if (include := stream.includes.get(token.start)) and include.file and include.file not in seen:
                seen.add(include.file)
                inner = self._source.files[include.file]
                texts += self._expand_includes(inner, inner.tokens, seen)
        return texts


def _match_scope_opening(tokens: list[Token], start: int) -> tuple[int, list[str]] | None:
    """For `namespace a::b {` or `extern "C" {`: the index after it, and the names."""
    texts = [token.text for token in tokens[start : start + 16]]
    if "{" not in texts:
        return None
    head = texts[: texts.index("{")]
    if len(head) == 2 and head[0] == "extern" and head[1][0] == '"':
        return start + 3, []
    if "namespace" in head[:2] and head[0] != "using" and "=" not in head and ";" not in head[:1]:
        names = [spelling for spelling in head[head.index("namespace") + 1 :] if spelling != "::"]
        return start + len(head) + 1, names
    return None
