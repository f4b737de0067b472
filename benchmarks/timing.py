"""Timing, hardware description and Markdown table output for the benchmarks."""

import os
import platform
import re
import time
from pathlib import Path


def measure_best_time(call, seconds=0.4, batch_size=1):
    """Return the best seconds per call, over at least five batches of `batch_size` calls."""
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch_size):
            call()
        times.append((time.perf_counter() - start) / batch_size)
    return min(times)


def warm_up(call, seconds=0.5):
    """Run `call` for long enough to trigger specialization, and once more to compile it."""
    call()
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        call()
    call()


def describe_hardware():
    from rsfront.backends.cpu.target import select_target  # deferred: the peer environment has no llvmlite

    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.processor()
    return f"{name} ({select_target().cpu}), {os.cpu_count()} cores, {32 * select_target().width}-bit vectors"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*titles):
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))
