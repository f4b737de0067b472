"""Every array of a call is a view of one arena. A NumPy model reads all its inputs first, and then writes."""

from typing import NamedTuple

import numpy as np
import pytest
from cuda_emulator.external_arrays import InterfaceArray
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import rsfront

SOURCE = """
rs_allocation source, target;
int *pointer;
int width, height;

static int read_mirrored(int x, int y) { return rsGetElementAt_int(source, width - 1 - x, height - 1 - y); }

int RS_KERNEL gather(int in, int x, int y) { return 3 * in + read_mirrored(x, y); }
int RS_KERNEL negate(int in) { return -in; }
void RS_KERNEL scatter(int in, int x, int y) {
    rsSetElementAt_int(target, 3 * in + rsGetElementAt_int(source, x, y), width - 1 - x, height - 1 - y);
}
void RS_KERNEL scatter_through_pointer(int in, int x, int y) {
    pointer[width * (height - y) - 1 - x] = 3 * in + rsGetElementAt_int(source, x, y);
}
void old_style(const int *in, int *out, const int *data, uint32_t x, uint32_t y) {
    *out = 3 * *in;
    *out += in[width - 1 - 2 * (int)x] + data[width * (height - y) - 1 - x];
}

#pragma rs reduce(total) accumulator(add_and_scatter) combiner(add)
static void add_and_scatter(int *sum, int in, int x, int y) {
    *sum += in;
    rsSetElementAt_int(target, in + 1, width - 1 - x, height - 1 - y);
}
static void add(int *sum, const int *other) { *sum += *other; }

void copy_mirrored(rs_allocation from, rs_allocation to) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            rsSetElementAt_int(to, rsGetElementAt_int(from, width - 1 - x, y) + 1, x, y);
}
void update_both(rs_allocation first) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            rsSetElementAt_int(first, rsGetElementAt_int(first, x, y) + 1000, x, y);
            if (x & 1) rsSetElementAt_int(target, rsGetElementAt_int(target, x, y), x, y);
        }
}
void launch_twice(rs_allocation from, rs_allocation to) {
    for (int i = 0; i < 3; i++) {
        rsForEach(gather, from, to);
        rsForEach(negate, to, from);
    }
}
"""
ARENA_SIZE = 1200
EXAMPLES = settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


class View(NamedTuple):
    shape: tuple
    offset: int
    strides: tuple  # in elements

    def __call__(self, arena):
        return np.ndarray(
            self.shape, np.int32, arena, 4 * self.offset, [4 * stride for stride in self.strides]
        )


@st.composite
def draw_views(draw, may_repeat):
    """One view for each item of `may_repeat`, which says whether its elements may overlap each other."""
    shape = height, width = draw(st.sampled_from([1, 3])), draw(st.sampled_from([2, 5, 35]))
    layouts = [(width, 1), (width + 1, 1), (2 * width, 2), (-width, -1), (1, height)]
    views = []
    for is_repeating in may_repeat:
        strides = draw(st.sampled_from([layouts[0], *layouts, *[(0, 1), (1, 1), (1, 0)] * is_repeating]))
        offset = draw(st.sampled_from([300, 300, 301, 299, 304, 300 + width, 900]))
        views.append(View(shape, offset, strides))
    return views


class Arena:
    """On the host, in an Allocation that NumPy has a view of, or in another library's GPU memory."""

    def __init__(self, kind, gpu):
        self.array = np.arange(ARENA_SIZE, dtype=np.int32)
        if kind == "exported":
            self.array = np.from_dlpack(rsfront.Allocation(self.array))
        self.external = InterfaceArray(gpu, self.array) if kind == "gpu" else None

    def get_view(self, view):
        return self.external.make_view(view) if self.external else view(self.array)

    def read(self):
        return self.external.read() if self.external else self.array.copy()


@pytest.fixture(params=["host", "gpu"])
def create_arena(request):
    gpu = request.getfixturevalue("cuda") if request.param == "gpu" else None
    return lambda: Arena(request.param, gpu)


def check_call(script, create_arena, argument_views, global_views, call, model, may_raise=False):
    """Calls with overlapping arguments first, then after calls with disjoint ones have filled the caches."""
    arena = create_arena()
    script.source = script.target = script.pointer = None
    script.height, script.width = argument_views[0].shape
    for name, view in global_views.items():
        setattr(script, name, arena.get_view(view))
    overlapping = [arena.get_view(view) for view in argument_views]
    disjoint = [create_arena().get_view(view) for view in argument_views]
    for warm_up_count in (0, 3, 0, 0):
        for _ in range(warm_up_count):
            call(*disjoint)
        expected = arena.read()
        try:
            result = call(*overlapping)
        except ValueError:
            assert may_raise and arena.external
            assert_array_equal(arena.read(), expected)
            return
        expected_result = model(*(view(expected) for view in (*argument_views, *global_views.values())))
        assert_array_equal(arena.read(), expected)
        assert expected_result is None or result == expected_result


def draw_ranges(data, shape):
    """The launch options, and the index of the cells that they select."""
    if data.draw(st.booleans()):
        return {}, np.s_[:, :]
    y, x = (tuple(sorted(data.draw(st.integers(0, size)) for _ in range(2))) for size in shape)
    return {"x": x, "y": y}, (slice(*y), slice(*x))


def flip_axes(array):
    return array[::-1, ::-1]


def is_one_object(first, second):
    return first.ctypes.data == second.ctypes.data and all(
        size == 1 or a == b for size, a, b in zip(first.shape, first.strides, second.strides)
    )


@pytest.mark.parametrize("is_fused", [False, True])
@EXAMPLES
@given(views=draw_views([True, False, True]), data=st.data())
def test_output_overlaps_input_and_global(instance, create_arena, is_fused, views, data):
    ranges, index = draw_ranges(data, views[0].shape)

    def call(values, out):
        instance.gather(instance.negate(values) if is_fused else values, out=out, **ranges)

    def model(values, out, source):
        out[index] = (3 * (-values if is_fused else values) + flip_axes(source))[index]

    function = rsfront.fuse(call) if is_fused else call
    check_call(instance, create_arena, views[:2], {"source": views[2]}, function, model)


@pytest.mark.parametrize(("kernel", "name"), [("scatter", "target"), ("scatter_through_pointer", "pointer")])
@EXAMPLES
@given(views=draw_views([True, True, False]), data=st.data())
def test_written_global_overlaps_input_and_global(instance, create_arena, kernel, name, views, data):
    ranges, index = draw_ranges(data, views[0].shape)

    def model(values, source, target):
        flip_axes(target)[index] = (3 * values + source)[index]

    global_views = {"source": views[1], name: views[2]}
    check_call(
        instance,
        create_arena,
        views[:1],
        global_views,
        lambda values: getattr(instance, kernel)(values, **ranges),
        model,
    )


@EXAMPLES
@given(views=draw_views([True, False, True]), data=st.data())
def test_old_style_output_overlaps_input_and_user_data(instance, views, data):
    ranges, index = draw_ranges(data, views[0].shape)

    def call(values, out, user_data):
        instance.old_style(values, out=out, user_data=user_data, **ranges)

    def model(values, out, user_data):
        out[index] = (3 * values + values[:, ::-1] + flip_axes(user_data))[index]

    check_call(instance, lambda: Arena("exported", None), views, {}, call, model)


@EXAMPLES
@given(views=draw_views([True, False]))
def test_reduction_writes_its_input(instance, create_arena, views):
    def model(values, target):
        total = values.sum(dtype=np.int32)
        flip_axes(target)[...] = values + 1
        return total

    check_call(instance, create_arena, views[:1], {"target": views[1]}, instance.total, model)


@EXAMPLES
@given(views=draw_views([True, False]))
def test_invokable_arguments_overlap(instance, create_arena, views):
    def model(source, target):
        source = source if is_one_object(source, target) else source.copy()
        for y, x in np.ndindex(target.shape):
            target[y, x] = source[y, -1 - x] + 1

    check_call(instance, create_arena, views, {}, instance.copy_mirrored, model)


@EXAMPLES
@given(views=draw_views([False, False]))
def test_stores_to_overlapping_arrays_keep_program_order(instance, create_arena, views):
    def model(first, target):
        first_copy = first.copy()
        target_copy = first_copy if is_one_object(first, target) else target.copy()
        for y, x in np.ndindex(first.shape):
            first[y, x] = first_copy[y, x] = first_copy[y, x] + 1000
            if x & 1:
                target[y, x] = target_copy[y, x]

    check_call(
        instance, create_arena, views[:1], {"target": views[1]}, instance.update_both, model, may_raise=True
    )


@EXAMPLES
@given(views=draw_views([False, False, True]))
def test_each_launch_of_an_invokable_reads_its_inputs_first(instance, create_arena, views):
    def model(first, second, source):
        for _ in range(3):
            second[...] = 3 * first + flip_axes(source)
            first[...] = -second

    check_call(instance, create_arena, views[:2], {"source": views[2]}, instance.launch_twice, model)
