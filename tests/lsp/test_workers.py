"""Server start-up and shutdown, and recovery from workers that die, hang or are slow."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_lsp
from lsp.editor import PRAGMAS, SimulatedEditor, create_server_config, initialize_session
from pygls.exceptions import JsonRpcException
from pytest_lsp import LanguageClient

pytestmark = [
    pytest.mark.asyncio(loop_scope="session"),
    pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc"),
]

BROKEN = PRAGMAS + "float ga‸in = nope;\n"
RACING = PRAGMAS + "int total;\nvoid RS_KERNEL add(int in) { total += in; }\n"
# 2**40 tokens, which clang would never finish.
EXPONENTIAL_MACROS = (
    PRAGMAS + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40)) + "#define M0\nM40\n"
)


@pytest_lsp.fixture(
    config=create_server_config("--diagnostics-only", RSFRONT_LSP_TIMEOUT="3"), loop_scope="session"
)
async def dedicated_client(lsp_client: LanguageClient):
    await initialize_session(lsp_client)
    yield


def suspend_worker(editor, role):
    """Suspend a worker, to simulate a hang in libclang."""
    pid = editor.get_worker_pids()[role]
    os.kill(pid, signal.SIGSTOP)
    return pid


async def wait_for_exit(pid):
    for _ in range(300):
        try:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                return True
        except OSError:
            return True
        await asyncio.sleep(0.05)
    return False


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
async def test_server_names_jobs_without_importing_the_compiler():
    code = "import sys, rsfront.lsp.server, rsfront.lsp.optimizer_hover; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rsfront.frontend.clang.bindings", "rsfront.syntax.tree", "rsfront.language.types"} & set(
        modules
    )


async def test_check_is_retried_after_worker_is_killed(editor):
    file = editor.open_document(BROKEN)
    await file.wait_for_diagnostics()
    pid = suspend_worker(editor, "check")
    file.replace_text(BROKEN + "\n")
    assert await file.request_definition()  # by now the check has been sent
    os.kill(pid, signal.SIGKILL)
    assert await file.wait_for_codes() == ["undeclared"]
    assert editor.get_worker_pids()["check"] != pid


async def test_killed_request_worker_fails_one_request(editor):
    file = editor.open_document(BROKEN)
    await file.request_definition()
    pid = suspend_worker(editor, "help")
    request = asyncio.ensure_future(file.request_hover())
    await editor.open_document(
        BROKEN, "other.rs"
    ).wait_for_diagnostics()  # not blocked by the suspended worker
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(JsonRpcException, match="worker process died"):
        await request
    assert "float gain" in (await file.request_hover()).contents.value


async def test_stale_result_is_dropped(editor):
    file = editor.open_document(PRAGMAS + "float ga‸in;\n")
    await file.wait_for_diagnostics()
    pid = suspend_worker(editor, "check")
    file.replace_text(BROKEN)
    await file.request_definition()
    file.replace_text(PRAGMAS + "float ga‸in;\n\n")
    await file.request_definition()
    os.kill(pid, signal.SIGCONT)
    after = await file.wait_for_notification()
    assert (after.version, list(after.diagnostics)) == (3, [])


async def test_slow_analysis_does_not_block_other_workers(editor):
    file = editor.open_document(RACING)
    assert [await file.wait_for_codes(), await file.wait_for_codes()] == [[], ["global-race"]]
    pid = suspend_worker(editor, "slow")
    file.replace_text(RACING + "\n")
    await file.wait_for_diagnostics()
    await asyncio.sleep(0.5)  # the slow check is debounced
    file.replace_text(BROKEN)
    assert await file.wait_for_codes() == ["undeclared"]
    assert "float gain" in (await file.request_hover()).contents.value
    os.kill(pid, signal.SIGKILL)


async def test_a_hung_worker_is_replaced(dedicated_client, tmp_path):
    editor = SimulatedEditor(dedicated_client, tmp_path)
    pid = editor.get_worker_pids()["check"]
    file = editor.open_document(EXPONENTIAL_MACROS)
    [diagnostic] = await file.wait_for_diagnostics()
    assert "timed out on this file after 3 s" in diagnostic.message
    assert await wait_for_exit(pid)
    file.replace_text(BROKEN)
    assert await file.wait_for_codes() == ["undeclared"]
    await dedicated_client.shutdown_session()
    assert dedicated_client._server.returncode == 0


async def test_diagnostics_only_limits_capabilities_and_workers_exit_with_server(dedicated_client, tmp_path):
    capabilities = dedicated_client.server_capabilities
    assert capabilities.code_action_provider
    assert not (
        capabilities.hover_provider or capabilities.completion_provider or capabilities.rename_provider
    )
    assert not (
        capabilities.definition_provider
        or capabilities.document_symbol_provider
        or capabilities.references_provider
    )
    [pid] = SimulatedEditor(dedicated_client, tmp_path).get_worker_pids().values()
    dedicated_client._server.kill()
    assert await wait_for_exit(pid)
