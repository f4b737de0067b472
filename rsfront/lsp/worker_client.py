"""The server's handle on a worker process: starts it, enforces timeouts, and restarts it."""

import asyncio
import contextlib
import pickle
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from typing import Any

from rsfront.lsp.snapshot import RequestError
from rsfront.lsp.worker import serve_jobs
from rsfront.support.worker_protocol import HEADER, build_command, encode_message

_STALE_JOB_GRACE_SECONDS = 2.0  # how long a stale job may continue, to avoid the cost of a restart


class StaleJobError(Exception):
    """The document changed before the job finished."""


class WorkerLostError(RequestError):
    """The worker process died or timed out during the job."""


class WorkerClient:
    def __init__(self, role: str, timeout: float) -> None:
        """`timeout` is the limit for one job, in seconds."""
        self._role, self._timeout = role, timeout
        self._process: Process | None = None
        self._lock = asyncio.Lock()

    async def run_job(
        self, job: Callable[..., object], *arguments: object, is_current: Callable[[], bool] = lambda: True
    ) -> Any:
        """Return the result of `job`. Raise RequestError if it fails, or StaleJobError if it is dropped."""
        await self._lock.acquire()
        # Shielded, so that a cancelled caller does not leave a partial reply in the pipe.
        exchange = asyncio.ensure_future(self._run_and_unlock(encode_message((job, *arguments)), is_current))
        reply = await asyncio.shield(exchange)
        if isinstance(reply, RequestError | StaleJobError):
            raise reply
        return reply

    async def _run_and_unlock(self, job: bytes, is_current: Callable[[], bool]) -> object:
        try:
            if not is_current():
                return StaleJobError()
            return await self._wait_for_reply(asyncio.ensure_future(self._exchange_messages(job)), is_current)
        finally:
            self._lock.release()

    async def _wait_for_reply(self, call: "asyncio.Future[object]", is_current: Callable[[], bool]) -> object:
        elapsed = 0.0
        while elapsed < self._timeout:
            interval = min(_STALE_JOB_GRACE_SECONDS, self._timeout - elapsed)
            if (await asyncio.wait([call], timeout=interval))[0]:
                return call.result()
            elapsed += interval
            if not is_current():
                break
        call.cancel()
        await self.stop_process()
        return (
            WorkerLostError(f"rsfront timed out on this file after {self._timeout:g} s")
            if is_current()
            else StaleJobError()
        )

    async def _exchange_messages(self, job: bytes) -> object:
        try:
            process = await self._ensure_process()
            assert process.stdin and process.stdout
            process.stdin.write(job)
            await process.stdin.drain()
            header = await process.stdout.readexactly(HEADER.size)
            return pickle.loads(await process.stdout.readexactly(*HEADER.unpack(header)))
        except (OSError, asyncio.IncompleteReadError):
            await self.stop_process()
            return WorkerLostError("rsfront's worker process died while it read this file")

    async def _ensure_process(self) -> Process:
        if self._process is None or self._process.returncode is not None:
            command = build_command(self._role)
            self._process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
            assert self._process.stdin
            self._process.stdin.write(encode_message((serve_jobs, self._role)))
        return self._process

    async def stop_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
