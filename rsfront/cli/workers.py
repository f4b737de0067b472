"""Processes the scripts of one command in parallel, in forked worker processes."""

__lazy_modules__ = ["concurrent.futures", "multiprocessing"]

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

_MIN_SCRIPTS_PER_WORKER = 4  # with fewer, starting a worker costs more than it saves


def map_scripts[T](job: Callable[[str], T], scripts: Sequence[str]) -> list[T]:
    """Return the result of `job` for each script, in order. `job` and its results must be picklable."""
    # Only a forked worker starts quickly enough, and forking is safe only on Linux with a single thread.
    if sys.platform == "linux" and threading.active_count() == 1:
        worker_count = min(len(os.sched_getaffinity(0)), len(scripts) // _MIN_SCRIPTS_PER_WORKER)
        if worker_count > 1:
            return _map_in_parallel(job, scripts, worker_count)
    return [job(script) for script in scripts]


def _map_in_parallel[T](job: Callable[[str], T], scripts: Sequence[str], worker_count: int) -> list[T]:
    # The first script fills the caches that the workers inherit. Only this process handles SIGINT.
    first = job(scripts[0])
    pool = ProcessPoolExecutor(
        worker_count, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        return [first, *pool.map(job, scripts[1:])]
    finally:
        pool.shutdown(cancel_futures=True)
