"""Injected bugs that the emulator must detect. A fault is sticky in its context, so each has a process."""

import numpy as np
import pytest
from cuda_emulator.harness import load_cuda_source, require_emulator, run_in_subprocess, run_kernel

from rsfront.errors import DeviceError

RECURSIVE = """__device__ __noinline__ int f(int n) {
    volatile int a[32]; a[n & 31] = n; return n ? f(n - 1) ^ a[n & 31] : 0;
}"""

# With `n` equal to 16 and `p` pointing to 16 ints.
INJECTED_FAULTS = {
    "overrun": ("p[n] = 1;", "out-of-bounds 4-byte write"),
    "underrun": ("p[0] = p[15 - n];", "out-of-bounds 4-byte read"),
    "one lane": ("p[threadIdx.x == 19 ? n : 0] = 1;", "thread 19,0,0"),
    "misaligned": ("*(int4 *)(p + n / 8) = make_int4(n, n, n, n);", "misaligned 16-byte write"),
    "shared": ("__shared__ volatile int s[16]; s[n] = 1;", "out-of-bounds"),
    "local": ("volatile int a[16]; a[n] = 1; p[0] = a[p[1]];", "out-of-bounds"),
    "deadlock": ("if (threadIdx.x & 1) __syncthreads(); else __syncwarp();", "deadlock"),
    "member mask": ("p[0] = __shfl_sync(n, n, 4);", "member mask"),
    "stack": ("p[0] = f(n * 4);", "stack overflow"),
    "trap": ("__trap();", "trap"),
    "assert": ("assert(n < 16);", "assertion `n < 16` failed"),
}


@pytest.fixture(autouse=True)
def _require_emulator(cuda):
    require_emulator(cuda)


@pytest.mark.parametrize("name", INJECTED_FAULTS)
def test_fault_is_reported_and_sticky(name):
    body, message = INJECTED_FAULTS[name]
    source = f'{RECURSIVE} extern "C" __global__ void k(int *p, int n) {{ {body} }}'
    process = run_in_subprocess(f"""
        gpu = open_gpu(0)
        kernel = load_cuda_source(gpu, {source!r}).get_function("k")
        arguments = np.zeros(16, "i4"), np.int32(16)
        for step in (lambda: run_kernel(kernel, *arguments, block=(32,)), gpu.synchronize):
            try:
                step()
            except DeviceError:
                print("caught")
    """)
    assert process.stdout == "caught\n" * 2
    assert message in process.stderr


def test_unloaded_module_frees_its_variables():
    source = '__device__ int gone; extern "C" __global__ void k(int *p) { *p = 1; }'
    process = run_in_subprocess(f"""
        gpu = open_gpu(0)
        address, _ = load_cuda_source(gpu, {source!r}).get_global("gone")
        load_cuda_source(gpu, {source!r}).get_function("k").launch((1,), (1,), struct.pack("Q", address))
    """)
    assert "out-of-bounds 4-byte write" in process.stderr


def test_missing_barrier_reads_poison(cuda):
    source = """extern "C" __global__ void k(unsigned *out) {
        __shared__ volatile unsigned s[64]; s[threadIdx.x] = 1; out[threadIdx.x] = s[63 - threadIdx.x];
    }"""
    out = np.zeros(64, np.uint32)
    run_kernel(load_cuda_source(cuda, source).get_function("k"), out, block=(64,))
    assert sorted(out) == [1] * 32 + [0xCDCDCDCD] * 32


def test_wrong_parameter_size_and_out_of_bounds_copy_are_rejected(cuda):
    kernel = load_cuda_source(cuda, 'extern "C" __global__ void k(int *p, int n) {}').get_function("k")
    for size in (8, 16):
        with pytest.raises(DeviceError, match="too many resources"):
            kernel.launch((1,), (1,), bytes(size))
    memory = cuda.allocate_memory(10)
    with pytest.raises(DeviceError, match="invalid argument"):
        cuda.copy_to_device(memory.address, bytes(11))


def test_unknown_instruction_is_rejected_at_load(cuda, capfd):
    with pytest.raises(DeviceError):
        load_cuda_source(cuda, 'extern "C" __global__ void k() { asm volatile("pmevent 1;"); }')
    assert "(pmevent 1;): this instruction is not supported" in capfd.readouterr().err
