"""Arrays and streams of the real PyTorch, CuPy, JAX and Numba, which need a real GPU.

An ordering test first queues some milliseconds of work on one stream, so a missing wait changes the result.
It runs several times, since compiling and first allocations wait for the whole GPU.
"""

import os

import numpy as np
import pytest
from cuda_emulator.harness import is_emulated
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation

SOURCE = """#pragma version(1)
rs_allocation source;
float one = 1;
int iterations = 4000000;
float RS_KERNEL twice(float v) { return 2 * v; }
uchar4 RS_KERNEL swap(uchar4 v) { return v.bgra; }
float3 RS_KERNEL turn(float3 v) { return v.yzx; }
float RS_KERNEL look(int x, int y) { return rsGetElementAt_float(source, x, y); }
float RS_KERNEL spin(float v) { for (int i = 0; i < iterations; i++) v = v * one + one; return v; }
#pragma rs reduce(total) accumulator(add)
static void add(float *sum, float v) { *sum += v; }
"""
CU_SOURCE = """#include <cuda_bf16.h>
__global__ void twice(const float *in, float *out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }
__global__ void widen(const nv_bfloat16 *in, float *out) { out[threadIdx.x] = in[threadIdx.x]; }
"""
VALUES = np.arange(6 * 64, dtype=np.float32).reshape(6, 64)
IMAGE = np.random.default_rng(0).integers(0, 256, (6, 64, 4), np.uint8)
ITERATIONS = range(1, 6)
SPIN_CYCLES = 20_000_000


@pytest.fixture(scope="module")
def gpu(cuda):
    if is_emulated(cuda):
        pytest.skip("other libraries need a real GPU")
    return cuda


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("libraries")
    (directory / "test.rs").write_text(SOURCE)
    (directory / "test.cu").write_text(CU_SOURCE)
    return directory


@pytest.fixture
def gpu_script(gpu, source_directory):
    return rsfront.load(source_directory / "test.rs", "cuda")


@pytest.fixture
def cu_module(gpu, source_directory):
    return rsfront.load(source_directory / "test.cu", "cuda")


@pytest.fixture
def queue_delay(gpu_script):
    """Keeps rsfront's stream busy."""
    cell = Allocation.zeros(1, "float")
    gpu_script.spin(cell, out=cell).wait()
    return lambda: gpu_script.spin(cell, out=cell)


@pytest.fixture
def torch(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def numba(gpu):
    return pytest.importorskip("numba.cuda")


@pytest.fixture
def jnp(gpu):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return jax.numpy


@pytest.fixture(params=["torch", "cupy", "numba", "jnp"])
def library(request):
    """A library's functions to upload a NumPy array, to view an Allocation, and to download an array."""
    module = request.getfixturevalue(request.param)
    return {
        "torch": lambda: (lambda a: module.tensor(a).cuda(), module.from_dlpack, lambda a: a.cpu().numpy()),
        "cupy": lambda: (module.asarray, module.from_dlpack, module.asnumpy),
        "numba": lambda: (module.to_device, module.as_cuda_array, lambda a: a.copy_to_host()),
        "jnp": lambda: (module.asarray, module.from_dlpack, np.asarray),
    }[request.param]()


def test_arrays_are_imported_and_exported(gpu_script, library):
    upload, view, download = library
    for iteration in ITERATIONS:
        assert_array_equal(
            download(view(gpu_script.twice(upload(VALUES + iteration)))), 2 * (VALUES + iteration)
        )
    assert_array_equal(download(view(gpu_script.swap(upload(IMAGE)))), IMAGE[..., [2, 1, 0, 3]])
    assert_array_equal(gpu_script.twice(upload(VALUES)[1:5, 3:57:2]).numpy(), 2 * VALUES[1:5, 3:57:2])
    assert_array_equal(Allocation(upload(IMAGE)).numpy(), IMAGE)
    assert gpu_script.total(upload(VALUES)) == VALUES.sum()
    gpu_script.source = upload(VALUES)
    assert_array_equal(gpu_script.look(shape=(2, 3)), VALUES[:2, :3])


def test_empty_arrays(gpu_script, library):
    upload, view, _ = library
    assert tuple(view(gpu_script.twice(upload(VALUES[:0]))).shape) == (0, 64)


def test_cpu_script_accepts_gpu_arrays(source_directory, library):
    assert_array_equal(
        rsfront.load(source_directory / "test.rs", "cpu").twice(library[0](VALUES)), 2 * VALUES
    )


def test_cu_kernel_accepts_external_arrays(cu_module, library):
    out = Allocation.zeros(64, "float")
    for iteration in ITERATIONS:
        cu_module.twice(library[0](VALUES[iteration]), out, grid=1, block=64)
        assert_array_equal(out.numpy(), 2 * VALUES[iteration])


def test_torch_shares_memory_both_ways(gpu_script, torch):
    array = torch.tensor(VALUES, device="cuda")
    gpu_script.twice(array.T[::2], out=array.T[::2])
    assert_array_equal(array.tolist(), VALUES * np.tile([2, 1], 32))
    allocation = gpu_script.turn(Allocation(VALUES.reshape(-1, 3), "float3"))
    for view in (torch.from_dlpack(allocation), torch.as_tensor(allocation, device="cuda")):
        view += 1
    assert_array_equal(allocation.numpy(), VALUES.reshape(-1, 3)[:, [1, 2, 0]] + 2)


@pytest.mark.parametrize("pinned", [False, True])
def test_torch_host_tensors_share_memory(gpu_script, torch, pinned):
    array = torch.tensor(VALUES).pin_memory() if pinned else torch.tensor(VALUES)
    gpu_script.twice(array, out=array)
    assert_array_equal(array.numpy(), 2 * VALUES)
    assert_array_equal(torch.from_dlpack(Allocation(IMAGE)).numpy(), IMAGE)


def test_torch_tensor_requiring_grad_is_rejected(gpu_script, torch):
    with pytest.raises((BufferError, RuntimeError), match="detach"):
        gpu_script.twice(torch.ones(4, device="cuda", requires_grad=True))


@pytest.mark.parametrize("tensor_device", ["cpu", "cuda"])
def test_torch_neg_bit_is_rejected_on_cached_launch(gpu_script, torch, tensor_device):
    tensor = torch.ones(4, device=tensor_device)
    for _ in range(4):
        gpu_script.twice(tensor)
    with pytest.raises(TypeError, match="resolve_neg"):
        gpu_script.twice(torch._neg_view(tensor))


def test_torch_bfloat16(cu_module, torch):
    out = np.zeros(4, np.float32)
    allocation = Allocation(torch.arange(4, device="cuda", dtype=torch.bfloat16))
    for array in (torch.from_dlpack(allocation).cuda(), allocation):
        cu_module.widen(array, out, grid=1, block=4)
        assert out.tolist() == [0, 1, 2, 3]
    assert torch.from_dlpack(allocation).dtype == torch.bfloat16


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("delayed_stream", ["external", "rsfront"])
def test_launch_is_ordered_with_torch_stream(
    gpu_script, cu_module, torch, queue_delay, is_named, delayed_stream
):
    side_stream = torch.cuda.Stream()
    options = {"stream": side_stream} if is_named else {}
    with torch.cuda.stream(side_stream):
        array = torch.zeros(64, device="cuda")
        for iteration in ITERATIONS:
            torch.cuda._sleep(SPIN_CYCLES) if delayed_stream == "external" else queue_delay()
            array.fill_(iteration)
            gpu_script.twice(array, out=array, **options)
            array += 1
            torch.cuda._sleep(SPIN_CYCLES) if delayed_stream == "external" else queue_delay()
            cu_module.twice(array, array, grid=1, block=64, **options)
            assert array.tolist() == [4 * iteration + 2] * 64


def test_torch_stream_waits_for_exported_allocation(gpu_script, torch, queue_delay):
    side_stream = torch.cuda.Stream()
    for iteration in ITERATIONS:
        array = gpu_script.twice(Allocation(VALUES + iteration))
        queue_delay()
        gpu_script.twice(array, out=array)
        with torch.cuda.stream(side_stream):
            assert_array_equal(torch.from_dlpack(array).tolist(), 4 * (VALUES + iteration))


def test_cupy_shares_memory_both_ways(gpu_script, cupy):
    array = cupy.asarray(VALUES)
    gpu_script.twice(array[::-1, ::2], out=array[::-1, ::2])
    assert_array_equal(array.get(), VALUES * np.tile([2, 1], 32))
    allocation = gpu_script.twice(Allocation(VALUES))
    for view in (
        cupy.asarray(allocation),
        cupy.from_dlpack(allocation),
        cupy.from_dlpack(allocation, copy=True),
    ):
        view += 1
    assert_array_equal(allocation.numpy(), 2 * VALUES + 2)


def test_cupy_managed_memory(gpu_script, cupy):
    array = cupy.ndarray(VALUES.shape, np.float32, cupy.cuda.malloc_managed(VALUES.nbytes))
    array.set(VALUES)
    only_dlpack = {name: staticmethod(getattr(array, name)) for name in ("__dlpack__", "__dlpack_device__")}
    for source in (array, type("Tensor", (), only_dlpack)()):
        gpu_script.twice(source, out=source)
    assert_array_equal(array.get(), 4 * VALUES)


@pytest.mark.parametrize("kind", ["non-blocking", "per-thread"])
@pytest.mark.parametrize("delayed_stream", ["external", "rsfront"])
def test_launch_is_ordered_with_cupy_stream(gpu_script, cupy, queue_delay, kind, delayed_stream):
    spin = f"for (long long start = clock64(); clock64() - start < {SPIN_CYCLES};);"
    sleep = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {spin} }}', "spin")
    with cupy.cuda.Stream(non_blocking=True) if kind == "non-blocking" else cupy.cuda.Stream.ptds:
        array = cupy.zeros(64, np.float32)
        for iteration in ITERATIONS:
            sleep((1,), (1,), ()) if delayed_stream == "external" else queue_delay()
            array.fill(iteration)
            gpu_script.twice(array, out=array)
            assert (array + 1).tolist() == [2 * iteration + 1] * 64


@pytest.mark.parametrize("import_function", ["asarray", "from_dlpack"])
def test_cupy_stream_waits_for_exported_allocation(gpu_script, cupy, queue_delay, import_function):
    side_stream = cupy.cuda.Stream(non_blocking=True)
    for iteration in ITERATIONS:
        array = gpu_script.twice(Allocation(VALUES + iteration))
        queue_delay()
        gpu_script.twice(array, out=array)
        with side_stream:
            assert_array_equal(getattr(cupy, import_function)(array).get(), 4 * (VALUES + iteration))


@pytest.mark.parametrize("import_function", ["asarray", "from_dlpack"])
def test_exported_memory_is_not_reused_while_another_stream_reads_it(gpu_script, cupy, import_function):
    spin = f"for (long long start = clock64(); clock64() - start < {SPIN_CYCLES};);"
    sleep = cupy.RawKernel(f'extern "C" __global__ void sleep() {{ {spin} }}', "sleep")
    source, zeros = Allocation(VALUES), Allocation(0 * VALUES)
    stream, actual = cupy.cuda.Stream(non_blocking=True), cupy.empty_like(cupy.asarray(VALUES))
    for _ in ITERATIONS:
        view = getattr(cupy, import_function)(gpu_script.twice(source))
        cupy.cuda.Device().synchronize()
        with stream:
            sleep((1,), (1,), ())
            actual[...] = view
        del view
        outputs = [gpu_script.twice(zeros) for _ in range(4)]
        stream.synchronize()
        assert_array_equal(actual.get(), 2 * VALUES)
        assert not any(output.numpy().any() for output in outputs)


def test_numba_streams(gpu_script, numba, queue_delay):
    for stream in (numba.stream(), numba.default_stream(), numba.per_thread_default_stream()):
        array = numba.to_device(VALUES, stream=stream)
        queue_delay()
        gpu_script.twice(array, out=array)
        gpu_script.twice(array, out=array, stream=stream)
        result = array.copy_to_host(stream=stream)
        stream.synchronize()
        assert_array_equal(result, 4 * VALUES)


def test_jax_array_is_read_only(gpu_script, cu_module, jnp):
    array = jnp.asarray(VALUES)
    with pytest.raises(ValueError, match="out is read-only"):
        gpu_script.twice(array, out=array)
    with pytest.raises(ValueError, match="'out' is read-only"):
        cu_module.twice(array, array, grid=1, block=64)
    assert_array_equal(array, VALUES)


def test_jax_array_is_read_before_its_memory_is_reused(gpu_script, jnp, queue_delay):
    array = jnp.asarray(VALUES)
    for iteration in ITERATIONS:
        queue_delay()
        result = gpu_script.twice(array + iteration)
        others = [array * -factor for factor in ITERATIONS]
        assert_array_equal(result.numpy(), 2 * (VALUES + iteration))
        assert_array_equal(others[0], -VALUES)


def test_jax_waits_for_exported_allocation(gpu_script, jnp, queue_delay):
    for iteration in ITERATIONS:
        array = gpu_script.twice(Allocation(VALUES + iteration))
        queue_delay()
        gpu_script.twice(array, out=array)
        assert_array_equal(jnp.from_dlpack(array) + 1, 4 * (VALUES + iteration) + 1)
