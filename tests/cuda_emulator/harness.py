"""Helpers for tests that run hand-written CUDA, on a GPU or on the emulator."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from rsfront.backends.cuda.nvrtc import compile_cuda

PRELUDE = """\
import struct
import numpy as np
from rsfront.errors import DeviceError
from rsfront.runtime.device.driver import open_gpu, get_unavailable_reason
from cuda_emulator.harness import load_cuda_source, run_kernel
"""


def is_emulated(gpu):
    return gpu.name.startswith("CUDA emulator")


def require_emulator(gpu):
    if not is_emulated(gpu):
        pytest.skip("this test needs the CUDA emulator")


def load_cuda_source(gpu, source, *options):
    return gpu.load_module(compile_cuda(source, gpu.arch, options=options).cubin)


def run_kernel(kernel, *arguments, grid=(1,), block=(1,), shared=0):
    """Launch and wait. Arrays are copied to the device and back; other arguments are NumPy scalars."""
    gpu = kernel.module.gpu
    parameters, copies = b"", []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            memory = gpu.allocate_memory(argument.nbytes)
            gpu.copy_to_device(memory.address, argument)
            copies.append((argument, memory))
            argument = np.uint64(memory.address)
        parameters += bytes(-len(parameters) % argument.nbytes) + argument.tobytes()
    kernel.launch(grid, block, parameters, shared)
    gpu.synchronize()
    for array, memory in copies:
        gpu.copy_to_host(array, memory.address)


def run_in_subprocess(code, **environment):
    """Run Python code in a subprocess, assert that it exits cleanly, and return the CompletedProcess."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    process = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    assert "PyCUDA WARNING" not in process.stderr
    assert "Exception ignored" not in process.stderr
    return process
