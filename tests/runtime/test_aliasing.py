"""Cases of the aliasing rule that the views of `test_aliasing_properties.py` do not reach."""

import numpy as np
import pytest
from cuda_emulator.external_arrays import InterfaceArray
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation, intrinsics
from rsfront.runtime.launch import aliasing

SOURCE = """
rs_allocation source, target, pair[2];
int *counts, *more_counts;
short3 *triples, *more_triples;

int RS_KERNEL increment(int in) { return in + 1; }
int RS_KERNEL shift(int x) { return rsGetElementAt_int(source, max(x - 1, 0)); }
int RS_KERNEL shift_either(int x) { return rsGetElementAt_int(pair[x & 1], max(x - 1, 0)); }
int RS_KERNEL shift_and_mark(int x) {
    int left = rsGetElementAt_int(target, max(x - 1, 0));
    if (left < 0) rsSetElementAt_int(target, 0, x);
    return left;
}
void RS_KERNEL shift_globals(int x) {
    rsSetElementAt_int(target, rsGetElementAt_int(source, max(x - 1, 0)), x);
}
void RS_KERNEL double_globals(int x) { rsSetElementAt_int(target, 2 * rsGetElementAt_int(source, x), x); }
int RS_KERNEL write_then_read(int x) {
    rsSetElementAt_int(target, -x, x);
    return rsGetElementAt_int(source, x);
}
void RS_KERNEL reverse(int in, int x) { rsSetElementAt_int(target, in, rsAllocationGetDimX(target) - 1 - x); }
void RS_KERNEL count(int in) { rsAtomicInc(&counts[in]); rsAtomicInc(&more_counts[in]); }
void RS_KERNEL accumulate(int in) { counts[0] = more_counts[0] + in; }
void swap_lanes(const int2 *in, int2 *out) { out->x = in->y; out->y = in->x; }
void scale_lanes(const int2 *in, int2 *out) { out->x = 2 * in->x; out->y = 3 * in->y; }

void fill(rs_allocation to) {
    for (int x = 0; x < rsAllocationGetDimX(to); x++) rsSetElementAt_int(to, 10 + x, x);
}
void write_both() { rsSetElementAt_int(target, 7, 0); rsSetElementAt_int(source, 8, 1); }
void write_around_message() { counts[0] = 1; rsSendToClient(1); counts[1] += counts[0]; }
void write_triples() { triples[1] = (short3){1, 2, 3}; more_triples[0].y = 9; }
void copy_range(rs_allocation from, rs_allocation to) {
    rsSetElementAt_int(from, -1, 0);
    rsAllocationCopy1DRange(to, 0, 0, 4, from, 0, 0);
    rsSetElementAt_int(from, rsGetElementAt_int(from, 1) * 10, 3);
}
"""
SIZE = 3000
VALUES = np.arange(SIZE, dtype=np.int32)
SHIFTED = np.maximum(VALUES - 1, 0)
ARRAY_KINDS = pytest.mark.parametrize("create", [np.array, Allocation])


@pytest.fixture
def forbid_snapshots(monkeypatch):
    monkeypatch.setattr(aliasing, "_take_snapshot", lambda *_: pytest.fail("an array was copied"))


@ARRAY_KINDS
@pytest.mark.parametrize("kernel", ["shift", "shift_either", "shift_and_mark"])
@pytest.mark.parametrize("x", [None, (1, SIZE)])
def test_in_place_stencil_reads_old_values(instance, create, kernel, x):
    instance.source = instance.target = array = create(VALUES)
    instance.pair = array, array
    for _ in range(3):
        getattr(instance, kernel)(out=create(VALUES), x=x)
    for count in range(1, 4):
        getattr(instance, kernel)(out=array, x=x)
        assert_array_equal(array, np.maximum(VALUES - count, 0))


@ARRAY_KINDS
def test_scatter_into_input_reads_old_values(instance, create):
    instance.target = array = create(VALUES)
    for _ in range(3):
        instance.reverse(create(VALUES))
    for expected in (VALUES, VALUES[::-1], VALUES):
        instance.reverse(array)
        assert_array_equal(array, expected)


@ARRAY_KINDS
def test_array_bound_twice_is_one_object(instance, create):
    instance.source = instance.target = array = create(VALUES)
    for _ in range(3):
        array[...] = VALUES
        assert_array_equal(instance.write_then_read(shape=SIZE), -VALUES)


@ARRAY_KINDS
def test_race_between_two_names_of_one_array_runs_serially(instance, create):
    instance.counts = instance.more_counts = array = create(np.int32([0]))
    for count in range(1, 5):
        instance.accumulate(VALUES)
        assert array[0] == count * VALUES.sum()


@ARRAY_KINDS
def test_stencil_between_two_names_of_one_array_reads_old_values(instance, create):
    instance.source = instance.target = array = create(VALUES)
    for count in range(1, 5):
        instance.shift_globals(shape=SIZE)
        assert_array_equal(array, np.maximum(VALUES - count, 0))
    assert instance.source is array
    assert_array_equal(instance.shift(shape=SIZE), np.maximum(VALUES - 5, 0))


@ARRAY_KINDS
def test_old_style_kernel_in_place_reads_old_lanes(instance, create):
    pairs = VALUES.reshape(-1, 2)
    array, other = (Allocation(pairs, "int2") if create is Allocation else pairs.copy() for _ in range(2))
    for _ in range(3):
        instance.swap_lanes(array, out=other)
    for expected in (pairs[:, ::-1], pairs, pairs[:, ::-1]):
        instance.swap_lanes(array, out=array)
        assert_array_equal(array, expected)


@ARRAY_KINDS
def test_pointwise_calls_in_place_make_no_copy(instance, create, forbid_snapshots):
    instance.source = instance.target = array = create(VALUES)
    instance.increment(array, out=array, x=(0, 9))
    instance.double_globals(shape=SIZE)
    assert_array_equal(array, 2 * (VALUES + (VALUES < 9)))
    pairs = (
        Allocation(VALUES.reshape(-1, 2), "int2") if create is Allocation else VALUES.reshape(-1, 2).copy()
    )
    instance.scale_lanes(pairs, out=pairs)
    assert_array_equal(pairs, VALUES.reshape(-1, 2) * (2, 3))


def test_interleaved_views_make_no_snapshot(instance, forbid_snapshots):
    array = VALUES.copy()
    instance.increment(array[::2], out=array[1::2])
    instance.source, instance.target = array[::2], array[1::2]
    instance.write_both()
    assert array[:6].tolist() == [0, 7, 8, 3, 4, 5]


@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (8, 4), (12, 2)])
def test_self_overlapping_output_is_rejected(instance, strides):
    array = VALUES.copy()
    with pytest.raises(ValueError, match="out"):
        instance.increment(np.zeros((3, 3), np.int32), out=as_strided(array, (3, 3), strides))
    assert_array_equal(array, VALUES)


def test_self_overlapping_histogram_output_is_rejected(device):
    out = as_strided(np.zeros(257, np.uint32), (256, 2), (4, 4))
    with pytest.raises(ValueError, match="out repeats cells"):
        intrinsics.histogram(np.zeros((3, 3, 2), np.uint8), out=out, device=device)


def test_output_with_interleaved_axes_is_accepted(instance):
    out = as_strided(np.zeros(20, np.int32), (3, 2), (8, 12))
    assert_array_equal(instance.increment(VALUES[:6].reshape(3, 2), out=out), VALUES[1:7].reshape(3, 2))


def test_last_store_to_a_repeated_element_remains(instance):
    array = np.zeros(2, np.int32)
    instance.fill(as_strided(array, (4,), (0,)))
    assert array.tolist() == [13, 0]


def test_atomics_on_overlapping_views_lose_no_update(instance):
    array = np.zeros(5, np.int32)
    instance.counts, instance.more_counts = array[::2], array[1:4]
    instance.count(np.int32([0, 1, 1, 2]))
    assert array.tolist() == [1, 1, 4, 1, 1]


@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_overlapping_stores_respect_padding_and_byte_order(instance, dtype):
    array = np.zeros((3, 3), dtype)
    instance.triples, instance.more_triples = array, array[1:]
    instance.write_triples()
    assert array.tolist() == [[0, 0, 0], [1, 9, 3], [0, 0, 0]]


def test_read_only_view_of_a_written_array_is_not_written(instance):
    instance.target = array = np.zeros(2, np.int32)
    instance.source = np.broadcast_to(array, 2)
    with pytest.raises(ValueError, match="wrote to source, but that array is read-only"):
        instance.write_both()
    assert array[1] == 0


def test_range_copy_sees_earlier_writes_to_other_views(instance):
    array = VALUES[:8].copy()
    instance.copy_range(array[::2], array[1:5])
    assert array.tolist() == [-1, -1, 2, 4, 6, 5, 20, 7]


def test_strided_array_is_written_on_both_sides_of_a_message(source_file, device):
    array, allocations = np.zeros(2 * SIZE, np.int32), []

    def handle_message(*_):
        array[2] = 10 * array[0]
        allocations.extend(np.zeros(SIZE + 16, np.int32) for _ in range(9))  # these reuse any freed memory

    script = rsfront.load(source_file, device, on_message=handle_message)
    script.counts = array[::2]
    script.write_around_message()
    assert array[:3].tolist() == [1, 0, 11]
    assert not np.any(allocations)


def test_allocation_overlaps_its_host_view(instance):
    allocation = Allocation(VALUES)
    view = np.from_dlpack(allocation)
    for expected in (VALUES[::-1] + 1, VALUES + 2, VALUES[::-1] + 3):
        instance.increment(view[::-1], out=allocation)
        assert_array_equal(view, expected)
    view[...], instance.source = VALUES, allocation
    assert_array_equal(instance.shift(out=view), SHIFTED)


def test_allocation_overlaps_its_gpu_view(instance, cuda):
    allocation = Allocation(VALUES)
    address = allocation.__cuda_array_interface__["data"][0]
    memory = type("Memory", (), {"address": address})
    instance.source = view = InterfaceArray(cuda, VALUES, memory=memory)
    for count in range(1, 4):
        instance.shift(out=allocation)
        assert_array_equal(view.read(), np.maximum(VALUES - count, 0))


@pytest.mark.parametrize(
    "function",
    [
        lambda image, **options: intrinsics.blur(image, 2, **options),
        lambda image, **options: intrinsics.convolve(image, np.eye(3) / 3, **options),
        lambda image, **options: intrinsics.resize(image[:5, :6], (8, 40), **options),
        lambda image, **options: intrinsics.blend(image, image[::-1], **options),
    ],
)
@pytest.mark.parametrize("index", [np.s_[:8], np.s_[1:], np.s_[:8, ::-1]])
def test_intrinsic_output_overlaps_its_input(device, function, index):
    image = np.random.default_rng(0).integers(0, 256, (9, 40, 4), np.uint8)
    expected = image.copy()
    function(image[:8].copy(), out=expected[index], x=(1, 39), device=device)
    function(image[:8], out=image[index], x=(1, 39), device=device)
    assert_array_equal(image, expected)
