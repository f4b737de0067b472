"""A short run of the mutation fuzzer, tools/mutate.py."""

import re
import subprocess
import sys
from pathlib import Path


def test_every_mutant_compiles_or_produces_a_diagnostic(tmp_path):
    tool = Path(__file__).parents[2] / "tools/mutate.py"
    command = [sys.executable, tool, "--seed", "1", "--cases", "150", "--keep", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    counts = {name: int(count) for count, name in re.findall(r"(?m)^ +(\d+)  (.*)$", process.stdout)}
    assert sum(counts.values()) == 150
    assert min(counts["compiled"], counts["rejected by check"]) >= 15
