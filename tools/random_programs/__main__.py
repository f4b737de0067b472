"""python -m tools.random_programs 0:1000 --builds cpu scalar avx2/4"""

import argparse
import faulthandler
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tools.random_programs.builds import BUILDS
from tools.random_programs.compare import DifferentialTester
from tools.random_programs.programs import generate_program

_MAX_FAILURES = 5  # further failures are probably duplicates


def _parse_seeds(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def _parse_build(text: str) -> tuple[str, int]:
    name, _, period = text.partition("/")
    if name not in BUILDS:
        raise argparse.ArgumentTypeError(f"build {name!r} is not one of {', '.join(BUILDS)}")
    return name, int(period or 1)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.random_programs", description=sys.modules[__package__].__doc__
    )
    parser.add_argument("seeds", type=_parse_seeds, help="one seed, or FIRST:END")
    parser.add_argument(
        "--builds",
        nargs="+",
        type=_parse_build,
        default=[("cpu", 1), ("scalar", 1)],
        help=f"any of {', '.join(BUILDS)}; avx2/4 runs every fourth program",
    )
    parser.add_argument(
        "--clang", default=shutil.which(os.environ.get("CLANG", "clang")), help="default: $CLANG, or clang"
    )
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="time limit per failure")
    parser.add_argument("--show", action="store_true", help="print the programs, and run nothing")
    arguments = parser.parse_args()
    if arguments.show:
        print(*(generate_program(seed).render_source() for seed in arguments.seeds), sep="\n")
        return 0

    faulthandler.enable()
    counts, failure_count = Counter[str](), 0
    with tempfile.TemporaryDirectory() as directory:
        os.environ["RSFRONT_CACHE_DIR"] = directory
        tester = DifferentialTester(arguments.clang, Path(directory))
        for seed in arguments.seeds:
            program = generate_program(seed)
            builds = [name for name, period in arguments.builds if seed % period == 0]
            if program.style == "invokable" and "cuda" in builds:  # it would run on the host
                builds.remove("cuda")
            if not builds:
                continue
            print(seed, *builds, end=": ", flush=True)  # identifies the seed if the process crashes
            failure = tester.find_failure(program, builds)
            counts.update(builds)
            print(f"{failure.build} {failure.kind}" if failure else "agree", flush=True)
            if failure:
                failure_count += 1
                program, failure = tester.shrink_program(program, failure, arguments.shrink)
                print(
                    failure.detail,
                    f"// bounds: {'clamp' if program.clamps else 'check'}",
                    program.render_source(),
                    sep="\n",
                )
            if failure_count == _MAX_FAILURES:
                break
    summary = ", ".join(f"{count} on {name}" for name, count in counts.items())
    print(
        f"{failure_count} failed of {summary}, against {'clang' if arguments.clang else 'the scalar build'}"
    )
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
