"""A short run of tools/random_programs. The reference is clang if it is on the PATH or in CLANG."""

import subprocess
import sys
from pathlib import Path

from rsfront.backends.cpu.target import get_host_target

ROOT = Path(__file__).parents[2]


def count_agreeing_programs(seeds, *builds):
    command = [sys.executable, "-m", "tools.random_programs", seeds, "--shrink", "5", "--builds", *builds]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=500)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.count(": agree")


def test_cpu_builds_agree():
    other_builds = ["sse4/5", "avx2/3" if get_host_target().has_masks else "as-avx512/3"]
    assert (
        count_agreeing_programs(
            "0:60", "cpu", "scalar", "specialized/6", *other_builds * get_host_target().has_feature("avx2")
        )
        == 60
    )


def test_cuda_build_agrees(cuda):
    assert count_agreeing_programs("60:80", "cuda") >= 15
