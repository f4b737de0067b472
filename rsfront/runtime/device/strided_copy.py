"""Copies between two strided layouts of an array, with a kernel on the GPU."""

__lazy_modules__ = ["rsfront.backends.cuda.nvrtc"]

import functools
import math
import struct

from rsfront.backends.cuda.nvrtc import compile_cuda
from rsfront.runtime.device.driver import CudaFunction, Gpu
from rsfront.runtime.device.import_array import DeviceArray

_BLOCK_SIZE = 256
_MAX_AXES = 65  # NumPy's limit, plus one for the copy units within an element
_SOURCE = f"""
struct Copy {{ char *to; const char *from; long long count, unit, axes, sizes[{_MAX_AXES}][3]; }};

extern "C" __global__ void copy(const __grid_constant__ Copy p) {{
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < p.count; i += gridDim.x * blockDim.x) {{
    char *to = p.to;
    const char *from = p.from;
    for (long long axis = p.axes, rest = i; axis--; rest /= p.sizes[axis][0]) {{
      to += rest % p.sizes[axis][0] * p.sizes[axis][1];
      from += rest % p.sizes[axis][0] * p.sizes[axis][2];
    }}
    if (p.unit == 4) *(int *)to = *(const int *)from;
    else *to = *from;
  }}
}}
"""


@functools.cache
def _load_copy_kernel(gpu: Gpu) -> CudaFunction:
    return gpu.load_module(compile_cuda(_SOURCE, gpu.arch).cubin).get_function("copy")


def copy_elements(destination: DeviceArray, source: DeviceArray) -> None:
    """Both arrays must have the same GPU, shape and dtype."""
    if not destination.size:
        return
    unit_bytes = (
        1
        if math.gcd(
            destination.itemsize, destination.address, source.address, *destination.strides, *source.strides
        )
        % 4
        else 4
    )
    axes = [
        *zip(destination.shape, destination.strides, source.strides),
        (destination.itemsize // unit_bytes, unit_bytes, unit_bytes),
    ]
    unit_count = destination.nbytes // unit_bytes
    words = [
        destination.address,
        source.address,
        unit_count,
        unit_bytes,
        len(axes),
        *(word for axis in axes for word in axis),
    ]
    parameters = struct.pack(f"<{len(words)}q", *words).ljust(8 * (5 + 3 * _MAX_AXES), b"\0")
    _load_copy_kernel(destination.gpu).launch(
        (min(-(-unit_count // _BLOCK_SIZE), 1 << 16),), (_BLOCK_SIZE,), parameters
    )
