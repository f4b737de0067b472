"""A process that times one system. Its interpreter may be of another version than the parent's.

Requests and replies are pickled over its standard input and output.
"""

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import time

import numpy as np

from benchmarks import cases
from benchmarks.timing import measure_best_time, warm_up


def measure_case(system, name, relaxed):
    """Return (result, seconds), or None if `system` is not installed or lacks the case."""
    data = cases.create_data(cases.CASES[name])
    if system == "rsfront":
        calls = cases.prepare_call(name, data, relaxed)
    else:
        try:
            peer = importlib.import_module(f"benchmarks.peers.with_{system}")
        except ImportError:
            return None
        if not (hasattr(peer, name) and getattr(peer, "is_installed", lambda: True)()):
            return None
        calls = getattr(peer, name)(data, relaxed)
    outcomes = []
    for call in calls if isinstance(calls, list) else [calls]:
        warm_up(call)
        returned = call()
        outcomes.append((np.array(getattr(data, "out", returned)), measure_best_time(call)))
    time.sleep(0.02)  # for its threads to stop spinning
    return min(outcomes, key=lambda outcome: outcome[1])


@contextlib.contextmanager
def start_worker(system, python):
    """Yields a function of (name, relaxed) that runs `measure_case` under the interpreter `python`."""
    with subprocess.Popen(
        [python, "-m", __name__, system],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=cases.BENCHMARK_DIRECTORY.parent,
        env=os.environ | {"ENABLE_TAICHI_HEADER_PRINT": "False"},
    ) as process:

        def request_measurement(name, relaxed):
            pickle.dump((name, relaxed), process.stdin)
            process.stdin.flush()
            if not process.stdout.peek():
                raise SystemExit(f"{name}: the worker for {system} exited with status {process.wait()}")
            return pickle.load(process.stdout)

        yield request_measurement


def serve_requests(system):
    # What a library prints must not be mixed into the replies.
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        while sys.stdin.buffer.peek():
            pickle.dump(measure_case(system, *pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


if __name__ == "__main__":
    serve_requests(sys.argv[1])
