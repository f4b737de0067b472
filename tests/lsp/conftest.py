"""Fixtures. Tests that do not stop the server share one server process per position encoding."""

import pytest_asyncio
import pytest_lsp
from lsp.editor import PROFILES, SimulatedEditor, create_server_config, initialize_session
from lsprotocol import types as lsp
from pytest_lsp import LanguageClient


@pytest_lsp.fixture(
    config=create_server_config(), params=list(PROFILES), scope="session", loop_scope="session"
)
async def client(request, lsp_client: LanguageClient):
    await initialize_session(lsp_client, request.param)
    yield
    await lsp_client.shutdown_session()


@pytest_asyncio.fixture(loop_scope="session")
async def editor(client, tmp_path):
    directory = tmp_path / "mes données #1"
    directory.mkdir()
    folders = [lsp.WorkspaceFolder(directory.as_uri(), directory.name)]

    def change_workspace_folders(added, removed):
        event = lsp.WorkspaceFoldersChangeEvent(added, removed)
        client.workspace_did_change_workspace_folders(lsp.DidChangeWorkspaceFoldersParams(event))

    change_workspace_folders(folders, [])
    editor = SimulatedEditor(client, directory)
    yield editor
    for file in list(editor.files.values()):
        file.close()
    change_workspace_folders([], folders)
