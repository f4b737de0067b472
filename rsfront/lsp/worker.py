"""A worker process that runs the server's jobs one at a time, and isolates it from failures in libclang.

A job is a tuple of a module-level function and its arguments. The reply is its result, or a RequestError.
"""

# The server imports this module to name `serve_jobs`, and must not load libclang.
__lazy_modules__ = ["rsfront.frontend.preflight"]

import gc
import os
import queue
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from rsfront.errors import DeviceError, SettingsError
from rsfront.frontend.preflight import complexity_estimate, isolated_parse_worker
from rsfront.language import limits
from rsfront.lsp.snapshot import RequestError
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.support.worker_protocol import write_message


def _queue_jobs(requests: Iterator[Any], jobs: queue.SimpleQueue[Any]) -> None:
    try:
        for job in requests:
            jobs.put(job)
    except Exception:
        traceback.print_exc()
    os._exit(0)  # the server closed the pipe, so exit even if a job hangs


def _run_job(function: Callable[..., object], *arguments: object) -> object:
    try:
        with allow_deep_recursion():
            return function(*arguments)
    except RequestError as request_error:
        return request_error
    except (SettingsError, DeviceError, OSError) as error:
        return RequestError(str(error))
    except Exception as error:
        traceback.print_exc()
        return RequestError(f"internal error in rsfront: {type(error).__name__}: {error}")


def serve_jobs(requests: Iterator[Any], replies: BinaryIO, role: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if role in ("check", "help"):
        # The server replaces this process if it fails. An isolated parse would double each edit's latency.
        complexity_estimate.is_supervised_worker.set(True)
        isolated_parse_worker.limit_memory(2 * limits.MAX_PARSE_BYTES)
    elif role == "slow" and hasattr(os, "nice"):
        os.nice(10)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_queue_jobs, args=(requests, jobs), daemon=True).start()
    # A job builds trees that live until it ends, so collecting during one would only slow it.
    gc.set_threshold(500_000)
    while True:
        write_message(replies, _run_job(*jobs.get()))
        gc.collect()
