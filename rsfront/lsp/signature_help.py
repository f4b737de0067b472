"""Signature help, for the call that the cursor is in."""

from collections.abc import Sequence
from itertools import pairwise

from rsfront.language import builtins, descriptions
from rsfront.language.builtins import BuiltinOverload
from rsfront.language.types import Type
from rsfront.lsp import markdown, tokens
from rsfront.lsp.completion_context import CursorContext
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot


def get_signature_help(snapshot: WorkspaceSnapshot, params: Json) -> Json | None:
    cursor = CursorContext(snapshot, params["position"])
    for bracket in () if cursor.directive else reversed(cursor.brackets):
        name = cursor.get_token_text(bracket.token_index - 1)
        if bracket.is_block:
            break
        if bracket.text != "(" or not tokens.is_name(name) or name in tokens.KEYWORDS:
            continue
        delimiters = [bracket.token_index, *bracket.separators]
        scope = cursor.probe_scope([cursor.tokens[start + 1 : end] for start, end in pairwise(delimiters)])
        signatures = [
            _create_signature(
                candidate.declaration.splitlines()[0],
                candidate.parameters,
                markdown.escape_text(candidate.doc),
            )
            for candidate in scope.symbols
            if candidate.name == name and (candidate.kind == "function" or candidate.parameters)
        ]
        overloads = [
            candidate
            for candidate in builtins.list_overloads(name)
            if candidate.is_available_at(cursor.analysis.api_level)
        ]
        overloads += cursor.analysis.list_double_overloads(name)
        signatures += [
            _create_signature(
                descriptions.format_signature(candidate),
                descriptions.format_parameters(candidate),
                descriptions.get_description(name),
            )
            for candidate in sorted(overloads, key=lambda candidate: _rank_overload(candidate, scope.types))
        ]
        if not signatures:
            return None
        active, first = len(bracket.separators), signatures[0]
        if first["label"].endswith("...)"):
            active = min(active, len(first["parameters"]) - 1)
        if snapshot.client.supports_label_offsets:
            for signature in signatures:
                _locate_parameters(signature, name)
        return {"signatures": signatures, "activeSignature": 0, "activeParameter": active}
    return None


def _rank_overload(
    overload: BuiltinOverload, argument_types: Sequence[Type | None]
) -> tuple[bool, int, bool]:
    """Sort key: overloads that accept another argument, then those with the fewest mismatched types."""
    is_full = len(overload.parameters) <= len(argument_types) and "..." not in overload.parameters
    mismatch_count = sum(
        str(type) != parameter for type, parameter in zip(argument_types, overload.parameters)
    )
    return is_full, mismatch_count, "float" not in overload.result


def _locate_parameters(signature: Json, name: str) -> None:
    """Replace parameter labels with offsets: given text, a client highlights its first occurrence."""
    label = signature["label"]
    end = label.index(f"{name}(") + len(name)
    for parameter in signature["parameters"]:
        if (start := label.find(parameter["label"], end)) >= 0:
            end = start + len(parameter["label"])
            parameter["label"] = [len(label[:index].encode("utf-16-le")) // 2 for index in (start, end)]


def _create_signature(label: str, parameters: Sequence[str], text: str) -> Json:
    return {
        "label": label,
        "parameters": [{"label": parameter} for parameter in parameters],
        "documentation": markdown.to_markup_content(text),
    }
