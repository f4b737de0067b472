"""Tracks the open documents, and checks each again when its text or one of its includes changes."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

from pygls.uris import to_fs_path

from rsfront.language import api_levels
from rsfront.language.file_names import is_cu
from rsfront.lsp import checks, requests
from rsfront.lsp.diagnostic_report import DiagnosticReport
from rsfront.lsp.snapshot import (
    ClientInfo,
    Json,
    OpenDocument,
    RequestError,
    WorkspaceSnapshot,
    canonicalize_path,
)
from rsfront.lsp.worker_client import StaleJobError, WorkerClient, WorkerLostError
from rsfront.validate.language_detection import is_script

_DEBOUNCE_SECONDS = 0.3  # time without an edit before the slow checks start


@dataclass(eq=False)
class DocumentState:
    """An open document and the state of its diagnostics."""

    document: OpenDocument
    canonical_path: str
    language: str
    report: DiagnosticReport = field(default_factory=DiagnosticReport)  # the last that was published
    up_to_date: asyncio.Event = field(default_factory=asyncio.Event)  # set while `report` is up to date
    generation: int = 0  # incremented each time that a check is scheduled

    @property
    def is_script(self) -> bool:
        """Rust and GLSL also use `.rs` and `.fs`, so those files are classified by content."""
        suffix = os.path.splitext(self.document.path)[1].lower()
        if suffix in (".rs", ".fs") and self.language != "renderscript":
            return is_script(self.document.data)
        return suffix in (".rscript", ".rsh") or (self.language == "renderscript" and not self.is_cuda)

    @property
    def is_cuda(self) -> bool:
        return is_cu(self.document.path)


def convert_uri_to_path(uri: str) -> str:
    """Convert `uri` to an absolute path. A document that has no file gets a synthetic path."""
    scheme, host, path, *_ = urlsplit(uri)
    name = unquote_to_bytes(path)
    if os.name == "posix" and scheme == "file" and host in ("", "localhost") and name[2:3] != b":":
        # pygls would lose the bytes of a name that is not UTF-8, and treat `localhost` as a network share.
        # It still handles drive letters, which have several spellings.
        return os.path.abspath(os.fsdecode(name))
    return os.path.abspath(to_fs_path(uri) or os.path.join("/rsfront-unsaved", quote(uri, safe="")))


def _encode_text(text: str) -> bytes:
    return text.encode("utf-8", "replace")  # half of a surrogate pair keeps its one UTF-16 unit


class Workspace:
    def __init__(self, publish: Callable[[Json], None], timeout: float) -> None:
        self.client = ClientInfo()
        # Separate processes, so that neither a request nor a slow analysis delays diagnostics.
        self.check_worker = WorkerClient("check", timeout)
        self.request_worker = WorkerClient("help", timeout)
        self.slow_worker = WorkerClient("slow", 6 * timeout)
        self.cuda_worker = WorkerClient("cuda", 6 * timeout)
        self._publish_diagnostics = publish
        self._documents: dict[str, DocumentState] = {}  # by URI
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.ensure_future(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def warm_up(self, has_language_features: bool) -> None:
        """Warm up the check worker, and then the other workers in the background."""
        with contextlib.suppress(RequestError):
            await self.check_worker.run_job(checks.warm_up)
        if has_language_features:
            self.spawn_task(self._warm_up_others())

    async def _warm_up_others(self) -> None:
        with contextlib.suppress(RequestError):
            await self.request_worker.run_job(requests.import_handlers)
            await self.request_worker.run_job(checks.warm_up)
            for level in range(api_levels.LATEST - 1, api_levels.FIRST - 1, -1):
                await self.slow_worker.run_job(checks.precompile_prelude, level)

    async def stop_workers(self) -> None:
        self._documents.clear()
        for task in self._tasks:
            task.cancel()
        for worker in (self.check_worker, self.request_worker, self.slow_worker, self.cuda_worker):
            await worker.stop_process()

    def get_document(self, uri: str) -> DocumentState | None:
        return self._documents.get(uri)

    def take_snapshot(self, state: DocumentState) -> WorkspaceSnapshot:
        documents = {other.canonical_path: other.document for other in (*self._documents.values(), state)}
        return WorkspaceSnapshot(
            state.document.path, documents, self.client, state.report.api_level, state.generation
        )

    def create_freshness_check(self, state: DocumentState) -> Callable[[], bool]:
        """Return a predicate that is true until the document or one of its includes changes."""
        generation = state.generation
        return lambda: state.generation == generation and self._documents.get(state.document.uri) is state

    def open_document(self, uri: str, language: str, version: int, text: str) -> None:
        path = convert_uri_to_path(uri)
        state = self._documents[uri] = DocumentState(
            OpenDocument(uri, path, version, _encode_text(text)), canonicalize_path(path), language
        )
        self._schedule_check(state)
        self._check_includers(state.canonical_path, may_be_new=True)

    def update_document(self, uri: str, version: int, text: str) -> None:
        if state := self._documents.get(uri):
            state.document = state.document._replace(version=version, data=_encode_text(text))
            self._schedule_check(state)
            self._check_includers(state.canonical_path)

    def close_document(self, uri: str) -> None:
        if state := self._documents.pop(uri, None):
            state.up_to_date.set()
            self._publish_diagnostics({"uri": uri, "diagnostics": []})
            self._check_includers(state.canonical_path)

    def handle_save(self, uri: str) -> None:
        """Read the settings and includes again, since some clients do not watch files."""
        if state := self._documents.get(uri):
            self._schedule_check(state)

    def handle_file_change(self, uri: str) -> None:
        path = convert_uri_to_path(uri)
        if os.path.basename(path) == "pyproject.toml":
            for state in self._documents.values():
                self._schedule_check(state)
        else:
            for name in {path, canonicalize_path(path)}:
                self._check_includers(name, may_be_new=True)

    def _check_includers(self, changed_path: str, *, may_be_new: bool = False) -> None:
        for state in self._documents.values():
            report = state.report
            if state.canonical_path != changed_path and (
                changed_path in report.dependencies or (may_be_new and report.has_unknown_dependencies)
            ):
                self._schedule_check(state)

    def _schedule_check(self, state: DocumentState) -> None:
        state.generation += 1
        state.up_to_date.clear()
        self.spawn_task(self._run_checks(state, self.create_freshness_check(state)))

    async def _run_checks(self, state: DocumentState, is_current: Callable[[], bool]) -> None:
        if not is_current():
            return
        if not (state.is_script or state.is_cuda):
            self._store_report(state, DiagnosticReport(), publish=bool(state.report.diagnostics))
            return
        with contextlib.suppress(StaleJobError):
            if state.is_cuda:  # NVRTC is too slow to run on every keystroke
                await asyncio.sleep(_DEBOUNCE_SECONDS)
                self._store_report(
                    state,
                    await self._request_report(self.cuda_worker, checks.check_fully, state, is_current),
                    publish=True,
                )
                return
            quick_report = await self._request_report(
                self.check_worker, checks.check_quickly, state, is_current
            )
            self._store_report(state, quick_report, publish=True)
            if quick_report.needs_ir_lints:
                await asyncio.sleep(_DEBOUNCE_SECONDS)
                full_report = await self._request_report(
                    self.slow_worker, checks.check_fully, state, is_current
                )
                self._store_report(
                    state, full_report, publish=full_report.diagnostics != quick_report.diagnostics
                )

    async def _request_report(
        self,
        worker: WorkerClient,
        job: Callable[[WorkspaceSnapshot], DiagnosticReport],
        state: DocumentState,
        is_current: Callable[[], bool],
    ) -> DiagnosticReport:
        snapshot = self.take_snapshot(state)
        try:
            report: DiagnosticReport = await worker.run_job(job, snapshot, is_current=is_current)
        except RequestError as error:
            if isinstance(error, WorkerLostError) and job is checks.check_quickly:
                return await self._request_report(worker, checks.check_in_isolation, state, is_current)
            report = DiagnosticReport.from_failure(
                str(error), state.report, is_current=state.up_to_date.is_set()
            )
        if not is_current():
            raise StaleJobError
        # An include that this check discovered may have been edited while the check ran.
        current_documents = self.take_snapshot(state).documents
        if any(current_documents.get(path) != snapshot.documents.get(path) for path in report.dependencies):
            self._schedule_check(state)
            raise StaleJobError
        return report

    def _store_report(self, state: DocumentState, report: DiagnosticReport, *, publish: bool) -> None:
        state.report = report
        state.up_to_date.set()
        if publish:
            uri, _, version, _ = state.document
            self._publish_diagnostics({"uri": uri, "version": version, "diagnostics": report.diagnostics})
