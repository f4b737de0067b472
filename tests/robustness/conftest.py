import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def start_python(tmp_path):
    """Start Python code in `tmp_path`. The process's `read_output()` asserts success and returns stdout."""
    processes = []

    def start_process(code, **environment):
        process = subprocess.Popen(
            [sys.executable, "-c", "import numpy as np, os, sys, rsfront\n" + textwrap.dedent(code)],
            cwd=tmp_path,
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

        def read_output():
            output, stderr = process.communicate(timeout=400)
            assert (process.returncode, stderr) == (0, "")
            return output.strip()

        process.read_output = read_output
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()
