"""Host CPU time of a checked `.cu` kernel launch, against PyCUDA's unchecked `f(...)`.

    python benchmarks/cu_launch.py

Both launch the same cubin with one thread, so the driver's cost is equal. PyCUDA's context, scalars and
arrays are created in advance. Exits with status 1 if the checked launch on Allocations is slower.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pycuda.driver as cuda

import rsfront
from rsfront.driver.cu.check import check_cu_file
from rsfront.language.options import Options
from rsfront.runtime.device import driver

SAMPLE = Path(__file__).parents[1] / "samples" / "saxpy.cu"
BATCH_COUNT, BATCH_SIZE = 60, 300


class ExternalArray:
    """A minimal implementation of the CUDA array interface."""

    def __init__(self, memory, host):
        self.memory = memory
        interface = {
            "shape": host.shape,
            "typestr": host.dtype.str,
            "data": (int(memory), False),
            "version": 3,
        }
        self.__cuda_array_interface__ = interface


def time_calls_us(calls):
    """Return each call's best time. The calls are interleaved to spread background load evenly."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(BATCH_COUNT):
        for name, call in calls.items():
            start = time.thread_time()
            for _ in range(BATCH_SIZE):
                call()
            best[name] = min(best[name], (time.thread_time() - start) / BATCH_SIZE * 1e6)
            cuda.Context.synchronize()
    return best


def measure_launches(gpu):
    script, binary = rsfront.load(SAMPLE, "cuda"), check_cu_file(SAMPLE, Options(), arch=gpu.arch).binary
    (entry,) = binary.entries.values()
    function = cuda.module_from_buffer(binary.cubin).get_function(entry.symbol)
    x, y = np.ones((2, 256), np.float32)
    n, a, allocation_x, allocation_y = (
        np.int32(1),
        np.float32(2),
        rsfront.Allocation(x),
        rsfront.Allocation(y),
    )
    raw_x, raw_y = cuda.to_device(x), cuda.to_device(y)
    external_x, external_y = ExternalArray(raw_x, x), ExternalArray(raw_y, y)
    one = (1, 1, 1)
    return time_calls_us(
        {
            ("device memory", "rsfront"): lambda: script.saxpy(
                1, 2.0, allocation_x, allocation_y, grid=one, block=one
            ),
            ("device memory", "PyCUDA"): lambda: function(n, a, raw_x, raw_y, grid=one, block=one),
            ("foreign arrays", "rsfront"): lambda: script.saxpy(
                1, 2.0, external_x, external_y, grid=one, block=one
            ),
            ("foreign arrays", "PyCUDA"): lambda: function(n, a, external_x, external_y, grid=one, block=one),
            ("NumPy arrays", "rsfront"): lambda: script.saxpy(1, 2.0, x, y, grid=one, block=one),
            ("NumPy arrays", "PyCUDA"): lambda: function(
                n, a, cuda.In(x), cuda.InOut(y), grid=one, block=one
            ),
        }
    )


def main():
    gpu = driver.open_gpu()
    context = cuda.Device(gpu.index).retain_primary_context()
    context.push()
    try:
        times = measure_launches(gpu)
    finally:
        context.pop()
    print(f"{gpu.name}, microseconds per launch\n")
    print("| Arguments | rsfront, checked | PyCUDA, unchecked |\n|---|---|---|")
    for kind in dict.fromkeys(kind for kind, _ in times):
        print(f"| {kind} | {times[kind, 'rsfront']:.1f} | {times[kind, 'PyCUDA']:.1f} |")
    return int(times["device memory", "rsfront"] > times["device memory", "PyCUDA"])


if __name__ == "__main__":
    sys.exit(main())
