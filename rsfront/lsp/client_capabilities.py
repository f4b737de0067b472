"""Removes or downgrades the parts of a message that the client has not declared support for."""

from collections.abc import Callable
from typing import Any

from lsprotocol import types as lsp

from rsfront.lsp import markdown
from rsfront.lsp.snapshot import Json

# For each newer item kind that the server uses, the closest kind in LSP 1.0.
_FALLBACK_COMPLETION_KINDS = {lsp.CompletionItemKind.Constant.value: lsp.CompletionItemKind.Value.value}
_FALLBACK_SYMBOL_KINDS = {
    lsp.SymbolKind.Struct.value: lsp.SymbolKind.Class.value,
    lsp.SymbolKind.EnumMember.value: lsp.SymbolKind.Constant.value,
}


class CapabilityAdapter:
    def __init__(self, get_capability: Callable[[str], Any]) -> None:
        """`get_capability` returns a client capability by its dotted path, or False if it is absent."""
        self._get_capability = get_capability

    def _get_document_capability(self, path: str) -> Any:
        return self._get_capability(f"text_document.{path}")

    def adapt_diagnostics(self, diagnostics: list[Json]) -> list[Json]:
        if self._get_document_capability("publish_diagnostics.related_information"):
            return diagnostics
        return [_omit_key(diagnostic, "relatedInformation") for diagnostic in diagnostics]

    def adapt_result(self, method: str, result: Any) -> Any:
        match method if result else None:
            case lsp.TEXT_DOCUMENT_HOVER:
                return self._adapt_documentation([result], "hover.content_format", "contents")[0]
            case lsp.TEXT_DOCUMENT_SIGNATURE_HELP:
                capability_path = "signature_help.signature_information.documentation_format"
                return result | {
                    "signatures": self._adapt_documentation(result["signatures"], capability_path)
                }
            case lsp.TEXT_DOCUMENT_COMPLETION:
                items = self._adapt_documentation(result, "completion.completion_item.documentation_format")
                has_kinds = self._get_document_capability("completion.completion_item_kind.value_set")
                return items if has_kinds else _replace_kinds(items, _FALLBACK_COMPLETION_KINDS)
            case lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL if not self._get_document_capability(
                "document_symbol.symbol_kind.value_set"
            ):
                return _replace_kinds(result, _FALLBACK_SYMBOL_KINDS)
            case lsp.TEXT_DOCUMENT_CODE_ACTION:
                fixes = [fix | {"diagnostics": self.adapt_diagnostics(fix["diagnostics"])} for fix in result]
                is_supported = self._get_document_capability("code_action.is_preferred_support")
                return fixes if is_supported else [_omit_key(fix, "isPreferred") for fix in fixes]
        return result

    def _adapt_documentation(
        self, items: list[Json], capability_path: str, key: str = "documentation"
    ) -> list[Json]:
        """Convert documentation to plain text, unless Markdown is the client's first choice of format."""
        if next(iter(self._get_document_capability(capability_path) or ()), None) == lsp.MarkupKind.Markdown:
            return items
        return [
            item | {key: {"kind": "plaintext", "value": markdown.to_plain_text(item[key]["value"])}}
            if key in item
            else item
            for item in items
        ]


def _omit_key(item: Json, key: str) -> Json:
    return {name: value for name, value in item.items() if name != key}


def _replace_kinds(items: list[Json], kinds: dict[int, int]) -> list[Json]:
    return [
        item
        | {"kind": kinds.get(item["kind"], item["kind"])}
        | ({"children": _replace_kinds(item["children"], kinds)} if "children" in item else {})
        for item in items
    ]
