"""The PyCUDA wrapper. Tests that could abort, or corrupt a context, run in a subprocess."""

import copy
import gc
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_emulator.harness import load_cuda_source, require_emulator, run_in_subprocess, run_kernel

from rsfront.errors import DeviceError
from rsfront.runtime.device import driver

SOURCE = """__device__ int step = 1;
extern "C" __global__ void add(int *p) { p[threadIdx.x] += step; }"""


def test_open_gpu_returns_one_object_per_device(cuda):
    assert driver.open_gpu(0) is cuda
    assert cuda.index == 0
    assert cuda.arch.startswith("sm_")
    assert cuda.multiprocessor_count > 0
    for index in (-1, 99):
        with pytest.raises(DeviceError, match=f"there is no GPU {index}"):
            driver.open_gpu(index)


def test_copies_and_fills(cuda):
    first, second, actual = cuda.allocate_memory(10), cuda.allocate_memory(10), bytearray(10)
    cuda.copy_to_device(first.address, b"abcdefghij")
    cuda.fill_memory(second.address, ord("."), 10)
    cuda.copy_on_device(np.uint64(second.address + 2), first.address + 5, np.int64(3))
    cuda.copy_to_host(actual, second.address)
    assert actual == b"..fgh....."


def test_structured_and_empty_arrays(cuda):
    records = np.array([(1, 2.5), (3, 4.5)], np.dtype([("a", "u1"), ("b", "f8")], align=True))
    for array in (records, np.zeros((0, 3)), np.array(5, np.float16)):
        memory, actual = cuda.allocate_memory(array.nbytes), np.zeros_like(array)
        cuda.copy_to_device(memory.address, array)
        cuda.copy_to_host(actual, memory.address)
        np.testing.assert_array_equal(actual, array)


def test_noncontiguous_or_read_only_host_buffer_is_rejected(cuda):
    memory, array = cuda.allocate_memory(64), np.zeros((4, 4), np.int32)
    for view in (array.T, array[:, ::2]):
        with pytest.raises(ValueError, match="C-contiguous"):
            cuda.copy_to_device(memory.address, view)
    with pytest.raises(ValueError, match="read-only"):
        cuda.copy_to_host(bytes(64), memory.address)


def test_blocks_are_aligned_distinct_and_have_one_owner(cuda):
    blocks = [cuda.allocate_memory(size) for size in (0, 0, 1, 257, 1 << 20)]
    assert len({block.address for block in blocks}) == 5
    assert all(block.address and block.address % 256 == 0 for block in blocks)
    with pytest.raises(TypeError, match="one owner"):
        copy.copy(blocks[0])
    with pytest.raises(ValueError, match="-1 bytes"):
        cuda.allocate_memory(-1)
    with pytest.raises(MemoryError):
        cuda.allocate_memory(1 << 70)


def test_memory_released_on_another_thread_is_reused(cuda):
    blocks = [cuda.allocate_memory(12347)]
    address = blocks[0].address
    with ThreadPoolExecutor() as pool:
        pool.submit(blocks.clear).result()
    assert cuda.allocate_memory(12347).address == address


def test_out_of_memory_frees_pool_and_is_recoverable(cuda):
    require_emulator(cuda)
    code = """
        gpu, got = open_gpu(0), bytearray(4)
        kept = gpu.allocate_memory(4)
        gpu.copy_to_device(kept.address, b"kept")
        gpu.allocate_memory(200_000)
        large = gpu.allocate_memory(900_000)
        try:
            gpu.allocate_memory(200_000)
        except MemoryError as error:
            print(error)
        del large
        gpu.allocate_memory(200_000)
        gpu.copy_to_host(got, kept.address)
        assert got == b"kept"
    """
    assert (
        "allocating 200,000 bytes on GPU 0 failed"
        in run_in_subprocess(code, CUDA_EMULATOR_MEMORY="1000000").stdout
    )


def test_each_module_has_its_own_variables(cuda):
    first, second, values = (
        load_cuda_source(cuda, SOURCE),
        load_cuda_source(cuda, SOURCE),
        np.zeros(1, np.int32),
    )
    address, size = first.get_global("step")
    assert size == 4
    cuda.copy_to_device(address, struct.pack("i", 10))
    run_kernel(first.get_function("add"), values)
    run_kernel(second.get_function("add"), values)
    assert values[0] == 11


def test_module_without_kernels_loads(cuda):
    module, actual = load_cuda_source(cuda, "__device__ int step = 5;"), np.zeros(1, np.int32)
    cuda.copy_to_host(actual, module.get_global("step")[0])
    assert actual[0] == 5


def test_function_keeps_module_loaded(cuda):
    add, values = load_cuda_source(cuda, SOURCE).get_function("add"), np.zeros(1, np.int32)
    gc.collect()
    load_cuda_source(cuda, SOURCE)
    run_kernel(add, values)
    assert values[0] == 1


def test_driver_errors_name_failed_operation(cuda):
    module = load_cuda_source(cuda, SOURCE)
    with pytest.raises(DeviceError, match=r"finding the kernel absent.*not found"):
        module.get_function("absent")
    with pytest.raises(DeviceError, match=r"finding the variable absent.*not found"):
        module.get_global("absent")
    with pytest.raises(DeviceError, match="loading a module"):
        cuda.load_module(b"not a cubin")
    with pytest.raises(DeviceError, match=r"launching add.*invalid argument"):
        module.get_function("add").launch((1, 65536), (1,), bytes(8))
    with pytest.raises(DeviceError, match="1,000,000 bytes of shared memory"):
        module.get_function("add").launch((1,), (1,), bytes(8), shared=10**6)
    cuda.synchronize()


def test_deep_recursion_uses_reserved_stack(cuda):
    source = """__device__ __noinline__ int sum(int n) {
        volatile int a[8]; a[n & 7] = n; return n ? sum(n - 1) + a[n & 7] : 0;
    }
    extern "C" __global__ void k(int *p) { *p = sum(*p); }"""
    cuda.reserve_stack(16384)
    cuda.reserve_stack(16)
    value = np.array([100], np.int32)
    run_kernel(load_cuda_source(cuda, source).get_function("k"), value)
    assert value[0] == 5050


def test_threads_share_gpu_and_release_each_others_objects(cuda):
    run_in_subprocess(f"""
        from concurrent.futures import ThreadPoolExecutor

        def work(n):
            add, values = load_cuda_source(open_gpu(0), {SOURCE!r}).get_function("add"), np.full(32, n, "i4")
            for _ in range(50):
                run_kernel(add, values, block=(32,))
            assert (values == n + 50).all()
            return add, open_gpu(0).allocate_memory(n)

        for _ in range(2):
            with ThreadPoolExecutor(4) as pool:
                kept = list(pool.map(work, range(6)))
    """)


def test_exit_with_running_daemon_threads(cuda):
    process = run_in_subprocess("""
        import atexit, threading
        gpu, busy = open_gpu(0), threading.Barrier(4)

        def work():
            memory, host = gpu.allocate_memory(1 << 22), bytearray(1 << 22)
            busy.wait()
            while True:
                gpu.copy_to_host(host, memory.address)

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        busy.wait()
        atexit.register(lambda: print(gpu.allocate_memory(5).size))
    """)
    assert process.stdout == "5\n"


def test_forked_child_error_suggests_spawn(cuda):
    process = run_in_subprocess(f"""
        import os, sys
        gpu = open_gpu(0)
        memory, module = gpu.allocate_memory(8), load_cuda_source(gpu, {SOURCE!r})
        if os.fork() == 0:
            for use in (gpu.synchronize, lambda: gpu.allocate_memory(8), lambda: open_gpu(0)):
                try:
                    use()
                except DeviceError as error:
                    print(error)
            del memory, module
            sys.exit()
        assert os.wait()[1] == 0
        gpu.fill_memory(memory.address, 0, 8)
    """)
    assert process.stdout.count("'spawn'") == 3


@pytest.mark.parametrize("start", ["ctypes.CDLL('libcuda.so.1').cuInit(0)", "open_gpu(0)"])
def test_auto_device_raises_in_child_forked_after_any_library_started_cuda(cuda, start):
    process = run_in_subprocess(f"""
        import ctypes, os, sys
        from rsfront import intrinsics
        {start}
        if os.fork() == 0:
            image = np.full((2, 2), 7, np.uint8)
            for device in ("auto", "cuda", "cpu"):
                try:
                    print(intrinsics.histogram(image, device=device)[7])
                except DeviceError as error:
                    print(error)
            sys.exit()
        assert os.wait()[1] == 0
    """)
    auto_line, cuda_line, cpu_line = process.stdout.splitlines()
    assert "'spawn'" in auto_line
    assert "'spawn'" in cuda_line
    assert cpu_line == "4"


def test_fault_is_raised_by_later_call_and_exit_is_clean(cuda):
    process = run_in_subprocess(f"""
        gpu = open_gpu(0)
        memory, add = gpu.allocate_memory(8), load_cuda_source(gpu, {SOURCE!r}).get_function("add")
        add.launch((1,), (1,), bytes(8))
        try:
            gpu.copy_to_host(bytearray(8), memory.address)
        except DeviceError as error:
            print(error)
    """)
    assert "illegal memory access" in process.stdout


@pytest.mark.parametrize(
    ("module", "reason"), [("pycuda", "PyCUDA is missing"), ("cuda.bindings", "NVRTC, the CUDA compiler, is")]
)
def test_missing_package_is_reported(cuda, module, reason):
    output = run_in_subprocess(
        f"import sys; sys.modules[{module!r}] = None; print(get_unavailable_reason())"
    ).stdout
    assert reason in output
    assert "pip install" in output


def test_missing_gpu_is_reported(cuda):
    assert (
        "no NVIDIA GPU"
        in run_in_subprocess("print(get_unavailable_reason())", CUDA_VISIBLE_DEVICES="").stdout
    )


@pytest.mark.parametrize(("status", "expected"), [(34, "CUDA_ERROR_STUB_LIBRARY"), (9999, "9999")])
def test_initialization_failure_names_the_status(cuda, status, expected):
    process = run_in_subprocess(f"""
        from unittest import mock
        from rsfront.runtime.device import probe
        probe.ctypes = mock.Mock()
        probe.ctypes.CDLL().cuInit.return_value = {status}
        print(get_unavailable_reason())
    """)
    assert f"cuInit returned {expected})" in process.stdout


def test_missing_driver_is_reported_without_importing_pycuda():
    process = run_in_subprocess("""
        import sys
        from rsfront.runtime.device import probe
        probe._DRIVER_LIBRARY = "libabsent.so.1"
        print(get_unavailable_reason())
        assert not {"pycuda", "cuda.bindings"} & set(sys.modules)
    """)
    assert "the NVIDIA driver is missing" in process.stdout


def test_finalizers_run_no_python_frame_that_could_discard_an_interrupt(cuda):
    resources = [cuda.allocate_memory(12347), load_cuda_source(cuda, SOURCE)]
    address, events, previous = resources[0].address, [], sys.getprofile()
    gc.collect()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        resources.clear()
    finally:
        sys.setprofile(previous)
    assert "call" not in events
    assert cuda.allocate_memory(12347).address == address
