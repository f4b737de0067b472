"""Conformance to LSP 3.17, with a client that declares no capabilities."""

import itertools
import json
import os
import subprocess
import sys

import pytest
from lsp.editor import PRAGMAS

from rsfront.lsp import markdown
from rsfront.lsp.workspace import convert_uri_to_path

TEXT = PRAGMAS + (
    "enum Mode { FAST };\nstruct Pair { int first; };\n"
    "/// Scales by *a_gain*.\nstatic float scaled(float v) { return sqrt(v); }\n"
    "int twice; float twice;\n"
)


class MinimalClient:
    def __init__(self, process):
        self.process, self.ids, self.notifications = process, itertools.count(), []

    def send_message(self, method, params=None, **fields):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def read_message(self):
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def send_request(self, method, params=None):
        """The result, or the error's code."""
        self.send_message(method, params, id=next(self.ids))
        while "id" not in (message := self.read_message()):
            self.notifications.append(message)
        return message["error"]["code"] if "error" in message else message["result"]

    def initialize(self):
        return self.send_request("initialize", {"processId": None, "rootUri": None, "capabilities": {}})


@pytest.fixture
def minimal_client():
    command = [sys.executable, "-m", "rsfront", "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield MinimalClient(process)


def create_open_params(uri):
    return {"textDocument": {"uri": uri, "languageId": "renderscript", "version": 1, "text": TEXT}}


def create_position_params(uri, line, character):
    return {"textDocument": {"uri": uri}, "position": {"line": line, "character": character}}


def test_every_request_is_answered_at_every_stage(minimal_client, tmp_path):
    uri = (tmp_path / "script.rs").as_uri()
    minimal_client.send_message("textDocument/didOpen", create_open_params(uri))
    assert minimal_client.send_request("textDocument/hover", create_position_params(uri, 0, 0)) == -32002
    assert "capabilities" in minimal_client.initialize()
    assert minimal_client.notifications == []
    assert minimal_client.initialize() == -32600
    assert minimal_client.send_request("textDocument/hover", {"textDocument": {"uri": uri}}) == -32602
    assert minimal_client.send_request("$/unknown", {}) == -32601
    assert minimal_client.send_request("shutdown") is None
    assert minimal_client.send_request("textDocument/hover", create_position_params(uri, 0, 0)) == -32600
    minimal_client.send_message("exit")
    assert minimal_client.process.wait() == 0


def test_responses_respect_client_capabilities(minimal_client, tmp_path):
    uri = (tmp_path / "script.rs").as_uri()
    assert not minimal_client.initialize()["capabilities"].get("codeActionProvider")
    minimal_client.send_message("textDocument/didOpen", create_open_params(uri))
    diagnostics = minimal_client.read_message()["params"]["diagnostics"]
    assert {"relatedInformation" in item for item in diagnostics} == {False}

    hover = minimal_client.send_request("textDocument/hover", create_position_params(uri, 5, 15))["contents"]
    assert hover == {"kind": "plaintext", "value": "float scaled(float v)\n\nScales by *a_gain*."}
    signatures = minimal_client.send_request(
        "textDocument/signatureHelp", create_position_params(uri, 5, 43)
    )["signatures"]
    assert {item["documentation"]["kind"] for item in signatures} == {"plaintext"}
    items = minimal_client.send_request("textDocument/completion", create_position_params(uri, 5, 38))
    assert {item["documentation"]["kind"] for item in items if "documentation" in item} == {"plaintext"}
    symbols = minimal_client.send_request("textDocument/documentSymbol", {"textDocument": {"uri": uri}})
    # The first version of the protocol had 18 kinds of each.
    assert {"FAST", "Pair"} <= {item["name"] for item in symbols}
    assert max(item["kind"] for item in items + symbols) <= 18


@pytest.mark.parametrize("text", ["a\\b `c` *d*\n- e", "```\nx\n```", "\\"])
def test_markdown_escaping_round_trips(text):
    marked = markdown.join_paragraphs(markdown.format_code_block(text), markdown.escape_text(text), "`it`")
    assert markdown.to_plain_text(marked) == f"{text}\n\n{text}\n\nit"


@pytest.mark.skipif(os.name != "posix", reason="names are bytes only there")
def test_file_uri_variants_convert_to_path():
    assert (
        convert_uri_to_path("file:///a%20b/%23.rs")
        == convert_uri_to_path("file://localhost/a%20b/%23.rs")
        == "/a b/#.rs"
    )
    assert os.fsencode(convert_uri_to_path("file:/caf%E9/a.rs")) == b"/caf\xe9/a.rs"
