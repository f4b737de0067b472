"""The GPU benchmark's hand-written kernels and rsfront's output check each other."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def benchmark_module(cuda, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return runpy.run_module("benchmarks.gpu.__main__")


def test_gpu_benchmark_runs_and_results_agree(benchmark_module, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gpu", "--tiny", "sharpen", "from_yuv", "median", "histogram"])
    benchmark_module["main"]()
    output = capsys.readouterr().out
    assert "| median | relaxed |" in output
    assert "| Fused chain, against separate kernels | at least 2 | not measured |" in output
