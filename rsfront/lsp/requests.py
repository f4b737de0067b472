"""Routes a language feature request to its handler, in a worker process."""

# The server imports this module to name `handle_request`, and must not load the compiler.
__lazy_modules__ = ["rsfront.lsp"]

from collections.abc import Callable

from rsfront.lsp import completion, document_symbols, hover, navigation, rename, signature_help
from rsfront.lsp.snapshot import Json, WorkspaceSnapshot


def get_handlers() -> dict[str, Callable[[WorkspaceSnapshot, Json], object]]:
    """By the method's name in the protocol. The first call imports them."""
    return {
        "textDocument/completion": completion.get_completions,
        "textDocument/definition": navigation.find_definition,
        "textDocument/documentSymbol": document_symbols.list_document_symbols,
        "textDocument/hover": hover.get_hover,
        "textDocument/prepareRename": rename.prepare_rename,
        "textDocument/references": navigation.find_references,
        "textDocument/rename": rename.rename_symbol,
        "textDocument/signatureHelp": signature_help.get_signature_help,
    }


def import_handlers() -> None:
    """Unlike `get_handlers`, returns nothing that the server would have to import."""
    get_handlers()


def handle_request(method: str, snapshot: WorkspaceSnapshot, params: Json) -> object:
    return get_handlers()[method](snapshot, params)
