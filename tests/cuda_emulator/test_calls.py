"""Driver calls that rsfront itself does not make, through PyCUDA and cuda.bindings."""

import numpy as np
import pytest
from cuda_emulator.harness import require_emulator, run_in_subprocess

from rsfront.backends.cuda.nvrtc import compile_cuda

SOURCE = """extern "C" __global__ void __launch_bounds__(256) twice(int *p) {
    __shared__ int s[100];
    s[threadIdx.x] = p[threadIdx.x];
    __syncthreads();
    p[threadIdx.x] += s[threadIdx.x];
}"""


@pytest.fixture
def driver(cuda):
    import pycuda.driver

    context = pycuda.driver.Device(0).retain_primary_context()
    context.push()
    yield pycuda.driver
    context.pop()


def test_streams_events_and_pinned_memory(cuda, driver):
    from cuda.bindings import driver as api

    twice = driver.module_from_buffer(compile_cuda(SOURCE, cuda.arch).cubin).get_function("twice")
    first, second, start, end = driver.Stream(), driver.Stream(), driver.Event(), driver.Event()
    pinned = driver.pagelocked_empty(100, np.int32)
    pinned[:] = range(100)
    # Not PyCUDA's register_host_memory, which uses an object that NumPy has freed, and crashes.
    registered = np.zeros(100, np.int32)
    assert api.cuMemHostRegister(registered.ctypes.data, 400, 0) == (0,)
    memory = driver.mem_alloc(400)
    start.record(first)
    driver.memcpy_htod_async(memory, pinned, first)
    twice(memory, block=(100, 1, 1), stream=first)
    second.wait_for_event(end.record(first))
    driver.memcpy_dtoh_async(registered, memory, second)
    second.synchronize()
    assert api.cuMemHostUnregister(registered.ctypes.data) == (0,)
    assert registered.tolist() == list(range(0, 200, 2))
    assert end.query()
    assert end.time_since(start) > 0


def test_two_dimensional_copies_and_fills(driver):
    memory, pitch = driver.mem_alloc_pitch(40, 6, 4)
    driver.memset_d32(memory, 7, pitch * 6 // 4)
    driver.memset_d2d32(int(memory) + pitch + 8, pitch, 9, 3, 2)
    actual, expected = np.zeros((5, 9), np.int32), np.full((6, 10), 7)
    expected[1:3, 2:5] = 9
    copy = driver.Memcpy2D()
    copy.set_src_device(memory)
    copy.set_dst_host(actual)
    copy.src_pitch, copy.src_x_in_bytes, copy.src_y = pitch, 4, 1
    copy.dst_pitch, copy.width_in_bytes, copy.height = 36, 36, 5
    copy(aligned=True)
    np.testing.assert_array_equal(actual, expected[1:, 1:])


def test_attributes_and_occupancy(cuda, driver):
    from cuda.bindings import driver as api

    compiled = compile_cuda(SOURCE, cuda.arch)
    twice = driver.module_from_buffer(compiled.cubin).get_function("twice")
    assert twice.num_regs == compiled.resources["twice"].registers
    assert (twice.shared_size_bytes, twice.max_threads_per_block) == (400, 256)

    _, module = api.cuModuleLoadData(compiled.cubin)
    _, function = api.cuModuleGetFunction(module, b"twice")
    threads = driver.Device(0).get_attribute(driver.device_attribute.MAX_THREADS_PER_MULTIPROCESSOR)
    assert api.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 256, 0) == (0, threads // 256)
    assert api.cuModuleUnload(module) == (0,)


def test_pointer_attributes(driver):
    from cuda.bindings import driver as api

    memory, attributes = driver.mem_alloc(1000), api.CUpointer_attribute
    inside = int(memory) + 10
    assert api.cuPointerGetAttribute(attributes.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, inside) == (0, 0)
    assert api.cuPointerGetAttribute(attributes.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside) == (0, 2)
    status, _ = api.cuPointerGetAttribute(
        attributes.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, np.zeros(1).ctypes.data
    )
    assert status == api.CUresult.CUDA_ERROR_INVALID_VALUE


def test_devices_have_their_own_memory_and_faults(cuda):
    require_emulator(cuda)
    code = f"""
        first, second = open_gpu(0), open_gpu(1)
        memory = first.allocate_memory(400)
        kernel = load_cuda_source(second, {SOURCE!r}).get_function("twice")
        kernel.launch((1,), (1,), struct.pack("Q", memory.address))
        first.synchronize()
        try:
            second.synchronize()
        except DeviceError as error:
            print(error)
    """
    assert "GPU 1 failed" in run_in_subprocess(code, CUDA_EMULATOR_DEVICES="2").stdout
