"""The LSP endpoint. Each message updates the workspace or becomes a job for a worker."""

import asyncio
import functools
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from lsprotocol import types as lsp
from lsprotocol.converters import get_converter
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.exceptions import (
    JsonRpcContentModified,
    JsonRpcException,
    JsonRpcInvalidRequest,
    JsonRpcServerNotInitialized,
)
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from rsfront.lsp import markdown, requests
from rsfront.lsp.client_capabilities import CapabilityAdapter
from rsfront.lsp.snapshot import ClientInfo, Json, RequestError, WorkspaceSnapshot
from rsfront.lsp.worker_client import StaleJobError
from rsfront.lsp.workspace import DocumentState, Workspace, convert_uri_to_path
from rsfront.version import VERSION

_CONVERTER = get_converter()
_DEFAULT_TIMEOUT_SECONDS = 10.0  # for one job
_HOVER_TIMEOUT_SECONDS = 3.0  # for the part of a hover that needs the optimizer
_PARAMETER_INFORMATION = "text_document.signature_help.signature_information.parameter_information"
_WATCHED_FILES_GLOB = "**/{*.rs,*.rscript,*.fs,*.rsh,*.h,*.cu,*.cuh,*.hpp,pyproject.toml}"

# The requests that go straight to a worker, with their registration options.
_WORKER_METHODS: dict[str, Any] = {
    lsp.TEXT_DOCUMENT_COMPLETION: lsp.CompletionOptions(trigger_characters=[".", ">"]),
    lsp.TEXT_DOCUMENT_SIGNATURE_HELP: lsp.SignatureHelpOptions(trigger_characters=["(", ","]),
    lsp.TEXT_DOCUMENT_DEFINITION: None,
    lsp.TEXT_DOCUMENT_REFERENCES: None,
    lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL: None,
    lsp.TEXT_DOCUMENT_PREPARE_RENAME: None,
    lsp.TEXT_DOCUMENT_RENAME: None,
}


class _StrictProtocol(LanguageServerProtocol):
    """Every request must be answered, but pygls drops one that is malformed or comes after `shutdown`."""

    def structure_message(self, data: Json) -> Any:
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=error.to_response_error())
            raise

    def handle_message(self, message: Any) -> None:
        if not (error := self._get_lifecycle_error(getattr(message, "method", None))):
            super().handle_message(message)
        elif hasattr(message, "id"):
            self._send_response(message.id, error=error.to_response_error())

    def _get_lifecycle_error(self, method: str | None) -> JsonRpcException | None:
        if method in (None, lsp.EXIT):
            return None
        if self._shutdown:
            return JsonRpcInvalidRequest("the server has been shut down")
        if self._workspace is None:
            return None if method == lsp.INITIALIZE else JsonRpcServerNotInitialized()
        if method == lsp.INITIALIZE:
            return JsonRpcInvalidRequest("the server is already initialized")
        return None

    def get_message_type(self, method: str) -> type[Any] | None:
        """Workers reply in plain JSON, so that they need not import lsprotocol."""
        return None if method == lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS else super().get_message_type(method)

    def _handle_notification(self, method_name: str, params: Any) -> None:
        super()._handle_notification(method_name, params)
        # pygls 3.0 retains a future for every notification, which leaks 3 KB per keystroke.
        self._request_futures = {
            id: future for id, future in self._request_futures.items() if not future.done()
        }


class _RequestFailed(JsonRpcException):
    CODE = lsp.LSPErrorCodes.RequestFailed.value


class _RsfrontServer:
    def __init__(self, has_language_features: bool) -> None:
        # Full synchronization, since pygls counts a form feed as a line ending in incremental changes.
        sync = lsp.TextDocumentSyncKind.Full
        self.rpc = LanguageServer("rsfront", VERSION, sync, protocol_cls=_StrictProtocol)
        self.is_shut_down = False
        self._has_language_features = has_language_features
        self._adapter = CapabilityAdapter(self._get_capability)
        self._workspace = Workspace(
            self._publish_diagnostics,
            float(os.environ.get("RSFRONT_LSP_TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS),
        )
        self._register_lifecycle_handlers()
        self._register_document_handlers()
        if has_language_features:
            self._register_request_handler(lsp.TEXT_DOCUMENT_HOVER, self._get_hover)
            for method, options in _WORKER_METHODS.items():
                self._register_request_handler(
                    method, functools.partial(self._forward_request, method), options
                )

    def _get_capability(self, path: str) -> Any:
        return get_capability(self.rpc.client_capabilities, path, False)

    def _has_capability(self, path: str) -> bool:
        return bool(self._get_capability(path))

    def _publish_diagnostics(self, params: Json) -> None:
        params = params | {"diagnostics": self._adapter.adapt_diagnostics(params["diagnostics"])}
        self.rpc.protocol.notify(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params)

    def _get_workspace_directories(self) -> tuple[str, ...]:
        uris = [folder.uri for folder in self.rpc.workspace.folders.values()] or [self.rpc.workspace.root_uri]
        return tuple(convert_uri_to_path(uri) for uri in uris if uri)

    def _register_lifecycle_handlers(self) -> None:
        register, workspace = self.rpc.feature, self._workspace

        @register(lsp.INITIALIZE)
        async def handle_initialize(_: lsp.InitializeParams) -> None:
            encoding = self.rpc.workspace.position_encoding
            workspace.client = ClientInfo(
                lsp.PositionEncodingKind(encoding).value,
                self._has_capability("workspace.workspace_edit.document_changes"),
                self._has_capability("text_document.document_symbol.hierarchical_document_symbol_support"),
                self._has_capability(f"{_PARAMETER_INFORMATION}.label_offset_support"),
                self._get_workspace_directories(),
            )
            # Other clients accept only commands, which cannot carry an edit.
            if self._has_capability("text_document.code_action.code_action_literal_support"):
                kinds = lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix])
                self._register_request_handler(lsp.TEXT_DOCUMENT_CODE_ACTION, self._get_code_actions, kinds)
            await workspace.warm_up(self._has_language_features)

        @register(lsp.INITIALIZED)
        def handle_initialized(_: lsp.InitializedParams) -> None:
            if self._has_capability("workspace.did_change_watched_files.dynamic_registration"):
                options = lsp.DidChangeWatchedFilesRegistrationOptions(
                    [lsp.FileSystemWatcher(_WATCHED_FILES_GLOB)]
                )
                watch = lsp.Registration("files", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
                self.rpc.client_register_capability(lsp.RegistrationParams([watch]))

        @register(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
        def handle_folders_change(_: lsp.DidChangeWorkspaceFoldersParams) -> None:
            workspace.client = replace(workspace.client, directories=self._get_workspace_directories())

        @register(lsp.SHUTDOWN)
        async def handle_shutdown(_: None) -> None:
            self.is_shut_down = True
            await workspace.stop_workers()

    def _register_document_handlers(self) -> None:
        register, workspace = self.rpc.feature, self._workspace

        @register(lsp.TEXT_DOCUMENT_DID_OPEN)
        def handle_open(params: lsp.DidOpenTextDocumentParams) -> None:
            item = params.text_document
            workspace.open_document(item.uri, item.language_id, item.version, item.text)

        @register(lsp.TEXT_DOCUMENT_DID_CHANGE)
        def handle_change(params: lsp.DidChangeTextDocumentParams) -> None:
            uri, version = params.text_document.uri, params.text_document.version
            workspace.update_document(uri, version, self.rpc.workspace.get_text_document(uri).source)

        @register(lsp.TEXT_DOCUMENT_DID_CLOSE)
        def handle_close(params: lsp.DidCloseTextDocumentParams) -> None:
            workspace.close_document(params.text_document.uri)

        @register(lsp.TEXT_DOCUMENT_DID_SAVE)
        def handle_save(params: lsp.DidSaveTextDocumentParams) -> None:
            workspace.handle_save(params.text_document.uri)

        @register(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
        def handle_watched_files(params: lsp.DidChangeWatchedFilesParams) -> None:
            for change in params.changes:
                workspace.handle_file_change(change.uri)

    def _register_request_handler(
        self, method: str, get_result: Callable[..., Awaitable[Any]], options: Any = None
    ) -> None:
        @self.rpc.feature(method, options)
        async def handle_request(params: Any) -> Any:
            state = self._workspace.get_document(params.text_document.uri)
            if state is None:
                return None
            try:
                return self._adapter.adapt_result(
                    method, await get_result(state, _CONVERTER.unstructure(params))
                )
            except StaleJobError:
                raise JsonRpcContentModified from None
            except RequestError as error:
                raise _RequestFailed(str(error)) from None

    async def _forward_request(self, method: str, state: DocumentState, params: Json) -> Any:
        if not state.is_script:
            return None
        # An edit does not cancel the job, since completions stay valid while the identifier is typed.
        snapshot = self._workspace.take_snapshot(state)
        return await self._workspace.request_worker.run_job(requests.handle_request, method, snapshot, params)

    async def _get_code_actions(self, state: DocumentState, params: Json) -> list[Json]:
        kinds = params["context"].get("only")
        if kinds and "quickfix" not in kinds:
            return []
        is_current = self._workspace.create_freshness_check(state)
        await state.up_to_date.wait()
        if not is_current():
            raise StaleJobError
        return state.report.get_fixes_in_range(params["range"])

    async def _get_hover(self, state: DocumentState, params: Json) -> Json | None:
        workspace = self._workspace
        snapshot, is_current = workspace.take_snapshot(state), workspace.create_freshness_check(state)
        hover = await self._forward_request(lsp.TEXT_DOCUMENT_HOVER, state, params)
        if not hover:
            return None
        text, range, deferred_job = hover
        if deferred_job:
            task = workspace.spawn_task(self._run_deferred_job(deferred_job, snapshot, is_current))
            done, _ = await asyncio.wait([task], timeout=_HOVER_TIMEOUT_SECONDS)
            details = task.result() if done else "The optimizer is still running; hover again for its report."
            text = markdown.join_paragraphs(text, details)
        return {"contents": markdown.to_markup_content(text), "range": range}

    async def _run_deferred_job(
        self, deferred_job: tuple[Any, ...], snapshot: WorkspaceSnapshot, is_current: Callable[[], bool]
    ) -> str:
        job, *arguments = deferred_job
        try:
            return str(
                await self._workspace.slow_worker.run_job(job, snapshot, *arguments, is_current=is_current)
            )
        except StaleJobError:
            return ""
        except RequestError as error:
            return markdown.escape_text(str(error))


def _is_unexpected_record(record: logging.LogRecord) -> bool:
    """Filter out the traceback that pygls logs for each intentional error response."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcContentModified | _RequestFailed))


def run_server(*, diagnostics_only: bool) -> int:
    """Serve until the client exits. As LSP requires, return 0 only after a shutdown request."""
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_unexpected_record)
    server = _RsfrontServer(has_language_features=not diagnostics_only)
    # pygls closes its output stream, but the CLI flushes sys.stdout afterwards.
    server.rpc.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    return 0 if server.is_shut_down else 1
