"""Launch `kernels.cu` directly through the CUDA driver, with no peer library."""

import functools

import numpy as np

from benchmarks.gpu.peers import SOURCE
from rsfront.backends.cuda.nvrtc import compile_cuda
from rsfront.runtime.device.driver import DeviceMemory, open_gpu


@functools.cache
def _load_module():
    return open_gpu().load_module(compile_cuda(SOURCE, open_gpu().arch).cubin)


def upload_array(array):
    memory = open_gpu().allocate_memory(array.nbytes)
    memory.gpu.copy_to_device(memory.address, array)
    return memory


def download_array(memory, template):
    memory.gpu.copy_to_host(array := np.empty_like(template), memory.address)
    return array


def bind_arguments(launch, arguments):
    """Every kernel has its arrays first, so its parameters need no padding."""
    values = [
        np.uint64(argument.address) if isinstance(argument, DeviceMemory) else argument
        for argument in arguments
    ]
    kernel, parameters = (
        _load_module().get_function(launch.name),
        b"".join(argument.tobytes() for argument in values),
    )
    return lambda keep_alive=arguments: kernel.launch(launch.grid, launch.block, parameters)


def prepare_call(launch):
    def zero_output(out):
        out.gpu.fill_memory(out.address, 0, out.size)

    return launch.prepare_call(
        upload_array, functools.partial(bind_arguments, launch), zero_output, download_array
    )
