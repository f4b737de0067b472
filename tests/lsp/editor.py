"""A simulated editor, connected to a real server process.

In source text, `‸` marks the cursor. Positions are computed independently of the server's code.
"""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

from lsprotocol import types as lsp
from pytest_lsp import ClientServerConfig, client_capabilities, make_test_lsp_client

PRAGMAS = "#pragma version(1)\n#pragma rs java_package_name(com.example)\n"
MULTIBYTE_COMMENT = "/* é€😀 */"  # its width differs in every encoding
PROFILES = {"utf-8": "neovim@v0.11.0", "utf-16": "visual_studio_code"}
TIMEOUT_SECONDS = 60


def _create_client():
    client = make_test_lsp_client()
    client.published, client.registrations, client.publish_event = [], [], asyncio.Event()
    client.protocol.fm.features.pop(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)

    @client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def record_diagnostics(params):
        client.published.append(params)
        client.publish_event.set()

    @client.feature(lsp.CLIENT_REGISTER_CAPABILITY)
    def record_registrations(params):
        client.registrations += params.registrations

    return client


def create_server_config(*flags, **environment):
    return ClientServerConfig(
        [sys.executable, "-m", "rsfront", "lsp", *flags], _create_client, os.environ | environment
    )


async def initialize_session(client, encoding="utf-16"):
    capabilities = client_capabilities(PROFILES[encoding])
    result = await client.initialize_session(lsp.InitializeParams(capabilities))
    assert result.capabilities.position_encoding == encoding
    client.server_capabilities = result.capabilities


class SimulatedEditor:
    """With UTF-16 it also ends lines with CRLF, as on Windows."""

    def __init__(self, client, directory):
        self.client, self.directory = client, directory
        self.codec, self.unit_size, self.newline = ("utf-8", 1, "\n")
        if client.server_capabilities.position_encoding == "utf-16":
            self.codec, self.unit_size, self.newline = ("utf-16-le", 2, "\r\n")
        self.files = {}

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline=self.newline)
        return path.as_uri()

    def open_document(self, text, name="script.rs", language="renderscript", uri=None):
        file = EditorBuffer(self, uri or (self.directory / name).as_uri(), text)
        self.files[file.uri] = file
        item = lsp.TextDocumentItem(file.uri, language, file.version, file.text)
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        return file

    def notify_file_changed(self, uri):
        event = lsp.FileEvent(uri, lsp.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([event]))

    def get_text(self, uri):
        if uri in self.files:
            return self.files[uri].text
        paths = {path.as_uri(): path for path in self.directory.rglob("*")}
        return paths[uri].read_bytes().decode("utf-8-sig")

    def to_string_index(self, text, position):
        start = sum(map(len, re.split("(?<=\n)", text)[: position.line]))
        return start + len(
            text[start:].encode(self.codec)[: position.character * self.unit_size].decode(self.codec)
        )

    def get_range_text(self, uri, range):
        text = self.get_text(uri)
        return text[self.to_string_index(text, range.start) : self.to_string_index(text, range.end)]

    def describe_location(self, location):
        """Return the file name, the 1-based line number and the text of `location`."""
        return (
            Path(location.uri).name,
            location.range.start.line + 1,
            self.get_range_text(location.uri, location.range),
        )

    def apply_edit(self, edit):
        """Return the text of each file after `edit`, by file name and with LF line endings."""
        changes = edit.changes or {change.text_document.uri: change.edits for change in edit.document_changes}
        texts = {}
        for uri, edits in changes.items():
            text = self.get_text(uri)
            spans = [
                (
                    self.to_string_index(text, text_edit.range.start),
                    self.to_string_index(text, text_edit.range.end),
                    text_edit.new_text,
                )
                for text_edit in edits
            ]
            for start, end, new in sorted(spans, reverse=True):
                text = text[:start] + new + text[end:]
            assert text.count("\n") == text.count(self.newline)
            texts[Path(uri).name] = text.replace(self.newline, "\n")
        return texts

    def get_worker_pids(self):
        """The process id of each of the server's workers, by role."""
        pids = {}
        for children in Path(f"/proc/{self.client._server.pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):  # a thread may end meanwhile
                for pid in children.read_text().split():
                    pids[Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0").split("\0")[-1]] = int(pid)
        return pids


class EditorBuffer:
    def __init__(self, editor, uri, text):
        self.editor, self.client, self.uri, self.version = editor, editor.client, uri, 1
        self.id = lsp.TextDocumentIdentifier(uri)
        self._read_count = len(self.client.published)
        self._set_text(text)

    def _set_text(self, text):
        text = text.replace("\n", self.editor.newline)
        lines = text.partition("‸")[0].split("\n")
        self.cursor = lsp.Position(
            len(lines) - 1, len(lines[-1].encode(self.editor.codec)) // self.editor.unit_size
        )
        self.text = text.replace("‸", "")

    def replace_text(self, text):
        self._set_text(text)
        self.version += 1
        document = lsp.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri)
        change = lsp.TextDocumentContentChangeWholeDocument(self.text)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    def close(self):
        del self.editor.files[self.uri]
        self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.id))

    async def wait_for_notification(self):
        """Wait for the next publishDiagnostics notification for this file."""
        while True:
            while self._read_count < len(self.client.published):
                self._read_count += 1
                if (params := self.client.published[self._read_count - 1]).uri == self.uri:
                    return params
            self.client.publish_event.clear()
            await asyncio.wait_for(self.client.publish_event.wait(), TIMEOUT_SECONDS)

    async def wait_for_diagnostics(self):
        """Wait for the next diagnostics of the current version."""
        while (params := await self.wait_for_notification()).version != self.version:
            pass
        return list(params.diagnostics)

    async def wait_for_codes(self):
        return [diagnostic.code for diagnostic in await self.wait_for_diagnostics()]

    def get_range_text(self, range):
        return self.editor.get_range_text(self.uri, range)

    async def request_fixes(self):
        params = lsp.CodeActionParams(self.id, lsp.Range(self.cursor, self.cursor), lsp.CodeActionContext([]))
        return await self.client.text_document_code_action_async(params)

    async def request_hover(self):
        return await self.client.text_document_hover_async(lsp.HoverParams(self.id, self.cursor))

    async def request_completions(self, trigger=None):
        """The items by label, in the order in which an editor would list them."""
        context = trigger and lsp.CompletionContext(lsp.CompletionTriggerKind.TriggerCharacter, trigger)
        items = await self.client.text_document_completion_async(
            lsp.CompletionParams(self.id, self.cursor, context)
        )
        return {item.label: item for item in sorted(items, key=lambda item: item.sort_text)}

    async def request_signature_help(self):
        return await self.client.text_document_signature_help_async(
            lsp.SignatureHelpParams(self.id, self.cursor)
        )

    async def request_definition(self):
        location = await self.client.text_document_definition_async(
            lsp.DefinitionParams(self.id, self.cursor)
        )
        return location and self.editor.describe_location(location)

    async def request_references(self, declarations=True):
        params = lsp.ReferenceParams(lsp.ReferenceContext(declarations), self.id, self.cursor)
        return list(
            map(self.editor.describe_location, await self.client.text_document_references_async(params))
        )

    async def request_rename(self, name):
        edit = await self.client.text_document_rename_async(lsp.RenameParams(self.id, self.cursor, name))
        return self.editor.apply_edit(edit)

    async def request_symbols(self):
        return await self.client.text_document_document_symbol_async(lsp.DocumentSymbolParams(self.id))
