"""Compares launches on Dask arrays, in one process, with NumPy."""

from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from cuda_emulator.external_arrays import InterfaceArray
from numpy.testing import assert_array_equal

import rsfront
from rsfront import intrinsics
from rsfront.runtime.script import specialization_policy

SOURCE = Path(__file__).with_name("grid.rs")
VALUES = np.random.default_rng(0).uniform(0, 9, (11, 50)).astype(np.float32)
DASK_VALUES = da.from_array(VALUES, ((4, 1, 6), (37, 2, 11)))
IMAGE = np.random.default_rng(1).integers(0, 256, (23, 41, 4), np.uint8)


@pytest.fixture
def instance(device):
    return rsfront.load(SOURCE, device)


def assert_lazy_equal(lazy, expected):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected, strict=True)


def test_globals_and_arrays_are_captured_at_the_call(instance):
    instance.gain, instance.tint, other = 2, np.arange(50, dtype=np.float32), VALUES.copy()
    result = instance.add(instance.negate(instance.tinted(instance.scale(DASK_VALUES))), other)
    instance.gain, instance.tint[:], other[:] = 3, 0, 0
    assert_lazy_equal(result, VALUES - VALUES * 2 * np.arange(50, dtype=np.float32))
    assert result.chunks == DASK_VALUES.chunks


def test_inputs_may_be_chunked_differently(instance):
    assert_lazy_equal(instance.add(DASK_VALUES, DASK_VALUES.rechunk(7)), VALUES * 2)


@pytest.mark.parametrize("shape", [(70,), (9, 35), (5, 4, 9)])
def test_coordinates_and_dimensions_refer_to_the_whole_array(instance, shape):
    expected = np.zeros((*shape, 3), np.int32)
    for axis, (indices, size) in enumerate(zip(np.indices(shape)[::-1], shape[::-1])):
        expected[..., axis] = indices + 100 * size
    assert_lazy_equal(
        instance.coordinates(da.zeros(shape, dtype=np.float32, chunks=[size * 2 // 3 for size in shape])),
        expected,
    )


def test_empty_array_may_have_several_chunks(instance):
    assert_lazy_equal(instance.scale(da.zeros(0, dtype=np.float32, chunks=((0, 0),))), np.float32([]))


def test_device_blocks_produce_numpy_blocks(instance, cuda):
    result = instance.scale(
        DASK_VALUES.map_blocks(lambda block: InterfaceArray(cuda, block.copy()), meta=VALUES[:0, :0])
    )
    assert type(result.to_delayed()[0, 0].compute()) is np.ndarray
    assert_lazy_equal(result, VALUES)


def test_blocks_may_be_strided_views(instance, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 0)
    assert_lazy_equal(instance.scale(DASK_VALUES[:, ::-2]), VALUES[:, ::-2])
    assert instance.mean(DASK_VALUES[:, ::-2]).compute() == pytest.approx(VALUES[:, ::-2].mean())


def test_device_blocks_may_be_strided_views(instance, cuda):
    blocks = DASK_VALUES.map_blocks(
        lambda block: InterfaceArray(cuda, block[::-1], np.flipud), meta=VALUES[:0, :0]
    )
    assert_lazy_equal(instance.scale(blocks), VALUES)


def test_ranges_refer_to_the_whole_array(instance):
    expected = np.zeros_like(VALUES)
    expected[5:9, 30:38] = VALUES[5:9, 30:38]
    assert_lazy_equal(instance.scale(DASK_VALUES, x=(30, 38), y=(5, 9)), expected)
    assert instance.mean(DASK_VALUES, x=(30, 38), y=(5, 9)).compute() == pytest.approx(
        VALUES[5:9, 30:38].mean()
    )


def test_random_numbers_match_the_unchunked_launch(device):
    chunked, other = (rsfront.load(SOURCE, device, seed=3) for _ in range(2))
    assert_lazy_equal(chunked.noisy(chunked.noisy(DASK_VALUES)), other.noisy(other.noisy(VALUES)))


@pytest.mark.parametrize(("radius", "halo"), [(0, None), (1, 1), (3, (3, 4)), (60, 60)])
def test_bound_array_is_readable_within_the_halo(instance, radius, halo):
    instance.source, instance.radius = DASK_VALUES, radius
    rows, columns = np.maximum(np.arange(11) - radius, 0), np.minimum(np.arange(50) + radius, 49)
    assert_lazy_equal(instance.diagonal(halo=halo), VALUES[rows][:, columns])


def test_read_past_the_halo_faults(instance):
    instance.source, instance.radius = da.from_array(VALUES, (11, 37)), 2
    with pytest.raises(
        rsfront.KernelError, match="x = 38 is past the halo of this chunk of 'source'"
    ) as caught:
        instance.diagonal(halo=1).compute()
    assert (caught.value.file, caught.value.cell) == ("grid.rs", (36, 0, 0))
    with pytest.raises(rsfront.KernelError, match="needs the rsGetElementAt_ of its own type"):
        instance.untyped().compute()


def test_bounds_policy_applies_at_the_array_edge(instance, device):
    clamping = rsfront.load(SOURCE, device, bounds="clamp")
    instance.source = clamping.source = DASK_VALUES
    assert_lazy_equal(clamping.left(halo=1), VALUES[:, np.maximum(np.arange(50) - 1, 0)])
    with pytest.raises(rsfront.KernelError, match=r"x = -1 is out of range for 'source' \(valid: 0 to 49\)"):
        instance.left(halo=1).compute()
    with pytest.raises(rsfront.KernelError, match="past the halo"):
        clamping.left().compute()


def test_invokable_can_query_shape_but_not_read_data(instance):
    instance.source = DASK_VALUES
    instance.store_width()
    assert (instance.width, instance.source.name) == (50, DASK_VALUES.name)
    with pytest.raises(TypeError, match="source is a Dask array"):
        instance.read_first()
    instance.store_pointer()
    with pytest.raises(TypeError, match="reads through a pointer or handle that is computed at run time"):
        instance.load_pointer(DASK_VALUES)
    assert_array_equal(instance.scale(VALUES), VALUES)


def test_reductions_combine_across_chunks(instance):
    assert instance.mean(DASK_VALUES).compute() == pytest.approx(VALUES.mean(dtype=float), 1e-12)
    assert_lazy_equal(
        instance.peak(DASK_VALUES), np.array(np.unravel_index(VALUES.argmax(), VALUES.shape)[::-1], np.int32)
    )


def test_array_may_exceed_32_bit_indices(instance):
    huge = da.ones((3_000_000, 2_000_000), dtype=np.float32, chunks=((2_999_999, 1), (1_999_998, 2)))
    instance.source = huge
    assert instance.diagonal(halo=0).shape == huge.shape
    assert instance.coordinates(huge).blocks[1, 1].compute()[0, 1].tolist() == [201_999_999, 302_999_999, 0]
    line = da.ones(1 << 33, dtype=np.float32, chunks=((*[1 << 30] * 7, (1 << 30) - 5, 5),))
    instance.gain = 4
    assert instance.scale(line)[-5:].compute().tolist() == [4] * 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda instance: instance.count(DASK_VALUES),
            TypeError,
            "count of grid.rs cannot run on a Dask array, because it writes to 'counter'",
        ),
        (lambda instance: instance.scatter(DASK_VALUES), TypeError, "scatter of grid.rs .* writes to 'sink'"),
        (
            lambda instance: instance.read_neighbor(DASK_VALUES),
            TypeError,
            "read_neighbor of grid.rs .* other chunks",
        ),
        (lambda instance: instance.scale(DASK_VALUES, out=VALUES), TypeError, "out= cannot"),
        (
            lambda instance: instance.scale(DASK_VALUES.astype(float)),
            TypeError,
            "argument 'in' has dtype float64",
        ),
        (
            lambda instance: instance.add(DASK_VALUES, DASK_VALUES[1:]),
            ValueError,
            r"argument 'b' has \(10, 50\) cells",
        ),
        (lambda instance: instance.scale(DASK_VALUES[DASK_VALUES > 1]), ValueError, "unknown size"),
        (lambda instance: instance.scale(DASK_VALUES, halo=-1), ValueError, "halo is -1"),
        (
            lambda instance: intrinsics.resize(DASK_VALUES, (2, 2)),
            TypeError,
            "resize cannot run on a Dask array",
        ),
        (lambda instance: intrinsics.blur(DASK_VALUES, -1), ValueError, "radius is -1"),
    ],
)
def test_unsupported_launch_is_rejected_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(rsfront.load(SOURCE, "cpu"))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (intrinsics.blur, [6.5]),
        (intrinsics.convolve, [np.linspace(0, 0.08, 25)]),
        (intrinsics.color_matrix, ["greyscale"]),
        (intrinsics.blend, [IMAGE[::-1]]),
        (intrinsics.lut3d, [IMAGE[:2, :6].reshape(2, 2, 3, 4)]),
    ],
)
@pytest.mark.parametrize("ranges", [{}, {"x": (9, 30), "y": (2, 7)}])
def test_intrinsics_compute_their_halo(function, arguments, ranges):
    lazy = da.from_array(IMAGE, (8, 20, 2))
    assert_lazy_equal(function(lazy, *arguments, **ranges), function(IMAGE, *arguments, **ranges))


def test_fused_function_accepts_dask_arrays_and_blocks(instance):
    fused = rsfront.fuse(lambda values: instance.negate(instance.scale(values)))
    instance.gain = 2
    assert_lazy_equal(fused(DASK_VALUES), VALUES * -2)
    assert_lazy_equal(
        DASK_VALUES.map_blocks(cloudpickle.loads(cloudpickle.dumps(fused)), meta=VALUES[:0, :0]), VALUES * -2
    )


def test_histograms_are_summed_across_chunks():
    expected = np.stack([np.bincount(IMAGE[..., c].ravel(), minlength=256) for c in range(4)], 1)
    assert_lazy_equal(intrinsics.histogram(da.from_array(IMAGE, (8, 20, 4))), expected.astype(np.uint64))


def test_delayed_value_is_rejected(load_script):
    with pytest.raises(TypeError, match="needs to be a NumPy array"):
        load_script("int RS_KERNEL copy(int v) { return v; }").copy(dask.delayed(np.arange)(4))
