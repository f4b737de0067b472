"""Time kernels at 1080p in rsfront and its peers, after checking that their results agree.

Each system runs in its own process, which isolates their LLVM libraries and thread pools.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from statistics import geometric_mean

from benchmarks import cases
from benchmarks.timing import describe_hardware, print_heading, print_row
from benchmarks.worker import start_worker

PEERS = {"numba": "Numba", "taichi": "Taichi", "pocl": "PoCL", "halide": "Halide"}
PER_ELEMENT = ("numba", "taichi", "pocl")
# `make bench` creates this environment, for the peers in peers/requirements.txt.
PEER_PYTHON = cases.BENCHMARK_DIRECTORY.parent / "build/peer-venv/bin/python"


def get_interpreter(system):
    return PEER_PYTHON if system in ("halide", "taichi") and PEER_PYTHON.exists() else sys.executable


def run_suite(names, peers, relaxed):
    with contextlib.ExitStack() as stack:
        workers = {
            system: stack.enter_context(start_worker(system, get_interpreter(system)))
            for system in ("rsfront", *peers)
        }
        return compare_systems(names, workers, peers, relaxed)


def compare_systems(names, workers, peers, relaxed):
    print_heading(
        f"{'Relaxed' if relaxed else 'Full'} precision, ms",
        "rsfront",
        *map(PEERS.get, peers),
        "vs best of three",
        "vs Halide",
    )
    table = {}
    for name in names:
        outcomes = {system: measure(name, relaxed) for system, measure in workers.items()}
        for system, outcome in outcomes.items():
            if outcome and not cases.is_matching(name, outcomes["rsfront"][0], outcome[0]):
                raise SystemExit(f"{name}: the result of {system} differs from that of rsfront")
        table[name] = times = {system: outcome[1] for system, outcome in outcomes.items() if outcome}
        columns = [f"{times[system] * 1e3:.2f}" if system in times else "-" for system in workers]
        print_row(
            name,
            *columns,
            *(
                f"{speedup:.1f}x" if (speedup := compute_speedup(times, group)) else "-"
                for group in (PER_ELEMENT, ["halide"])
            ),
        )
    return table


def compute_speedup(times, peers):
    return min((times[peer] / times["rsfront"] for peer in peers if peer in times), default=None)


def print_summary(tables):
    print_heading("Against", "Kernels", "Geometric mean", "Lowest")
    comparisons = [
        ("Numba, the samples", ["numba"], cases.SAMPLES),
        ("the best of Numba, Taichi and PoCL", PER_ELEMENT, cases.CASES),
        ("Halide", ["halide"], cases.CASES),
    ]
    for title, peers, names in comparisons:
        speedups = [
            (compute_speedup(table[name], peers), name)
            for table in tables.values()
            for name in names
            if name in table
        ]
        if speedups := [(speedup, name) for speedup, name in speedups if speedup]:
            lowest, name = min(speedups)
            print_row(
                title,
                len(speedups),
                f"{geometric_mean(speedup for speedup, _ in speedups):.2f}x",
                f"{lowest:.2f}x ({name})",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL", help="kernels to run (default: all)")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--precision", nargs="+", choices=["full", "relaxed"], default=["full", "relaxed"])
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the times as JSON")
    args = parser.parse_args()
    print(describe_hardware())
    tables = {
        mode: run_suite(args.names or cases.CASES, args.peers, mode == "relaxed") for mode in args.precision
    }
    print_summary(tables)
    if args.save:
        args.save.write_text(json.dumps(tables))


if __name__ == "__main__":
    main()
