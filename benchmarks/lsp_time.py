"""Measure the language server's latency from edit to diagnostics, against clangd on equivalent C.

    python benchmarks/lsp_time.py

Exits with status 1 unless 300 lines take under 100 ms at the median and 300 ms at worst, the first edit
included; 3,000 lines take under 1 s; and memory grows by at most 1% over 1,000 edits.
Memory is read from /proc, and clangd is skipped if it is not on the PATH.
"""

import asyncio
import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from check_time import FILTER_TEMPLATE, SCRIPT_HEADER
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

RSFRONT = [sys.executable, "-m", "rsfront", "lsp"]
CLANGD = ["clangd", "--log=error", "--background-index=false"]
PAUSE_SECONDS = 0.15  # between keystrokes, as in fast typing
TYPED = "total += sqrt(fabs(weight)) * 0.5f;"

# These declarations make the script valid C. clangd precompiles the header, as rsfront does its prelude.
C_HEADER = """\
typedef float float3 __attribute__((ext_vector_type(3))), float4 __attribute__((ext_vector_type(4)));
typedef unsigned char uchar4 __attribute__((ext_vector_type(4)));
typedef struct { const long *p; } rs_allocation;
#define RS_KERNEL
#include <math.h>
float dot(float3, float3);
int clamp(int, int, int);
float4 rsUnpackColor8888(uchar4);
uchar4 rsPackColorTo8888(float4), rsGetElementAt_uchar4(rs_allocation, int, int);
"""


def generate_script(lines: int, in_c: bool) -> str:
    head = '#include "builtins.h"\n\n\n' + SCRIPT_HEADER.split("\n", 3)[3] if in_c else SCRIPT_HEADER
    count = round((lines - head.count("\n")) / FILTER_TEMPLATE.count("\n"))
    return head + "".join(FILTER_TEMPLATE.replace("@", str(number)) for number in range(count))


def apply_keystroke(text: str, number: int) -> str:
    """Return `text` with a statement partly typed into its last kernel. Most steps do not parse."""
    before, anchor, after = text.rpartition("total += weight;")
    return f"{before}{anchor} {TYPED[: number % len(TYPED) + 1]}{after}"


class EditorSession:
    def __init__(self, client: LanguageClient, uri: str) -> None:
        self.client, self.uri, self.version = client, uri, 0
        self.published: asyncio.Queue[lsp.PublishDiagnosticsParams] = asyncio.Queue()
        client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )

    async def send_text(self, text: str) -> tuple[float, int]:
        """Send `text`, and return the seconds until its diagnostics arrive and their count."""
        self.version += 1
        start = time.perf_counter()
        if self.version == 1:
            item = lsp.TextDocumentItem(self.uri, "c" if self.uri.endswith(".c") else "renderscript", 1, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        else:
            document = {"uri": self.uri, "version": self.version}
            # clangd's own extension: without it, clangd waits to see whether more is typed.
            change = {"textDocument": document, "contentChanges": [{"text": text}], "wantDiagnostics": True}
            self.client.protocol._send_data(
                {"jsonrpc": "2.0", "method": lsp.TEXT_DOCUMENT_DID_CHANGE, "params": change}
            )
        while (params := await self.published.get()).version != self.version:
            pass
        return time.perf_counter() - start, len(params.diagnostics)

    def read_resident_megabytes(self) -> float:
        """Return the resident memory of the server and its workers."""
        pids = [str(self.client._server.pid)]
        for children in Path("/proc", pids[0], "task").glob("*/children"):
            pids += children.read_text().split()
        pages = sum(int(Path("/proc", pid, "statm").read_text().split()[1]) for pid in pids)
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextlib.asynccontextmanager
async def open_session(command: list[str]) -> AsyncIterator[tuple[EditorSession, float]]:
    """Start a server with an empty cache, and yield its session and its start-up time in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "builtins.h").write_text(C_HEADER)
        client = LanguageClient("benchmark", "1")
        session = EditorSession(
            client, Path(directory, "blur.c" if command is CLANGD else "blur.rs").as_uri()
        )
        start = time.perf_counter()
        await client.start_io(*command, env={**os.environ, "RSFRONT_CACHE_DIR": directory})
        await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
        client.initialized(lsp.InitializedParams())
        yield session, time.perf_counter() - start
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


async def measure_latency(command: list[str], lines: int) -> list[float]:
    """Return the latency in seconds of opening the file and of each edit."""
    text, times = generate_script(lines, command is CLANGD), []
    async with open_session(command) as (session, start):
        for step in (text, *(apply_keystroke(text, number) for number in range(2 * len(TYPED)))):
            seconds, count = await session.send_text(step)
            if (step == text or TYPED in step) and count:
                raise SystemExit(f"{command[0]} reported {count} diagnostics for valid text")
            times.append(seconds)
            await asyncio.sleep(PAUSE_SECONDS)
    figures = (start, times[0], times[1], statistics.median(times), max(times))
    name = "clangd" if command is CLANGD else "rsfront"
    print(f"{name:<8}{lines:>6}" + "".join(f"{seconds * 1000:>11.0f}" for seconds in figures), flush=True)
    return times


async def measure_memory_growth() -> float:
    """Return the relative growth in memory from edit 100 to edit 1,000."""
    text, sizes = generate_script(300, False), {}
    async with open_session(RSFRONT) as (session, _):
        await session.send_text(text)
        await asyncio.sleep(10)  # for the other workers to start, and for the slow checks to load
        for number in range(1, 1001):
            await session.send_text(f"{apply_keystroke(text, number)}// {number}\n")
            if number in (100, 500, 1000):
                sizes[number] = session.read_resident_megabytes()
    print("MB resident after", ", ".join(f"{number} edits: {size:.1f}" for number, size in sizes.items()))
    return sizes[1000] / sizes[100] - 1


async def main() -> int:
    print(
        f"{'ms':<8}{'lines':>6}"
        + "".join(f"{title:>11}" for title in ("start", "open", "first edit", "median", "worst"))
    )
    small, large = await measure_latency(RSFRONT, 300), await measure_latency(RSFRONT, 3000)
    for lines in (300, 3000) if shutil.which(CLANGD[0]) else ():
        await measure_latency(CLANGD, lines)
    growth = await measure_memory_growth() if sys.platform == "linux" else 0
    return int(statistics.median(small) >= 0.1 or max(small) >= 0.3 or max(large) >= 1 or growth > 0.01)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
