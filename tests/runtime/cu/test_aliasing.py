"""A `.cu` launch reads its inputs first, or raises ValueError before it writes."""

import numpy as np
import pytest
from cuda_emulator.external_arrays import InterfaceArray
from numpy.testing import assert_array_equal

SOURCE = """
__device__ const int *table;
__global__ void copy(const int *source, int *target) { for (int i = 0; i < 4; i++) target[i] = source[i]; }
__global__ void copy_table(int *target) { for (int i = 0; i < 4; i++) target[i] = table[i]; }
__device__ int RS_KERNEL mirror(int in, int x) { return table[3 - x]; }
"""
ONE_THREAD = {"grid": 1, "block": 1}
VALUES = np.arange(12, dtype=np.int32)


def test_host_array_behind_const_pointer_is_read_first(load_cu_source):
    module, array = load_cu_source(SOURCE), VALUES.copy()
    module.copy(array[:4], array[1:5], **ONE_THREAD)
    assert array[:5].tolist() == [0, 0, 1, 2, 3]
    module.table = array[:4]
    module.mirror(array[:4], out=array[:4])
    assert array[:4].tolist() == [2, 1, 0, 0]


def test_partly_overlapping_gpu_arrays_are_rejected(load_cu_source, cuda):
    module, base = load_cu_source(SOURCE), InterfaceArray(cuda, VALUES)
    source, target = base.make_view(lambda array: array[:4]), base.make_view(lambda array: array[1:5])
    other, out = InterfaceArray(cuda, VALUES[:4]), InterfaceArray(cuda, VALUES[:4])
    for _ in range(3):
        module.copy(source, out, **ONE_THREAD)
        module.copy(other, target, **ONE_THREAD)
    expected = base.read()
    with pytest.raises(ValueError, match="shares some of its memory"):
        module.copy(source, target, **ONE_THREAD)
    module.table = source
    with pytest.raises(ValueError, match="shares some of its memory"):
        module.copy_table(target, **ONE_THREAD)
    for _ in range(3):
        module.mirror(other, out=out)
    with pytest.raises(ValueError, match="shares some of its memory"):
        module.mirror(other, out=source)
    assert_array_equal(base.read(), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_bound_array_is_checked_at_each_launch(load_cu_source):
    module, out = load_cu_source(SOURCE), np.zeros(4, np.int32)
    module.table = array = VALUES.copy()
    array.resize(1 << 20, refcheck=False)
    array[:4] = 7
    module.copy_table(out, **ONE_THREAD)
    assert out.tolist() == [7] * 4
    array.dtype = np.float32
    with pytest.raises(TypeError, match="table has dtype float32"):
        module.copy_table(out, **ONE_THREAD)
