"""Measure Ctrl-C latency in an infinite loop, and the overhead of interrupt polling, on one CPU thread."""

import argparse
import os
import signal
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import rsfront
from benchmarks import cases
from benchmarks.timing import describe_hardware, print_heading, print_row
from rsfront.backends.cpu.codegen.interrupt_polling import InterruptPoller
from rsfront.runtime.script import specialization_policy
from rsfront.runtime.script.source import execute_module

INFINITE_LOOP_SOURCE = """#pragma version(1)
int endless;
uint RS_KERNEL kernel(uint in) { while (endless) in = in * 5 + 1; return in; }
void invokable() { while (endless) {} }
"""


def measure_max_latency(script, call):
    script.endless = 0
    call()
    script.endless, latencies = 1, []
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in np.linspace(0.02, 0.12, 10):
        try:
            signal_time = time.perf_counter() + delay
            signal.setitimer(signal.ITIMER_REAL, delay)
            call()
        except KeyboardInterrupt:
            latencies.append(time.perf_counter() - signal_time)
    return max(latencies)


def compile_case(name, data):
    """Compile the case with an empty cache, and return a function that runs it."""
    with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, RSFRONT_CACHE_DIR=directory):
        execute_module.cache_clear()
        call = cases.prepare_call(name, data, relaxed=True)
        call()
    return call


def time_polling(name):
    """Return the best thread CPU times without and with polling, from interleaved runs."""
    data = cases.create_data(cases.CASES[name])
    with mock.patch.object(InterruptPoller, "_charge_budget", lambda *_: None):
        calls = [compile_case(name, data)]
    calls.append(compile_case(name, data))
    best, deadline = [np.inf, np.inf], time.thread_time() + 0.6
    while time.thread_time() < deadline:
        for index, call in enumerate(calls):
            start = time.thread_time()
            call()
            best[index] = min(best[index], time.thread_time() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL", help="kernels to run (default: all)")
    names = parser.parse_args().names or cases.CASES
    os.environ["RSFRONT_NUM_THREADS"] = "1"
    # A specialized variant would be compiled after the patch is removed, so both sides would poll.
    specialization_policy.THRESHOLD_SECONDS = np.inf
    print(describe_hardware())
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "endless.rs")).write_text(INFINITE_LOOP_SOURCE)
        script = rsfront.load(path, "cpu")
    print_heading("Endless", "Longest of 10 waits, ms")
    print_row(
        "kernel", f"{measure_max_latency(script, lambda: script.kernel(np.zeros(999, np.uint32))) * 1e3:.0f}"
    )
    print_row("invokable", f"{measure_max_latency(script, script.invokable) * 1e3:.0f}")
    print_heading("Kernel", "Without polling, ms", "With", "Change")
    for name in names:
        baseline, polled = time_polling(name)
        print_row(name, f"{baseline * 1e3:.2f}", f"{polled * 1e3:.2f}", f"{polled / baseline - 1:+.1%}")


if __name__ == "__main__":
    main()
