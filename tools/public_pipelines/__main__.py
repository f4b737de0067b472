"""python -m tools.public_pipelines DIRECTORY [NAME...]

DIRECTORY contains a checkout of each project that `--list` prints. Each case checks its own results, which
are then compared across devices.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import rsfront
from tools.public_pipelines import canny, fft, filters, hdr, raw, squeezenet
from tools.public_pipelines.case import COMMITS, Checkout, PipelineCase, assert_within, compute_max_difference

CASES = [*filters.CASES, hdr.CASE, fft.CASE, squeezenet.CASE, raw.CASE, canny.CASE]


def run_case(case: PipelineCase, directory: Path, devices: list[str]) -> str:
    root = directory / case.project.partition("/")[2]
    first, *others = (case.run(Checkout(root, device)) for device in devices)
    if not others:
        return "ran"
    max_difference = max(compute_max_difference(first, other) for other in others)
    assert_within("the devices' results", max_difference, case.tolerance)
    return f"devices differ by {max_difference:.2g}" if max_difference else "devices agree exactly"


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("names", nargs="*", help="the cases to run (default: all)")
    parser.add_argument("--devices", default="cpu,cuda", help="default: %(default)s")
    parser.add_argument("--list", action="store_true", help="list the cases, their projects and commits")
    args = parser.parse_args()
    if args.list:
        for case in CASES:
            print(f"{case.name:<14}https://github.com/{case.project} {COMMITS[case.project]}")
        return 0
    if args.directory is None:
        parser.error("DIRECTORY is required unless --list is passed")
    if unknown := set(args.names) - {case.name for case in CASES}:
        parser.error(f"unknown case {min(unknown)!r}; see --list")
    warnings.simplefilter("ignore", rsfront.ScriptWarning)
    selected = [case for case in CASES if case.name in args.names or not args.names]
    pass_count = 0
    for case in selected:
        start = time.perf_counter()
        try:
            outcome = f"ok: {run_case(case, args.directory, args.devices.split(','))}"
            pass_count += 1
        except (AssertionError, OSError, RuntimeError, rsfront.CompileError) as error:
            outcome = f"FAILED: {error}"
        print(f"{case.name:<14}{time.perf_counter() - start:6.1f} s  {outcome}", flush=True)
    print(f"{pass_count} of {len(selected)} passed on {args.devices}")
    return int(pass_count < len(selected))


if __name__ == "__main__":
    sys.exit(main())
