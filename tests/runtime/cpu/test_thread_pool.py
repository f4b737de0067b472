"""The thread pool with more threads than cores, so that they finish in any order and steal tiles."""

import os
import subprocess
import sys

import pytest

SCRIPT = """#pragma version(1)
int table[4];
int RS_KERNEL bump(int in) { return in + 1 + table[in < 0 ? 9 : 0]; }
"""
PROGRAM = """
import numpy as np, pytest, rsfront
script, rng = rsfront.load("pool.rs", "cpu"), np.random.default_rng(0)
for size in (70_000, 300_000, 3_000_001):
    values = np.zeros(size, np.int32)
    for _ in range(100):
        script.bump(values, out=values)
    assert (values == 100).all()
    for _ in range(20):
        indices = rng.integers(0, size, 4)
        values[:] = 0
        values[indices] = -1
        with pytest.raises(rsfront.KernelError) as caught:
            script.bump(values)
        assert caught.value.cell == (indices.min(), 0, 0)
"""


@pytest.mark.parametrize("thread_count", [2, 7])
def test_each_work_item_runs_once_and_first_fault_is_reported(thread_count, tmp_path):
    (tmp_path / "pool.rs").write_text(SCRIPT)
    environment = os.environ | {"RSFRONT_NUM_THREADS": str(thread_count)}
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, check=True)
