"""Launches on any array layout match NumPy, and modify no byte outside the output.

The arrays of a launch are views of one arena. A NumPy model runs on a copy of the arena, and the two must
then be equal, including guard bytes, stride gaps and inputs.
"""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

SOURCE = """
rs_allocation other;
uchar4 RS_KERNEL bytes(uchar4 a, uchar4 b) { return a - b; }
short3 RS_KERNEL triples(short3 a, short3 b) { return a - b; }
long RS_KERNEL placed(long a, long b, int x, int y, int z) { return a - b + x + 100 * y + 10000 * z; }
void pointers(const short3 *a, short3 *out) { *out = -*a; }
int RS_KERNEL bound(int a, int x, int y, int z) { return a - rsGetElementAt_int(other, x, y, z); }
#pragma rs reduce(total) accumulator(add)
static void add(int2 *sum, int2 in) { *sum += in; }
"""
GUARD_BYTES = 64
LAUNCHES = settings(
    max_examples=120,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
SHAPES = st.tuples(
    st.lists(st.sampled_from([2, 1, 3, 5, 0]), max_size=2), st.sampled_from([7, 1, 2, 16, 33, 67, 130, 0])
).map(lambda parts: (*parts[0], parts[1]))


class View(NamedTuple):
    shape: tuple
    dtype: np.dtype
    offset: int
    strides: tuple
    end: int

    def get_array(self, arena):
        return np.ndarray(self.shape, self.dtype, arena, self.offset, self.strides)


def draw_view(draw, shape, dtype, start, may_repeat):
    dtype, axes, steps = np.dtype(dtype), range(len(shape))[::-1], [1] * len(shape)
    if draw(st.booleans()):
        dtype = dtype.newbyteorder(draw(st.sampled_from("=S")))
        axes = draw(st.permutations(axes))
        steps = [draw(st.sampled_from([1, -1, 2, -3] + [0] * may_repeat)) for _ in shape]
    strides, extent = [0] * len(shape), dtype.itemsize
    for axis in axes:
        strides[axis] = extent * steps[axis]
        extent *= max(shape[axis] * abs(steps[axis]), 1)
    start += draw(st.sampled_from([0, 0, 1, dtype.itemsize, 8 * dtype.itemsize]))
    before = sum(-stride * max(size - 1, 0) for size, stride in zip(shape, strides) if stride < 0)
    return View(shape, dtype, start + before, tuple(strides), start + extent)


def draw_launch(draw, dtype, lanes, inputs):
    """The views, with the output first; the arena; the launch options; and the cells that they select."""
    shape = draw(SHAPES)
    views = [draw_view(draw, shape + lanes, dtype, GUARD_BYTES, may_repeat=False)]
    for _ in range(inputs):
        relation = draw(st.sampled_from(["apart", "apart", "overlapping", "same"]))
        start = (
            GUARD_BYTES
            if relation == "overlapping"
            else GUARD_BYTES * (2 + max(view.end for view in views) // GUARD_BYTES)
        )
        views.append(views[0] if relation == "same" else draw_view(draw, shape + lanes, dtype, start, True))
    arena = np.random.default_rng(0).integers(0, 256, max(view.end for view in views) + GUARD_BYTES, np.uint8)
    ranges = {}
    if draw(st.booleans()):
        for axis, size in zip("xyz", reversed(shape)):
            ranges[axis] = tuple(sorted(draw(st.integers(0, size)) for _ in range(2)))
    return views, arena, ranges, tuple(slice(*span) for span in reversed(ranges.values()))


def subtract_with_coordinates(a, b):
    return a - b + sum(coordinate * 100**axis for axis, coordinate in enumerate(np.indices(a.shape)[::-1]))


@pytest.mark.parametrize(
    ("name", "dtype", "lanes", "inputs", "model"),
    [
        ("bytes", "u1", (4,), 2, np.subtract),
        ("triples", "i2", (3,), 2, np.subtract),
        ("placed", "i8", (), 2, subtract_with_coordinates),
        ("pointers", "i2", (3,), 1, np.negative),
    ],
)
@LAUNCHES
@given(data=st.data())
def test_kernel_matches_numpy_for_any_layout(instance, name, dtype, lanes, inputs, model, data):
    views, arena, ranges, index = draw_launch(data.draw, dtype, lanes, inputs)
    expected, kernel = arena.copy(), getattr(instance, name)
    out, *sources = (view.get_array(arena) for view in views)
    new = np.zeros(out.shape, dtype)
    new[index] = model(*sources)[index]
    assert_array_equal(kernel(*sources, **ranges), new, strict=True)
    for _ in range(3):
        kernel(*sources, out=out, **ranges)
        views[0].get_array(expected)[index] = model(*(view.get_array(expected) for view in views[1:]))[index]
        assert_array_equal(arena, expected)


@LAUNCHES
@given(data=st.data())
def test_bound_array_matches_numpy_for_any_layout(instance, data):
    views, arena, _, _ = draw_launch(data.draw, "i4", (), 2)
    expected = arena.copy()
    out, source, instance.other = (view.get_array(arena) for view in views)
    for _ in range(3):
        instance.bound(source, out=out)
        views[0].get_array(expected)[...] = views[1].get_array(expected) - views[2].get_array(expected)
        assert_array_equal(arena, expected)


@LAUNCHES
@given(data=st.data())
def test_reduction_matches_numpy_for_any_layout(instance, data):
    views, arena, ranges, index = draw_launch(data.draw, "i4", (2,), 1)
    source, before = views[1].get_array(arena), arena.copy()
    values = source[index].reshape(math.prod(source[index].shape[:-1]), 2)
    assert_array_equal(instance.total(source, **ranges), values.sum(0, np.int32))
    assert_array_equal(arena, before)


@pytest.mark.parametrize("step", [1, 2])
def test_read_only_view_of_output_is_valid_input(instance, step):
    values = np.arange(80, dtype=np.uint8).reshape(20, 4)[::step]
    view, expected = values.view(), values - 1
    view.flags.writeable = False
    instance.bytes(view, np.ones_like(values), out=values)
    assert_array_equal(values, expected)
