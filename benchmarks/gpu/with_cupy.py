"""CuPy: `kernels.cu` as raw kernels, with fast maths when precision is relaxed."""

import functools

import cupy
import numpy as np

from benchmarks.gpu.peers import SOURCE


def is_usable():
    return cupy.cuda.is_available()


@functools.cache
def _load_module(relaxed):
    return cupy.RawModule(code=SOURCE, options=("-std=c++17", *["--use_fast_math"] * relaxed))


def prepare_call(launch, relaxed):
    kernel = _load_module(relaxed).get_function(launch.name)
    return launch.prepare_call(
        cupy.asarray,
        lambda arguments: functools.partial(kernel, launch.grid, launch.block, tuple(arguments)),
        lambda out: out.fill(0),
        lambda out, _: out.get(),
    )


def prepare_tiny_launch():
    kernel = cupy.ElementwiseKernel("float32 v", "float32 out", "out = v > 0 ? v : 0.01f * v", "leaky")
    values, out = cupy.ones(64, np.float32), cupy.ones(64, np.float32)
    return lambda: kernel(values, out)
