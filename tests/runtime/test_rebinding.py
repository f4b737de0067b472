"""Each call uses a bound array's current shape, address, dtype and writability."""

import pickle

import numpy as np
import pytest
from cuda_emulator.external_arrays import InterfaceArray
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # NumPy's, for changes in place

SOURCE = """
rs_allocation source;
int *counts;
int RS_KERNEL fetch(int in) { return rsGetElementAt_int(source, in); }
int RS_KERNEL get_width(int in) { return rsAllocationGetDimX(source); }
void RS_KERNEL count(int in) { rsAtomicInc(&counts[in]); }
void increment() { counts[0]++; }
void notify_and_increment() { rsSendToClient(1); counts[0]++; }
#pragma rs reduce(total) accumulator(add_entry) combiner(add)
static void add_entry(int *sum, int in) { *sum += rsGetElementAt_int(source, in); }
static void add(int *sum, const int *other) { *sum += *other; }
"""
CALL_COUNTS = pytest.mark.parametrize("call_count", [0, 4])


@CALL_COUNTS
@pytest.mark.parametrize("is_invokable", [False, True])
def test_array_made_read_only_is_not_written(instance, call_count, is_invokable):
    instance.counts = counts = np.zeros(1, np.int32)
    indices = np.int32([0])
    call = instance.increment if is_invokable else lambda: instance.count(indices)
    for _ in range(call_count):
        call()
    counts.flags.writeable = False
    with pytest.raises(ValueError, match="wrote to counts, but that array is read-only"):
        call()
    assert counts[0] == call_count
    counts.flags.writeable = True
    call()
    assert counts[0] == call_count + 1


@CALL_COUNTS
def test_reshaped_array_has_its_new_shape(instance, call_count):
    instance.source = array = np.arange(12, dtype=np.int32).reshape(2, 6).copy()
    indices, out = Allocation(np.int32([0])), Allocation(np.int32([0]))
    for _ in range(call_count):
        instance.get_width(indices, out=out)
    array.shape = 1, 12
    assert instance.get_width(indices, out=out)[0] == 12


@CALL_COUNTS
@pytest.mark.parametrize("name", ["fetch", "total", "fused"])
def test_resized_array_is_read_at_its_new_address(instance, call_count, name):
    instance.source = array = np.zeros(4, np.int32)
    indices = np.int32([3])
    call = (
        rsfront.fuse(lambda values: instance.fetch(instance.fetch(values)))
        if name == "fused"
        else getattr(instance, name)
    )
    for _ in range(call_count):
        call(indices)
    array.resize(1 << 20, refcheck=False)
    array[:] = 999
    assert call(indices) == call(indices + 999) == 999
    array.resize(2, refcheck=False)
    with pytest.raises(rsfront.KernelError, match="valid: 0 to 1"):
        call(indices)


@CALL_COUNTS
def test_array_with_another_dtype_is_rejected_until_it_is_replaced(instance, call_count):
    instance.source = array = np.int32([5])
    indices = np.int32([0])
    for _ in range(call_count):
        instance.fetch(indices)
    array.dtype = np.float32
    with pytest.raises(TypeError, match="source has dtype float32, but needs int32"):
        instance.fetch(indices)
    instance.source = np.int32([6])
    assert instance.fetch(indices) == 6


def test_pickle_has_current_size_of_resized_array(instance):
    instance.source = array = np.ones(1 << 20, np.int32)
    array.resize(2, refcheck=False)
    assert pickle.loads(pickle.dumps(instance)).get_width(np.int32([0])) == 2


def test_array_made_read_only_by_a_message_handler_is_not_written(source_file, device):
    counts = np.zeros(1, np.int32)
    script = rsfront.load(source_file, device, on_message=lambda *_: counts.setflags(write=False))
    script.counts = counts
    with pytest.raises(ValueError, match="counts changed while the script was running"):
        script.notify_and_increment()
    assert counts[0] == 0


@CALL_COUNTS
def test_gpu_array_metadata_is_read_at_each_call(instance, cuda, call_count):
    instance.source = array = InterfaceArray(cuda, np.arange(8, dtype=np.int32))
    indices = Allocation(np.int32([1]))
    for _ in range(call_count):
        instance.fetch(indices)
    array.view = lambda whole: whole[4:]
    assert_array_equal(instance.fetch(indices), [5])
