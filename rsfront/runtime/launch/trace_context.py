"""The per-thread trace that records script operations while `rsfront.fuse` traces a function."""

import threading
from typing import Any


class _TraceContext(threading.local):
    """Not a ContextVar, which a thread or task started by the traced function could inherit."""

    trace: Any = None  # a `fusion.trace.Trace`, which the runtime cannot import

    def get_trace(self) -> Any:
        return self.trace


trace_context = _TraceContext()
# Non-empty while any thread is tracing. If it is empty, a cached launch skips the thread-local lookup.
active_traces: list[None] = []
