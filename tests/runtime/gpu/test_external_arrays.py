"""Importing and exporting other libraries' arrays, and ordering with their streams."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from cuda_emulator.external_arrays import DLPackArray, HostTensor, InterfaceArray, MockStream
from cuda_emulator.harness import is_emulated, require_emulator, run_in_subprocess
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation
from rsfront.runtime.device import import_array
from rsfront.runtime.memory import external_storage

SOURCE = """#pragma version(1)
rs_allocation source, target;
int *counts;
typedef struct Pair { float value; short tag; } Pair;
float RS_KERNEL twice(float v) { return 2 * v; }
uchar4 RS_KERNEL swap(uchar4 v, int y) { return v.bgra + (uchar)y; }
float3 RS_KERNEL turn(float3 v) { return v.yzx; }
Pair RS_KERNEL tag(Pair p, int x) { p.tag += x; return p; }
void behind(const float *in, float *out, uint32_t x) { *out = in[x ? -1 : 0]; }
float RS_KERNEL look(int x, int y) { return rsGetElementAt_float(source, x + 1, y); }
void RS_KERNEL put(float v, int x, int y) { rsSetElementAt_float(target, v, x, y); }
void RS_KERNEL count(int v) { rsAtomicInc(&counts[v]); }
void poke() { rsSetElementAt_float(target, rsGetElementAt_float(target, 0, 0) + 1, 1, 0); }
#pragma rs reduce(total) accumulator(add)
static void add(float *sum, float v) { *sum += v; }
"""
VALUES = np.arange(6 * 64, dtype=np.float32).reshape(6, 64)
IMAGE = np.random.default_rng(0).integers(0, 256, (6, 64, 4), np.uint8)
VIEWS = {
    "whole": lambda a: a,
    "crop": lambda a: a[1:5, 3:57],
    "steps": lambda a: a[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1],
    "transposed": lambda a: a.swapaxes(0, 1),
    "unaligned": lambda a: a.reshape(-1, *a.shape[2:])[1:],
}


@pytest.fixture
def gpu_script(path, cuda):
    return rsfront.load(path, "cuda")


@pytest.fixture
def forbid_copies(monkeypatch):
    monkeypatch.setattr(external_storage, "copy_elements", None)


@pytest.mark.parametrize("array_class", [InterfaceArray, DLPackArray])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_inputs_and_outputs_are_used_in_place(gpu_script, cuda, array_class, view, forbid_copies):
    source, out, expected = array_class(cuda, VALUES, view), array_class(cuda, -VALUES, view), -VALUES
    view(expected)[...] = 2 * view(VALUES)
    assert gpu_script.twice(source, out=out) is out
    assert_array_equal(out.read(), expected)
    assert_array_equal(gpu_script.twice(source).numpy(), 2 * view(VALUES))
    assert gpu_script.total(source) == view(VALUES).sum()
    gpu_script.twice(source, out=source)
    assert_array_equal(view(source.read()), 2 * view(VALUES))


def test_planar_and_unaligned_arrays_are_used_in_place(gpu_script, cuda, forbid_copies):
    expected = IMAGE[..., [2, 1, 0, 3]] + np.arange(6, dtype=np.uint8)[:, None, None]
    planes = InterfaceArray(cuda, IMAGE.transpose(2, 0, 1).copy(), lambda a: a.transpose(1, 2, 0))
    unaligned = InterfaceArray(cuda, np.zeros(IMAGE.size + 1, np.uint8), lambda a: a[1:].reshape(IMAGE.shape))
    gpu_script.swap(planes, out=unaligned)
    assert_array_equal(unaligned.read()[1:], expected.ravel())
    gpu_script.swap(Allocation(IMAGE), out=planes)
    assert_array_equal(planes.read(), expected.transpose(2, 0, 1))


def test_float3_and_struct_arrays_are_used_in_place(gpu_script, cuda, forbid_copies):
    triples = VALUES.reshape(-1, 3)
    for view in (lambda a: a, lambda a: a[::2]):
        assert_array_equal(
            gpu_script.turn(InterfaceArray(cuda, triples, view)).numpy(), view(triples)[:, [1, 2, 0]]
        )
    pairs = np.zeros(10, gpu_script.Pair)
    pairs["value"] = range(10)
    tagged = gpu_script.tag(InterfaceArray(cuda, pairs, lambda a: a[::2])).numpy()
    assert tagged.tolist() == [(2 * x, x) for x in range(5)]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["whole", "crop", "reversed", "transposed"])
def test_globals_and_pointers_get_contiguous_copies(path, cuda, device, name):
    script, view = rsfront.load(path, device), VIEWS[name]
    array = view(VALUES)
    script.source, script.target = (
        InterfaceArray(cuda, VALUES, view),
        (target := DLPackArray(cuda, -VALUES, view)),
    )
    assert_array_equal(script.look(shape=(len(array), 4)), array[:, 1:5])
    assert_array_equal(script.behind(script.source).numpy()[:, 1:], array[:, :-1])
    script.put(array)
    script.poke()
    expected = -VALUES
    view(expected)[...] = array
    view(expected)[0, 1] = array[0, 0] + 1
    assert_array_equal(target.read(), expected)


def test_input_overlapping_output_is_read_first(gpu_script, cuda):
    base = InterfaceArray(cuda, VALUES.ravel())
    for _ in range(3):  # to cache the launch plan
        gpu_script.twice(base.make_view(lambda a: a[:-4]), out=InterfaceArray(cuda, VALUES.ravel()[4:]))
    gpu_script.twice(base.make_view(lambda a: a[:-4]), out=base.make_view(lambda a: a[4:]))
    assert_array_equal(base.read()[4:], 2 * VALUES.ravel()[:-4])


def test_fault_is_not_deferred_for_external_output(gpu_script, cuda):
    gpu_script.source, out = InterfaceArray(cuda, VALUES), InterfaceArray(cuda, VALUES[:, :32].copy())
    for _ in range(3):
        gpu_script.look(out=out)
    assert_array_equal(out.read(), VALUES[:, 1:33])
    for _ in range(3):
        with pytest.raises(rsfront.KernelError, match="x = 64 is out of range"):
            gpu_script.look(out=InterfaceArray(cuda, VALUES))


def test_invalid_external_arguments_are_rejected(gpu_script, cuda):
    read_only = InterfaceArray(cuda, VALUES, read_only=True)
    assert gpu_script.total(read_only) == VALUES.sum()
    with pytest.raises(ValueError, match="out is read-only"):
        gpu_script.twice(VALUES, out=read_only)
    gpu_script.target = read_only
    with pytest.raises(ValueError, match="wrote to target"):
        gpu_script.put(VALUES + 1)
    assert_array_equal(read_only.read(), VALUES)
    with pytest.raises(TypeError, match="argument 'v' has dtype float64, but needs float32"):
        gpu_script.twice(DLPackArray(cuda, np.zeros(3)))
    with pytest.raises(ValueError, match="not in any GPU's memory"):
        gpu_script.twice(SimpleNamespace(__cuda_array_interface__=VALUES.__array_interface__))
    with pytest.raises(TypeError, match="stream is 'fast'"):
        gpu_script.twice(VALUES, stream="fast")


def test_misaligned_atomic_faults_without_losing_context(gpu_script, cuda):
    gpu_script.counts = InterfaceArray(cuda, np.zeros(9, np.uint8), lambda a: a[1:].view(np.int32))
    with pytest.raises(rsfront.KernelError, match="multiple of 4"):
        gpu_script.count(np.int32([1]))
    assert gpu_script.total(VALUES) == VALUES.sum()


@pytest.mark.parametrize(
    "wrap_handle",
    [
        lambda handle: handle,
        lambda handle: SimpleNamespace(cuda_stream=handle),
        lambda handle: SimpleNamespace(ptr=handle),
        lambda handle: SimpleNamespace(handle=SimpleNamespace(value=handle)),
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
    ],
    ids=["handle", "PyTorch", "CuPy", "Numba", "protocol"],
)
def test_launch_is_ordered_with_stream_argument(gpu_script, cuda, wrap_handle):
    require_emulator(cuda)
    stream, array = MockStream(cuda), Allocation(VALUES)
    gpu_script.twice(array)
    assert stream.get_launch_ordering() == (False, False)
    result = gpu_script.twice(array, stream=wrap_handle(stream.handle))
    assert stream.get_launch_ordering() == (True, True)
    assert_array_equal(result.numpy(), 2 * VALUES)
    assert gpu_script.total(array, stream=wrap_handle(stream.handle)) == VALUES.sum()


def test_bound_array_stream_is_queried_at_each_call(gpu_script, cuda):
    require_emulator(cuda)
    gpu_script.source = source = InterfaceArray(cuda, VALUES)
    for _ in range(4):
        gpu_script.look(shape=(2, 3), out=(out := Allocation.zeros((2, 3), "float")))
    stream = MockStream(cuda)
    source.stream = stream.handle
    gpu_script.look(shape=(2, 3), out=out)
    assert stream.get_launch_ordering() == (True, True)


@pytest.mark.parametrize("protocol", [None, "interface", "dlpack", "dlpack on a stream"])
def test_only_exported_memory_is_reused_after_synchronizing(gpu_script, cuda, protocol):
    require_emulator(cuda)
    get_synchronize_count = ctypes.CDLL("libcuda.so.1").emulatorGetSynchronizeCount
    allocation = gpu_script.twice(Allocation(np.ones(4321, np.float32)))
    address = allocation._buffer.storage.memory.address
    if protocol == "interface":
        assert allocation.__cuda_array_interface__["data"][0] == address
    elif protocol:
        allocation.__dlpack__(stream=1 if protocol == "dlpack" else MockStream(cuda).handle)
    del allocation
    gc.collect()
    count_before, blocks = get_synchronize_count(), [cuda.allocate_memory(4 * 4321)]
    while blocks[-1].address != address:
        assert len(blocks) < 10
        blocks.append(cuda.allocate_memory(4 * 4321))
    assert get_synchronize_count() - count_before == bool(protocol)


def test_launch_is_ordered_with_array_streams(gpu_script, cuda):
    require_emulator(cuda)
    for _ in range(3):
        stream = MockStream(cuda)
        gpu_script.twice(InterfaceArray(cuda, VALUES, stream=stream.handle))
        assert stream.get_launch_ordering() == (True, True)
    gpu_script.twice(dlpack_array := DLPackArray(cuda, VALUES))
    assert dlpack_array.consumer_stream == 1
    result, stream = gpu_script.twice(Allocation(VALUES)), MockStream(cuda)
    result.__dlpack__(stream=stream.handle)
    assert stream.get_launch_ordering() == (False, True)


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_exported_allocation_shares_memory(gpu_script, cuda, protocol):
    array = gpu_script.twice(Allocation(VALUES))
    if protocol == "interface":
        other = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    else:
        other = SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)
    assert_array_equal(array.numpy(), 2 * VALUES)
    gpu_script.twice(other, out=other)
    assert_array_equal(array.numpy(), 4 * VALUES)
    array[0, 0] = 7
    gpu_script.target = array
    gpu_script.poke()
    assert gpu_script.twice(other).numpy()[0, :3].tolist() == [14, 16, 16]


def test_capsule_keeps_memory_alive(gpu_script):
    array = gpu_script.twice(Allocation(VALUES))
    capsule, memory = array.__dlpack__(), weakref.ref(array._buffer.storage.memory)
    del array
    gc.collect()
    assert memory()
    del capsule
    assert not memory()


def test_gpu_allocation_exports_to_host_only_as_copy(gpu_script):
    array = gpu_script.turn(Allocation(VALUES.reshape(-1, 3), "float3"))
    assert array.__dlpack_device__() == (2, 0)
    assert import_array.import_device_array(array, "cells").strides == (16, 4)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(1, 0), copy=False)
    on_host = SimpleNamespace(__dlpack__=lambda **_: array.__dlpack__(dl_device=(1, 0)))
    assert_array_equal(np.from_dlpack(on_host), array.numpy())


def test_allocation_copies_gpu_array(cuda):
    assert_array_equal(Allocation(DLPackArray(cuda, IMAGE, VIEWS["crop"])).numpy(), VIEWS["crop"](IMAGE))


def test_host_tensors(path, device):
    script, out = rsfront.load(path, device), np.zeros_like(VALUES)
    script.twice(HostTensor(VALUES[::-1]), out=HostTensor(out[:, ::-1]))
    assert_array_equal(out, 2 * VALUES[::-1, ::-1])
    script.source = HostTensor(VALUES)
    assert_array_equal(script.look(shape=(2, 2)), VALUES[:2, 1:3])
    assert_array_equal(Allocation(HostTensor(VALUES)).numpy(), VALUES)


def test_host_export_stays_coherent(path, device):
    script, array = rsfront.load(path, device), Allocation(VALUES)
    view = np.from_dlpack(array)
    for iteration in range(1, 5):
        view += 1
        script.twice(array, out=array)
        assert_array_equal(view, VALUES * 2**iteration + 2 ** (iteration + 1) - 2)


def test_array_on_another_gpu(path, cuda):
    require_emulator(cuda)
    code = f"""
        import rsfront
        from cuda_emulator.external_arrays import InterfaceArray
        cells = InterfaceArray(open_gpu(1), np.float32([1, 2]))
        for device in ("cuda:0", "cuda:1") * 2:
            s = rsfront.load({str(path)!r}, device)
            for _ in range(3):
                s.twice(cells, out=cells)
        print(cells.read().tolist())
    """
    assert run_in_subprocess(code, CUDA_EMULATOR_DEVICES="2").stdout == "[4096.0, 8192.0]\n"


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_torch_and_cupy_arrays_on_side_stream(gpu_script, cuda, library):
    if is_emulated(cuda):
        pytest.skip("PyTorch and CuPy need a real GPU")
    module = pytest.importorskip(library)
    stream = module.cuda.Stream() if library == "torch" else module.cuda.Stream(non_blocking=True)
    with module.cuda.stream(stream) if library == "torch" else stream:
        array = module.asarray(VALUES, **{"device": "cuda"} if library == "torch" else {}) + 1
        gpu_script.twice(array[:, ::2], out=array[:, ::2], stream=stream)
        result = module.from_dlpack(gpu_script.twice(array, stream=stream)).tolist()
    assert_array_equal(result, (VALUES + 1) * np.tile([4, 2], 32))
