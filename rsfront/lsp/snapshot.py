"""The open documents at one moment, as sent to a worker, and conversions between offsets and positions."""

import codecs
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rsfront.diagnostics.diagnostic import Edit, SourceFile, Span

Json = dict[str, Any]

# For each position encoding: a codec, and the bytes in one of its units.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def canonicalize_path(path: str) -> str:
    """Return a path that is equal for all names of one file."""
    return os.path.normcase(os.path.realpath(path))


class OpenDocument(NamedTuple):
    uri: str  # exactly as the client sent it
    path: str  # absolute
    version: int
    data: bytes


@dataclass(frozen=True)
class ClientInfo:
    """The client's capabilities and workspace directories."""

    encoding: str = "utf-16"
    supports_versioned_edits: bool = False
    supports_nested_symbols: bool = False
    supports_label_offsets: bool = False
    directories: tuple[str, ...] = ()


@dataclass(frozen=True)
class WorkspaceSnapshot:
    path: str  # of the document that the job is for
    documents: dict[str, OpenDocument]  # by canonical path
    client: ClientInfo
    api_level: int | None = None  # the API level of the document's last check
    generation: int = 0  # makes two snapshots unequal if a file on disk changed between them
    _canonical_paths: dict[str, str] = field(default_factory=dict, compare=False)

    def canonicalize_path(self, name: str) -> str:
        if name not in self._canonical_paths:
            self._canonical_paths[name] = canonicalize_path(name)
        return self._canonical_paths[name]

    def get_contents(self) -> dict[Path, bytes]:
        return {Path(document.path): document.data for document in self.documents.values()}

    def read_file(self, path: str) -> bytes:
        document = self.documents.get(self.canonicalize_path(path))
        return document.data if document else Path(path).read_bytes()

    def _find_document(self, file: SourceFile) -> OpenDocument | None:
        return self.documents.get(self.canonicalize_path(file.name))

    def get_uri(self, file: SourceFile) -> str:
        document = self._find_document(file)
        return document.uri if document else Path(file.name).absolute().as_uri()

    def to_offset(self, file: SourceFile, position: Json) -> int:
        """Return the byte offset of an LSP `position`, clamped to the end of its line."""
        start = file.get_line_start(position["line"] + 1)
        line = file.data[start : file.get_line_start(position["line"] + 2)].rstrip(b"\r\n")
        codec, unit_size = _CODECS[self.client.encoding]
        prefix = line.decode().encode(codec)[: position["character"] * unit_size]
        return start + len(prefix.decode(codec, "ignore").encode())

    def to_position(self, file: SourceFile, offset: int) -> Json:
        line, _ = file.get_position(offset)
        prefix = file.data[file.get_line_start(line) : offset]
        if not self._find_document(file):  # an editor strips the byte-order mark when it opens the file
            prefix = prefix.removeprefix(codecs.BOM_UTF8)
        codec, unit_size = _CODECS[self.client.encoding]
        return {
            "line": line - 1,
            "character": len(prefix.decode("utf-8", "replace").encode(codec)) // unit_size,
        }

    def to_range(self, span: Span) -> Json:
        return {
            "start": self.to_position(span.file, span.start),
            "end": self.to_position(span.file, span.end),
        }

    def to_location(self, span: Span) -> Json:
        return {"uri": self.get_uri(span.file), "range": self.to_range(span)}

    def to_workspace_edit(self, edits: Iterable[Edit]) -> Json:
        changes: dict[str, list[Json]] = {}
        for edit in edits:
            change = {"range": self.to_range(edit.span), "newText": edit.text}
            changes.setdefault(self.get_uri(edit.span.file), []).append(change)
        if not self.client.supports_versioned_edits:
            return {"changes": changes}
        versions = {document.uri: document.version for document in self.documents.values()}
        return {
            "documentChanges": [
                {"textDocument": {"uri": uri, "version": versions.get(uri)}, "edits": text_edits}
                for uri, text_edits in changes.items()
            ]
        }


class RequestError(Exception):
    """A request failed. The message is shown to the user."""
