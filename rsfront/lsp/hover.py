"""Hover. Text that needs the optimizer is deferred to a job of `optimizer_hover`, in the slow worker."""

import re
from typing import Any

from rsfront.diagnostics.diagnostic import Span
from rsfront.language import builtins, constants, descriptions
from rsfront.language.api_levels import LevelRange
from rsfront.language.builtins import BuiltinOverload
from rsfront.language.types import Field, Record, Scalar
from rsfront.lsp import exports, optimizer_hover
from rsfront.lsp.document_analysis import DocumentAnalysis, get_analysis
from rsfront.lsp.markdown import escape_text, format_code_block, join_paragraphs
from rsfront.lsp.navigation import get_file_offset
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot
from rsfront.syntax.symbols import Symbol

DeferredJob = tuple[Any, ...]  # a function, and its arguments after the snapshot
_MAX_LISTED_OVERLOADS = 4  # when overload resolution selected none


def get_hover(snapshot: WorkspaceSnapshot, params: Json) -> tuple[str, Json, DeferredJob | None] | None:
    analysis = get_analysis(snapshot)
    span = analysis.find_name_at(params["position"])
    if span is None:
        return None
    symbol, deferred_job = analysis.find_symbol_at(span), None
    if symbol and not symbol.builtin:
        text, deferred_job = _describe_user_symbol(analysis, symbol)
    elif reduction := exports.describe_reduction_at(analysis, span):
        text = reduction
        deferred_job = (
            (optimizer_hover.describe_vectorization, span.text) if analysis.check_result.script else None
        )
    else:
        text = _describe_builtin(analysis, span, symbol)
    return (text, snapshot.to_range(span), deferred_job) if text else None


def _describe_user_symbol(analysis: DocumentAnalysis, symbol: Symbol) -> tuple[str, DeferredJob | None]:
    location, type = get_file_offset(analysis.snapshot, symbol.span), symbol.type
    details = [exports.describe_export(analysis, location)]
    deferred_job: DeferredJob | None = None
    if symbol.kind == "function" and exports.find_kernel_at(analysis, location):
        deferred_job = optimizer_hover.describe_vectorization, symbol.name
        details.append(
            "" if analysis.check_result.script else "Lanes are shown once the script has no errors."
        )
    elif symbol.kind != "function" and type and type.size and symbol.kind != "enumerator":
        fields = "".join(
            f"\n    {field.type} {field.name};  // at {field.offset}" for field in _get_fields(symbol)
        )
        details.insert(
            0, f"Type `{type}`: {type.size} byte{'s' * (type.size != 1)}, aligned to {type.align}."
        )
        details.append(fields and format_code_block(f"{{{fields}\n}}"))
        if symbol.kind in ("variable", "parameter") and isinstance(type, Scalar) and type.kind in "iu":
            deferred_job = optimizer_hover.describe_integer_range, location
    text = join_paragraphs(format_code_block(symbol.declaration), escape_text(symbol.doc), *details)
    return text, deferred_job if deferred_job and analysis.check_result.script else None


def _get_fields(symbol: Symbol) -> list[Field]:
    is_type = symbol.kind in ("struct", "union", "typedef")
    return symbol.type.fields if is_type and isinstance(symbol.type, Record) else []


def _describe_builtin(analysis: DocumentAnalysis, span: Span, symbol: Symbol | None) -> str:
    name = span.text
    if (symbol is None or symbol.kind == "function") and (overloads := builtins.list_overloads(name)):
        available = [
            overload for overload in overloads if overload.is_available_at(analysis.api_level)
        ] or list(overloads)
        selected = [overload for overload in available if symbol and _is_declared_by(overload, symbol)]
        # For a scalar call that is computed in `double`, clang still resolves to one of Android's overloads.
        doubles = analysis.list_double_overloads(name)
        scalars = [overload for overload in doubles if not re.search(r"\d", "".join(overload.parameters))]
        return _describe_overloads(
            scalars
            + (selected[:1] or available + [overload for overload in doubles if overload not in scalars])
        )
    if name == "RS_KERNEL":
        return "Marks a kernel: a function that is called once for each cell, and returns the output cell."
    if symbol is None:
        return ""
    declaration = symbol.declaration
    if name in constants.FLOATS:
        declaration += f" = {constants.FLOATS[name]:.9g}f"
    elif symbol.kind == "typedef" and symbol.type:
        declaration = name if str(symbol.type) == name else f"typedef {symbol.type} {name}"
    return join_paragraphs(
        format_code_block(declaration),
        _describe_api_levels(LevelRange(*builtins.find_level_range(name) or ())),
    )


def _is_declared_by(overload: BuiltinOverload, symbol: Symbol) -> bool:
    return [parameter.replace(" ", "") for parameter in overload.parameters] == [
        parameter.replace(" ", "") for parameter in symbol.parameters
    ]


def _describe_overloads(overloads: list[BuiltinOverload]) -> str:
    lines = [descriptions.format_signature(overload) for overload in overloads[:_MAX_LISTED_OVERLOADS]]
    if len(overloads) > _MAX_LISTED_OVERLOADS:
        lines.append(f"// and {len(overloads) - _MAX_LISTED_OVERLOADS} more")
    levels = _describe_api_levels(
        LevelRange(
            min(overload.first for overload in overloads), max(overload.last for overload in overloads)
        )
    )
    if deprecated := overloads[0].deprecated:
        levels += f" Deprecated from level {deprecated}."
    return join_paragraphs(
        format_code_block("\n".join(lines)), descriptions.get_description(overloads[0].name), levels
    )


def _describe_api_levels(levels: LevelRange) -> str:
    return f"Builtin, at {levels}."
