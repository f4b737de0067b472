"""Asynchronous launches, cached launch plans, and grid dimensions."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_emulator.external_arrays import InterfaceArray
from cuda_emulator.harness import run_in_subprocess
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation, KernelError
from rsfront.runtime.device import driver, staging
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.gpu import deferred_errors

SOURCE = """#pragma version(1)
#pragma rsfront block_size(tiled, 8, 5)
#pragma rsfront block_size(ragged, 10, 5)
rs_allocation table, other;
int shift, seen, weights[4];
int RS_KERNEL plus(int v) { return v + shift + weights[shift & 3]; }
int RS_KERNEL look(int v) { return rsGetElementAt_int(table, v + shift); }
int RS_KERNEL peek(int v) { return rsGetElementAt_int(other, v); }
void RS_KERNEL note(int v) { rsAtomicAdd(&seen, v + shift); }
int RS_KERNEL position(int x, int y, int z) { return x + 3 * y + 5 * z; }
int RS_KERNEL tiled(int x, int y) { return 100 * y + x; }
uchar RS_KERNEL mark(int x, int y) { return x + y; }
#pragma rs reduce(ragged) accumulator(add) combiner(join)
static void add(int *sum, int v, int y) { *sum += v + y; }
static void join(int *sum, const int *other) { *sum += *other; }
"""
VALUES = np.arange(40, dtype=np.int32)
pytestmark = pytest.mark.filterwarnings("ignore:.*not a multiple of 32")


@pytest.fixture
def gpu_script(path, cuda):
    script = rsfront.load(path, "cuda")
    script.table = Allocation(10 * VALUES)
    return script


def record_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *arguments: (calls.append(arguments[1:]), original(*arguments))[1]
    )
    return calls


def test_launches_on_allocations_neither_wait_nor_copy(gpu_script, monkeypatch):
    array = gpu_script.look(Allocation(VALUES // 10))
    calls = [
        record_calls(monkeypatch, driver.Gpu, name)
        for name in ("copy_to_device", "copy_to_host", "synchronize")
    ]
    runs = record_calls(monkeypatch, Dispatcher, "run_request")
    for shift in range(10):
        gpu_script.shift = shift
        result = gpu_script.plus(gpu_script.look(array))
    assert calls == [[], [], []]
    assert len(runs) <= 4  # the rest used cached plans
    assert_array_equal(result.numpy(), 10 * (VALUES // 10 * 10 + 9) + 9)


@pytest.mark.parametrize("read", [Allocation.numpy, Allocation.wait, Allocation.__dlpack__, lambda a: a[0]])
def test_first_fault_is_raised_at_next_read(gpu_script, read):
    array, out = Allocation(VALUES[:30]), Allocation(VALUES[:30])
    for gpu_script.shift in (0, 1, 2, 3, 12, 0, -50):
        gpu_script.look(array, out=out)
    with pytest.raises(KernelError, match=r"x = 40 is out of range for 'table'") as raised:
        read(out)
    assert raised.value.cell == (28, 0, 0)
    assert "in an earlier launch of look, which ran asynchronously; 2 more" in str(raised.value)
    gpu_script.shift = 0
    assert_array_equal(gpu_script.look(array).numpy(), 10 * VALUES[:30])


def test_deferred_fault_message_uses_launch_time_state(gpu_script):
    result = gpu_script.peek(Allocation(VALUES))
    gpu_script.other = gpu_script.table
    with pytest.raises(KernelError, match=r"null handle \(not set: 'other'\)"):
        result.numpy()


def test_deferred_fault_propagates_to_other_scripts_and_globals(gpu_script, path):
    second, unrelated = rsfront.load(path, "cuda"), Allocation(VALUES)
    for _ in range(3):
        second.plus(unrelated)
    for use in (
        lambda faulted: second.plus(faulted).numpy(),
        second.ragged,
        lambda faulted: (second.note(faulted), second.seen),
    ):
        faulted = gpu_script.look(Allocation(VALUES + 1))
        assert_array_equal(second.plus(unrelated).numpy(), VALUES)
        with pytest.raises(KernelError, match="earlier launch of look"):
            use(faulted)


def test_pending_launch_count_is_bounded(gpu_script):
    array = Allocation(VALUES[:1] - 1)
    with pytest.raises(KernelError, match="x = -1"):
        for _ in range(deferred_errors.MAX_PENDING_LAUNCHES + 1):
            gpu_script.look(array, out=array)


def test_cached_launch_sees_changed_globals_and_inputs(gpu_script):
    a, b = Allocation(VALUES), Allocation(VALUES)
    expected, total = VALUES.copy(), 0
    for iteration in range(12):
        gpu_script.shift = iteration
        if iteration % 3 == 2:
            gpu_script.weights = [iteration] * 4
            a[0] = expected[0] = -1
        gpu_script.plus(a, out=b if iteration % 5 else a)
        a, b = (b, a) if iteration % 5 else (a, b)
        expected += iteration + gpu_script.weights[0]
        gpu_script.note(a)
        total += (expected + iteration).sum()
    assert_array_equal(a.numpy(), expected)
    assert gpu_script.seen == total


@pytest.mark.parametrize("change", ["global", "input", "output", "replaced", "table"])
def test_cached_launch_on_identical_arrays_sees_changes(gpu_script, change):
    array, out, values, table = Allocation(VALUES // 2), Allocation(VALUES), VALUES // 2, 10 * VALUES
    for _ in range(6):
        gpu_script.look(array, out=out)
    if change == "global":
        gpu_script.shift, values = 3, values + 3
    elif change == "input":
        array[1] = values[1] = 9
    elif change == "output":
        out[:] = 0
    elif change == "replaced":
        del array
        array = Allocation(values := VALUES // 3)
    else:
        gpu_script.table[2] = table[2] = -1
    assert_array_equal(gpu_script.look(array, out=out).numpy(), table[values])


def test_cached_launch_detects_output_aliasing_bound_array(gpu_script):
    array, out = Allocation(VALUES[::-1]), Allocation(VALUES)
    for _ in range(3):
        gpu_script.look(array, out=out)
    assert_array_equal(gpu_script.look(array, out=gpu_script.table).numpy(), 10 * VALUES[::-1])


def test_launch_into_new_allocation_is_cached(gpu_script, monkeypatch):
    array, runs = Allocation(VALUES), record_calls(monkeypatch, Dispatcher, "run_request")
    outputs = [gpu_script.look(array, out=Allocation.zeros(40, "int")) for _ in range(5)]
    assert len(runs) == 2
    assert_array_equal(outputs, [10 * VALUES] * 5)
    zeros = Allocation.zeros(40, "int")
    assert not gpu_script.look(zeros, out=zeros).numpy().any()


def test_reduction_launch_is_cached(gpu_script, monkeypatch):
    array, runs = gpu_script.plus(Allocation(VALUES)), record_calls(monkeypatch, Dispatcher, "_run_on_gpu")
    assert [gpu_script.ragged(array) for _ in range(5)] == [780] * 5
    assert len(runs) == 2
    array[0] = -780
    assert [
        gpu_script.ragged(array),
        gpu_script.ragged(array, x=(1, 3)),
        gpu_script.ragged(gpu_script.plus(gpu_script.table)),
    ] == [0, 3, 7800]


def test_cached_plan_retains_no_arrays(gpu_script):
    array = Allocation(VALUES)
    for _ in range(6):
        gpu_script.look(array, out=array)
        array[:] = 0
    storages = [weakref.ref(item._buffer.storage) for item in (array, gpu_script.table)]
    gpu_script.table = array = None
    assert [item() for item in storages] == [None, None]


def test_threads_share_a_script(gpu_script):
    gpu_script.shift = 1

    def run_launches(start):
        array = Allocation(VALUES + start)
        for _ in range(50):
            array = gpu_script.plus(array)
        return array.numpy()

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(run_launches, range(8))), VALUES + 50 + np.arange(8)[:, None])


def test_cached_launch_at_exit_and_after_fork(path, cuda):
    code = f"""
        import os, threading, rsfront
        s, cells = rsfront.load({str(path)!r}, "cuda"), rsfront.Allocation(np.int32([1]))
        for _ in range(4):
            s.plus(cells, out=cells)
        if os.fork() == 0:
            try:
                s.plus(cells, out=cells)
            except DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        def forever():
            while True:
                s.plus(cells)
        threading.Thread(target=forever, daemon=True).start()
        cells.wait()
    """
    assert "'spawn'" in run_in_subprocess(code).stdout


def test_out_of_memory_is_recoverable(gpu_script, cuda):
    rows = cuda.total_memory // (1 << 22) + 1
    with pytest.raises(MemoryError):
        gpu_script.position(out=Allocation.zeros((rows, 1 << 20), "int"))
    assert_array_equal(gpu_script.look(VALUES), 10 * VALUES)


@pytest.mark.parametrize(
    "size", [staging.CHUNK_BYTES + 1, 2 * staging.CHUNK_BYTES, 3 * staging.CHUNK_BYTES + 5]
)
def test_large_copies_are_staged(cuda, size):
    data, actual, memory = (
        np.random.default_rng(size).bytes(size),
        bytearray(size),
        cuda.allocate_memory(size),
    )
    cuda.copy_to_device(memory.address, data)
    cuda.copy_to_host(actual, memory.address)
    assert actual == data


@pytest.mark.parametrize("shape", [(70_000, 1, 1), (1, 65_535 * 5 + 7, 1)])
def test_grid_dimension_above_65535(gpu_script, shape):
    z, y, x = np.indices(shape)
    # A range keeps the launch from being linearized.
    kernel, expected = (
        (gpu_script.position, x + 3 * y + 5 * z) if shape[0] > 1 else (gpu_script.tiled, 100 * y)
    )
    out = kernel(out=np.zeros((*shape[:2], 2), np.int32), x=(0, 1))
    assert_array_equal(out[..., :1], expected)


def test_array_above_2_gib(gpu_script, cuda):
    rows, width = (1 << 15) + 2, 1 << 16
    array = InterfaceArray(cuda, np.zeros(1, np.uint8), memory=cuda.allocate_memory(rows * width))
    array.get_interface = lambda: {
        "shape": (rows, width),
        "typestr": "|u1",
        "data": (array.memory.address, False),
    }
    gpu_script.mark(out=array, y=(rows - 1, rows))
    cuda.copy_to_host(last := np.empty(width, np.uint8), array.memory.address + (rows - 1) * width)
    assert_array_equal(last, (np.arange(width) + rows - 1).astype(np.uint8))


def test_block_size_pragma_sets_block(gpu_script, cuda, monkeypatch):
    launches = record_calls(monkeypatch, driver.CudaFunction, "launch")
    y, x = np.indices((33, 100), np.int32)
    assert_array_equal(gpu_script.tiled(shape=(33, 100)), 100 * y + x)
    assert gpu_script.ragged(x) == (x + y).sum()
    gpu_script.position(shape=(64, 1024))
    gpu_script.position(shape=4096)
    assert [block for _, block, _ in launches] == [(8, 5, 1), (10, 5, 1), (32, 8, 1), (256, 1, 1)]
    assert (gpu_script.tiled.block_size, gpu_script.ragged.block_size, gpu_script.position.block_size) == (
        (8, 5),
        (10, 5),
        None,
    )
