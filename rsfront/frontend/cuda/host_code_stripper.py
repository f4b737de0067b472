"""Strips host code, which NVRTC rejects, from a `.cu` file and its includes.

A declaration is live if it is reachable by name from a root: a kernel or a device variable. The others are
overwritten with spaces, so that lines and columns are preserved.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from rsfront.abi.cu_interface import CuDeviceSource
from rsfront.diagnostics.diagnostic import SourceFile
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import cursor_kinds, cursors
from rsfront.frontend.cuda import cxx_kinds, headers
from rsfront.frontend.cuda.c_types import is_deeply_const
from rsfront.frontend.cuda.declaration_splitter import DeclarationSlice, SliceIndex
from rsfront.frontend.cuda.preprocessor_record import PreprocessorRecord, TokenizedFile
from rsfront.frontend.lexer import Token, normalize_line_endings, split_cxx_tokens, strip_comments

_DEVICE_SPECIFIERS = frozenset(
    {"__global__", "__device__", "__constant__", "__managed__", "__shared__", "RS_KERNEL"}
)
_CONSTEXPR_SPECIFIERS = frozenset({"constexpr", "consteval"})
_LAYOUT_KEYWORDS = frozenset({"virtual", "default", "delete"})
_TYPE_KEYWORDS = frozenset({"typedef", "using", "namespace", "struct", "class", "union", "enum"})
_NVIDIA_NAMESPACES = frozenset({"std", "cooperative_groups", "nvcuda", "wmma", "cub", "cuda", "experimental"})
_STRUCTURAL = re.compile(r"#(if|el|endif|define|undef)")
# NVRTC must take the same branches as clang, despite other file names, no host macros and another version.
_CLANG_ONLY_MACRO = re.compile(r"(__has_include|__linux|__unix|__x86_64|CUDA(RT)?_VERSION|__CUDACC_VER)")
_DEFINITIONS = """
#define __managed__ __device__
#define RS_KERNEL __device__ __forceinline__
#define __RSC constexpr
"""


def _is_host(decl: DeclarationSlice) -> bool:
    if decl.is_instantiation:  # NVRTC receives each one as a name expression
        return True
    if not decl.outline_expansion.isdisjoint(_DEVICE_SPECIFIERS | _CONSTEXPR_SPECIFIERS):
        return False
    if decl.outline[-3:] == [")", "{", "}"] and _TYPE_KEYWORDS.isdisjoint(decl.outline[:1]):
        return True  # a function definition, even if clang misparsed its unknown types
    if not decl.cursors:
        return _TYPE_KEYWORDS.isdisjoint(decl.outline[:2])
    return all(
        cursor.kind in cxx_kinds.FUNCTIONS
        or (cursor.kind == cursor_kinds.VARIABLE and not is_deeply_const(clang.getCursorType(cursor)))
        for cursor in decl.cursors
    )


def _find_host_methods(decl: DeclarationSlice) -> Iterator[DeclarationSlice]:
    for member in decl.members:
        is_function = member.cursors and all(cursor.kind in cxx_kinds.FUNCTIONS for cursor in member.cursors)
        if is_function and _is_host(member) and _LAYOUT_KEYWORDS.isdisjoint(member.outline):
            yield member
        else:
            yield from _find_host_methods(member)


def _get_device_tokens(decl: DeclarationSlice) -> set[str]:
    """The tokens that `decl` may expand to, except those that occur only in its host methods."""
    host_methods = set(_find_host_methods(decl))
    if not host_methods:
        return decl.expansion
    member_tokens = set().union(*(member.expansion for member in decl.members))
    device_tokens = (_get_device_tokens(member) for member in decl.members if member not in host_methods)
    return (decl.expansion - member_tokens).union(decl.outline, *device_tokens)


def _get_declared_names(decl: DeclarationSlice) -> set[str]:
    """The names whose use makes `decl` live. A method is live with its class, wherever it is defined."""
    if not decl.cursors:
        return decl.names
    names = set()
    for cursor in decl.cursors:
        owner = clang.getCursorSemanticParent(cursor)
        names.add(cursors.get_name(owner if owner.kind in cxx_kinds.CLASSES else cursor))
        if cursor.kind == cursor_kinds.ENUM:
            names.update(map(cursors.get_name, cursors.list_children(cursor)))
    # Clang's name is unreliable for a declaration that uses an unknown type.
    return names | (decl.names if any(map(clang.isInvalidDeclaration, decl.cursors)) else set())


def _is_implicitly_used(
    decl: DeclarationSlice, source: PreprocessorRecord, namespaces: Collection[str]
) -> bool:
    """Whether `decl` has an effect without being referenced by name."""
    if decl.outline[:2] == ["using", "namespace"]:
        return all(token in namespaces for token in decl.outline[2:] if token.isidentifier())
    names = map(cursors.get_name, decl.cursors)
    if "operator" in decl.outline or any(name.startswith("operator") for name in names):
        owners = map(clang.getCursorSemanticParent, decl.cursors)
        return all(owner.kind not in cxx_kinds.CLASSES for owner in owners) and not _is_host(decl)
    # A macro that opens or closes a namespace.
    return decl.outline[0] in source.macros and ("{" in decl.expansion) != ("}" in decl.expansion)


def find_live_slices(
    source: PreprocessorRecord,
    slices: SliceIndex,
    roots: Iterable[DeclarationSlice],
    excluded: Collection[DeclarationSlice],
    extra_tokens: set[str],
) -> set[DeclarationSlice]:
    """The declarations reachable from `roots` or `extra_tokens`, which come from template arguments."""
    by_name = defaultdict(list)
    namespaces = slices.namespaces | _NVIDIA_NAMESPACES
    namespaces |= {p.outline[1] for p in slices.slices if p.outline[:1] == ["namespace"] and p.outline[1:]}
    pending = list(roots)
    for decl in slices.slices:
        if len(decl.outline) > 2 * (decl.outline[:1] == ["using"]) and _is_implicitly_used(
            decl, source, namespaces
        ):
            pending.append(decl)
        elif not _is_host(decl):
            for name in _get_declared_names(decl):
                by_name[name].append(decl)
    live: set[DeclarationSlice] = set()
    pending += [target for name in extra_tokens for target in by_name.pop(name, ())]
    while pending:
        if (decl := pending.pop()) in live or decl in excluded:
            continue
        live.add(decl)
        tokens = _get_device_tokens(decl)
        extra_tokens = tokens & by_name.keys()
        if "##" in tokens:
            extra_tokens |= {name for name in by_name if _may_be_pasted(name, tokens)}
        pending += [target for name in extra_tokens for target in by_name.pop(name)]
    return live


def _may_be_pasted(name: str, tokens: Collection[str]) -> bool:
    offsets = range(1, len(name))
    return any(name[:offset] in tokens for offset in offsets) and any(
        name[offset:] in tokens for offset in offsets
    )


def collect_tokens(slices: Iterable[DeclarationSlice]) -> set[str]:
    """The tokens that the device code of `decls` may expand to."""
    return set().union(*map(_get_device_tokens, slices))


def collect_host_names(slices: SliceIndex) -> set[str]:
    """The names of the functions and variables that are host code."""
    return set().union(*map(_get_declared_names, filter(_is_host, slices.slices)))


def get_nvrtc_name(index: int, file: SourceFile) -> str:
    """NVRTC's name for a file, which is unique and valid within quotes."""
    return f"{index}/" + re.sub(r"[^\w.+-]", "_", os.path.basename(file.name), flags=re.ASCII)


def emit_device_code(
    source: PreprocessorRecord,
    slices: SliceIndex,
    live: Collection[DeclarationSlice],
    redefined_names: Collection[str],
    defines: bytes,
    extra_tokens: set[str],
) -> CuDeviceSource:
    """Keep only the `live` declarations. `redefined_names` override those of the standard headers."""
    nvrtc_names = {file: get_nvrtc_name(index, file) for index, file in enumerate(source.files)}
    removed = defaultdict(list)
    folded: dict[SourceFile, list[Token]] = defaultdict(list)
    for decl in slices.slices:
        folded[decl.span.file] += _find_folded_const(decl) if decl in live else ()
        for part in _find_host_methods(decl) if decl in live else [decl]:
            removed[decl.span.file].append(part)
    texts = {
        nvrtc_names[file]: f'#line 1 "{nvrtc_names[file]}"\n'
        + _strip_file(source, text, removed[file], folded[file], nvrtc_names)
        for file, text in source.files.items()
    }
    included = {include.name for include in source.includes if not include.file}
    preamble = headers.format_implicit_includes(
        (collect_tokens(live) | extra_tokens) - set(redefined_names), included
    )
    preamble += (
        headers.read_builtin_header("standard.h", redefined_names) + _DEFINITIONS + os.fsdecode(defines)
    )
    return CuDeviceSource(f'{preamble}#include "{next(iter(texts))}"\n', texts)


def _find_folded_const(decl: DeclarationSlice) -> list[Token]:
    """The `const` of a floating-point host constant. NVRTC, unlike nvcc, needs it to be `constexpr`."""
    values = [clang.getVarDeclInitializer(cursor) for cursor in decl.cursors]
    is_host = decl.outline_expansion.isdisjoint(_DEVICE_SPECIFIERS | _CONSTEXPR_SPECIFIERS)
    if not (values and is_host and all(v.kind in cursor_kinds.EXPRESSIONS for v in values)):
        return []
    is_floating = all(
        v.kind != cursor_kinds.INITIALIZER_LIST and isinstance(cursors.evaluate_constant(v), float)
        for v in values
    )
    return [token for token in decl.tokens[:3] if token.text == "const" and is_floating]


def _strip_file(
    source: PreprocessorRecord,
    text: TokenizedFile,
    removed: Iterable[DeclarationSlice],
    folded: Iterable[Token],
    nvrtc_names: dict[SourceFile, str],
) -> str:
    original = normalize_line_endings(text.file.data.rstrip(b"\0"))
    data = bytearray(original)
    for _, start, end in folded:
        data[start:end] = b"__RSC"
    for start, end in [*(decl.span[1:] for decl in removed), *(comment[1:] for comment in text.comments)]:
        data[start:end] = re.sub(rb"[^\r\n]", b" ", original[start:end])
    for directive in reversed(text.directives):
        _, start, end = directive
        is_kept = data[start] == original[start]
        if (line := _rewrite_directive(source, text, directive, is_kept, nvrtc_names)) is None:
            data[start:end] = original[start:end]
        else:
            data[start:end] = line.encode() + b"\n" * original.count(b"\n", start, end)
    return data.decode(errors="surrogateescape") + "\n"


def _depends_on_clang(source: PreprocessorRecord, text: TokenizedFile, condition: Token) -> bool:
    """Whether a conditional directive, with its macros expanded, tests what NVRTC does not know."""
    directive = strip_comments(text.file.data[condition.start : condition.end])
    tokens = source.expand_tokens(split_cxx_tokens(directive))
    return any(map(_CLANG_ONLY_MACRO.match, tokens))


def _rewrite_directive(
    source: PreprocessorRecord,
    text: TokenizedFile,
    directive: Token,
    is_kept: bool,
    nvrtc_names: dict[SourceFile, str],
) -> str | None:
    """The replacement text for `directive`, or None to keep it."""
    if _STRUCTURAL.match(directive.text):
        if "if" in directive.text[:5] and _depends_on_clang(source, text, directive):
            return f"#{'el' * ('el' in directive.text)}if {int(text.is_taken(directive))}"
        return None
    if not is_kept or directive.text == "#line":
        return ""
    if include := text.includes.get(directive.start):
        if include.file:
            return f'#include "{nvrtc_names[include.file]}"'
        return f"#include <{include.name}>" if headers.is_device_header(include.name) else ""
    return None
