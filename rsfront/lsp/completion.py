"""Completion: members and swizzles, pragmas, special parameters, and the names in scope."""

import functools
import itertools
import re
from collections.abc import Iterator

from rsfront.language import api_levels, builtins, constants, descriptions, types
from rsfront.language.types import Array, Pointer, Record, Type, Vector
from rsfront.lsp import markdown, name_resolution, tokens
from rsfront.lsp.completion_context import CursorContext
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot
from rsfront.syntax.symbols import TAG_KINDS, Symbol
from rsfront.validate import pragmas

# The protocol's CompletionItemKind.
_FUNCTION, _FIELD, _VARIABLE, _TYPE, _KEYWORD, _CONSTANT = 3, 5, 6, 7, 14, 21
_KINDS = {
    "function": _FUNCTION,
    "variable": _VARIABLE,
    "parameter": _VARIABLE,
    "enumerator": _CONSTANT,
    "macro": _CONSTANT,
}
_DIRECTIVES = ("pragma", "include", "define", "undef", "if", "ifdef", "ifndef", "elif", "else", "endif")
_MACROS = ("RS_KERNEL", "RS_VERSION", "NULL", "true", "false")
_OTHER_TYPES = (
    *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("size_t", "ssize_t", "rs_quaternion", "rs_script_call_t", "rs_time_t", "rs_tm"),
)


def get_completions(snapshot: WorkspaceSnapshot, params: Json) -> list[Json]:
    cursor = CursorContext(snapshot, params["position"])
    if cursor.is_in_comment_or_string:
        return []
    if cursor.directive and [token.text for token in cursor.directive[1:2]] in ([], ["pragma"]):
        return _complete_directive(cursor)
    if not cursor.directive and cursor.get_token_text(-1) in (".", "->"):
        return _complete_member(cursor)
    if params.get("context", {}).get("triggerCharacter"):  # as in `a > b` or `1.5`
        return []
    scope = cursor.probe_scope()
    is_after_tag = cursor.get_token_text(-1) in TAG_KINDS
    user_symbols = {
        symbol.name: symbol for symbol in scope.symbols if (symbol.kind in TAG_KINDS) == is_after_tag
    }
    items = [*_complete_special_parameter(cursor), *map(_create_symbol_item, user_symbols.values())]
    if is_after_tag:
        return [*items, _create_item("rs_script_call", _TYPE, 3)]
    return items + [
        item
        for item in _list_builtin_items(cursor.analysis.api_level, scope.has_graphics)
        if item["label"] not in user_symbols
    ]


def _create_item(label: str, kind: int, rank: int, detail: str = "", text: str = "") -> Json:
    """Items with a lower `rank` sort first."""
    item = {"label": label, "kind": kind, "sortText": f"{rank}{label}", "detail": detail}
    return item | {"documentation": markdown.to_markup_content(text)} if text else item


def _create_symbol_item(symbol: Symbol) -> Json:
    kind, detail = _KINDS.get(symbol.kind, _TYPE), symbol.declaration.splitlines()[0]
    return _create_item(symbol.name, kind, 1 if symbol.scope else 2, detail, markdown.escape_text(symbol.doc))


@functools.cache
def _list_builtin_items(level: int, has_graphics: bool) -> list[Json]:
    items = [_create_item(keyword, _KEYWORD, 3) for keyword in (*tokens.KEYWORDS, *_MACROS)]
    overloads: dict[str, list[builtins.BuiltinOverload]] = {}
    for overload in builtins.list_all_overloads():
        if overload.is_available_at(level) and (has_graphics or overload.group != "graphics"):
            overloads.setdefault(overload.name, []).append(overload)
    for name, candidates in overloads.items():
        representative = next(
            (overload for overload in candidates if overload.result == "float"), candidates[0]
        )
        detail = descriptions.format_signature(representative) + f" and {len(candidates) - 1} more" * (
            len(candidates) > 1
        )
        items.append(_create_item(name, _FUNCTION, 3, detail, descriptions.get_description(name)))

    vectors = (f"{name}{width}" for name in types.SCALARS if name != "bool" for width in (2, 3, 4))
    type_names = [
        *types.SCALARS,
        *vectors,
        *types.HANDLE_NAMES,
        *types.MATRIX_NAMES,
        *_OTHER_TYPES,
        *constants.TYPE_LEVELS,
    ]
    values = list(constants.FLOATS)
    for enumeration in constants.ENUMERATIONS + constants.GRAPHICS_ENUMERATIONS * has_graphics:
        type_names.append(enumeration.name)
        values += enumeration.parse_members()
    for name, kind in (dict.fromkeys(type_names, _TYPE) | dict.fromkeys(values, _CONSTANT)).items():
        if level in api_levels.LevelRange(*builtins.find_level_range(name) or ()) and (
            has_graphics or name not in constants.GRAPHICS_HANDLES
        ):
            items.append(_create_item(name, kind, 3))
    return items


def _complete_member(cursor: CursorContext) -> list[Json]:
    operand = cursor.find_postfix_expression(len(cursor.tokens) - 1)
    type = cursor.probe_scope([operand]).types[0] if operand else None
    if cursor.get_token_text(-1) == "->":
        type = type.target if isinstance(type, Pointer) else type.element if isinstance(type, Array) else None
    if isinstance(type, Vector):
        return list(_iterate_swizzle_items(type))
    return list(_iterate_field_items(type))


def _iterate_field_items(type: Type | None) -> Iterator[Json]:
    for field in type.fields if isinstance(type, Record) and not types.is_handle(type) else ():
        if field.name:
            yield _create_item(field.name, _FIELD, 0, str(field.type))
        else:
            yield from _iterate_field_items(field.type)


def _iterate_swizzle_items(vector: Vector) -> Iterator[Json]:
    """Single components and prefixes such as `xyz` sort before the other swizzles."""
    for letters in ("xyzw"[: vector.width], "rgba"[: vector.width]):
        for count in range(1, 5):
            type = str(Vector(vector.element, count) if count > 1 else vector.element)
            for swizzle in map("".join, itertools.product(letters, repeat=count)):
                rank = count if letters.startswith(swizzle) or count == 1 else 4 + count
                yield _create_item(swizzle, _FIELD, rank, type)
    yield from (_create_item(f"s{lane}", _FIELD, 5, str(vector.element)) for lane in range(vector.width))
    half = str(Vector(vector.element, 2) if vector.width > 2 else vector.element)
    yield from (_create_item(name, _FIELD, 5, half) for name in ("lo", "hi", "even", "odd"))


def _complete_special_parameter(cursor: CursorContext) -> Iterator[Json]:
    """In a parameter list, offer the name after a matching type, or both at the start of a parameter."""
    if [bracket.text for bracket in cursor.brackets] != ["("] or cursor.directive:
        return
    used_names = {token.text for token in cursor.tokens[cursor.brackets[0].token_index :]}
    has_z_and_context = cursor.analysis.api_level in api_levels.Z_AND_CONTEXT
    specials = [
        ("rs_kernel_context", name)
        for name in ("context", "ctxt")
        if has_z_and_context and "rs_kernel_context" not in used_names - {cursor.get_token_text(-1)}
    ]
    specials += [
        ("uint32_t", axis) for axis in ("xyz" if has_z_and_context else "xy") if axis not in used_names
    ]
    previous = (
        "uint32_t" if cursor.get_token_text(-1) in ("int", "uint", "int32_t") else cursor.get_token_text(-1)
    )
    for type, name in specials:
        text = descriptions.SPECIAL_PARAMETERS[name]
        if previous == type:
            yield _create_item(name, _VARIABLE, 0, "special parameter", text)
        elif previous in ("(", ","):
            yield _create_item(f"{type} {name}", _VARIABLE, 0, "special parameter", text)


def _complete_directive(cursor: CursorContext) -> list[Json]:
    assert cursor.directive
    typed_tokens = [token.text for token in cursor.directive[1:]]
    if not typed_tokens:
        return [_create_item(name, _KEYWORD, 0) for name in _DIRECTIVES]
    typed_tokens, level = typed_tokens[1:], cursor.analysis.api_level
    if typed_tokens.count("(") > typed_tokens.count(")"):
        keyword = typed_tokens[max(index for index, text in enumerate(typed_tokens) if text == "(") - 1]
        if keyword not in name_resolution.PRAGMA_REFERENCES:
            return []
        # Search the whole file: a pragma usually precedes the declarations that it names.
        kinds = ("typedef", *TAG_KINDS) if keyword == "export_type" else ("function",)
        symbols = cursor.analysis.index.symbols
        return [
            _create_symbol_item(symbol)
            for symbol in symbols
            if symbol.kind in kinds and symbol.name and not symbol.builtin
        ]
    if typed_tokens[:2] == ["rs", "reduce"] and typed_tokens[-1] == ")":
        roles = [role for role in pragmas.REDUCER_ROLES if role != "halter" or level in api_levels.HALTERS]
        return [
            _create_item(role, _KEYWORD, 0, f"{role}(function)") for role in roles if role not in typed_tokens
        ]
    items = []
    excluded = [["rs_fp_imprecise"]] + [["rs", "reduce"]] * (level not in api_levels.REDUCTIONS)
    for form in pragmas.PRAGMA_FORMS:
        prefix = re.split(r"\((?!1\))", form)[0].split()
        if prefix[: len(typed_tokens)] == typed_tokens and prefix != typed_tokens and prefix not in excluded:
            items.append(_create_item(" ".join(prefix[len(typed_tokens) :]), _KEYWORD, 0, f"#pragma {form}"))
    return items
