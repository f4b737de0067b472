"""Compares fused functions with their unfused results, and with NumPy."""

import functools
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import intrinsics
from rsfront.runtime.dispatch.dispatcher import Dispatcher

MATH_SOURCE = """#pragma version(1)
float gain = 2;
float table[4] = {1, 2, 3, 4};
int calls;
rs_allocation source;
float *bound;
static float offsets[2] = {0.25f, 0.5f};
typedef struct Pair { float value; short tag; } Pair;

void setOffset(float offset) { offsets[1] = offset; }
void wipe() { rsSetElementAt_float(source, -1, 0, 0); }
float RS_KERNEL scale(float in) { return in * gain; }
float RS_KERNEL shift(float in, int x) { return in + offsets[x & 1]; }
float RS_KERNEL add(float a, float b) { return a + b; }
float RS_KERNEL ramp(rs_kernel_context context, int x, int y) { return y * rsGetDimX(context) + x; }
float RS_KERNEL look(float in) { return table[(int)in]; }
float RS_KERNEL right(int x, int y) { return rsGetElementAt_float(source, min(x + 1, 36), y); }
float RS_KERNEL first(float in) { return in + bound[0]; }
float RS_KERNEL counted(float in) { rsAtomicInc(&calls); return in; }
float RS_KERNEL noisy(float in) { return in + rsRand(1.0f); }
Pair RS_KERNEL tag(float in, int x) { return (Pair){in, x}; }
float RS_KERNEL untag(Pair in) { return ++in.tag * in.value; }
half RS_KERNEL narrow(float in) { return in; }
float3 RS_KERNEL spread(half in) { return (float3){in, -in, 1}; }
char RS_KERNEL signed_byte(float3 in) { return in.y; }
void old(const float *in, float *out) { if (*in > 1) *out = -*in; }
void reach(const float *in, float *out, uint32_t x) { *out = in[x ? -1 : 0]; }

#pragma rs reduce(total) accumulator(sum)
static void sum(long *all, float in) { *all += (long)in; }
#pragma rs reduce(peak) accumulator(most)
static void most(float *all, float in) { *all = max(*all, in); }
"""
MATH_SOURCE = MATH_SOURCE.replace("accumulator(sum)", "accumulator(sum) combiner(join)")
MATH_SOURCE += "static void join(long *all, const long *other) { *all += *other; }\n"
COLOR_SOURCE = """#pragma version(1)
#pragma rs_fp_relaxed
uchar4 RS_KERNEL invert(uchar4 in) { return (uchar4){255 - in.r, 255 - in.g, 255 - in.b, in.a}; }
uchar RS_KERNEL blue(uchar3 in) { return in.b; }
uchar RS_KERNEL halve(uchar in) { return in / 2; }
float RS_KERNEL root_of(float in) { return sqrt(in) * 0.3f + 0.1f; }
"""
VALUES = np.random.default_rng(0).uniform(0, 3, (9, 37)).astype(np.float32)
IMAGE = np.random.default_rng(1).integers(0, 256, (9, 37, 4), np.uint8)


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fusion")
    (directory / "math.rs").write_text(MATH_SOURCE)
    (directory / "colors.rs").write_text(COLOR_SOURCE)
    return directory


@pytest.fixture
def load_math(source_directory, device):
    return functools.partial(rsfront.load, source_directory / "math.rs", device)


@pytest.fixture
def instance(load_math):
    return load_math()


@pytest.fixture
def colors(source_directory, device):
    return rsfront.load(source_directory / "colors.rs", device)


@pytest.fixture
def launch_outputs(monkeypatch):
    """Records the output buffer of each kernel launch."""
    outputs, run = [], Dispatcher.run_request

    def record_launch(dispatcher, request):
        if request.key.kind == "kernel":
            outputs.append(request.arguments.get(1))
        run(dispatcher, request)

    monkeypatch.setattr(Dispatcher, "run_request", record_launch)
    return outputs


def compare_and_explain(function, *args):
    """Asserts that the fused and unfused results match, and returns the explanation without file names."""
    fused, expected = rsfront.fuse(function), function(*args)
    for _ in range(2):
        actual = fused(*args)
        for actual_item, expected_item in zip(
            *(result if type(result) is tuple else [result] for result in (actual, expected))
        ):
            assert type(actual_item) is type(expected_item)
            assert_array_equal(actual_item, expected_item, strict=True)
    return fused.explain().replace(" (math.rs)", "").replace(" (colors.rs)", "").splitlines()


def test_stages_fuse_into_one_launch_with_current_globals(instance, launch_outputs):
    fused = rsfront.fuse(lambda values: instance.shift(instance.scale(values)))
    odd = np.arange(37) % 2 == 1
    assert_array_equal(fused(VALUES), VALUES * 2 + np.where(odd, 0.5, 0.25).astype(np.float32))
    instance.gain = 3
    instance.setOffset(7)
    assert_array_equal(fused(VALUES), VALUES * 3 + np.where(odd, 7, 0.25).astype(np.float32))
    assert len(launch_outputs) == 2
    assert fused.explain() == "1. scale (math.rs) + shift (math.rs): one kernel"


def test_stage_captures_the_globals_of_its_instance_at_the_call(load_math, instance):
    other = load_math()
    other.gain = 5

    @rsfront.fuse
    def fused(values, gain):
        instance.gain = gain
        values = other.scale(instance.scale(values))
        instance.gain += 1
        return instance.scale(values)

    for gain in (2, 3):
        assert_array_equal(fused(VALUES, gain), VALUES * gain * 5 * (gain + 1))
        assert instance.gain == gain + 1
    assert fused.explain().count("\n") == 0


@pytest.mark.parametrize("kind", [np.asarray, np.asfortranarray, rsfront.Allocation])
def test_dag_with_several_results_fuses(instance, colors, kind):
    def function(values):
        scaled = instance.scale(values)
        return (
            instance.add(colors.root_of(scaled), instance.ramp(shape=values.shape)),
            scaled,
            instance.shift(scaled),
        )

    assert compare_and_explain(function, kind(VALUES)) == [
        "1. scale + root_of + ramp + add + shift: one kernel"
    ]


def test_intermediates_may_have_any_element_type(instance):
    def function(values):
        tagged = instance.tag(values)
        spread = instance.spread(
            instance.narrow(instance.add(instance.untag(tagged), instance.untag(tagged)))
        )
        return instance.signed_byte(spread), spread, instance.scale(instance.old(values))

    assert len(compare_and_explain(function, VALUES)) == 1


def test_stencil_starts_a_group_and_reuses_its_buffer(instance, launch_outputs):
    def function(values):
        instance.source = instance.shift(instance.scale(values))
        return instance.scale(instance.right(shape=values.shape))

    assert compare_and_explain(function, VALUES) == [
        "1. scale + shift: one kernel, ended because it is assigned to 'source' of math.rs",
        "2. right + scale: one kernel",
    ]
    fused = rsfront.fuse(function)
    launch_outputs.clear()
    for _ in range(6):
        fused(VALUES)
    assert len(set(launch_outputs[::2])) == 2  # the script references one until it is assigned the other


def test_scratch_buffer_bound_to_a_global_is_not_reused(instance):
    @rsfront.fuse
    def fused(values):
        scaled = instance.scale(values)
        instance.bound = scaled
        previous = instance.right(shape=values.shape)
        instance.source = scaled
        return previous

    instance.source = VALUES * 0
    for count in range(1, 5):
        assert fused(np.full_like(VALUES, count))[0, 0] == 2 * (count - 1)


def test_reduction_result_is_usable_by_later_stages(instance):
    def function(values):
        scaled = instance.shift(instance.scale(values))
        instance.gain = instance.peak(scaled)
        result = instance.scale(scaled), instance.total(scaled)
        instance.gain = 2
        return result

    assert compare_and_explain(function, VALUES)[:2] == [
        "1. scale + shift: one kernel, ended because peak needs its result",
        "2. peak: not fused, because it is a reduction",
    ]


@pytest.mark.parametrize(
    ("stage", "options", "reason"),
    [
        ("counted", {}, "it writes globals"),
        ("reach", {}, "its pointers may reach other cells"),
        ("scale", {"x": (3, 9)}, "it visits only a range of cells"),
    ],
)
def test_explain_reports_the_fusion_blocker(instance, stage, options, reason):
    lines = compare_and_explain(
        lambda values: instance.shift(getattr(instance, stage)(instance.scale(values), **options)), VALUES
    )
    assert lines[1] == f"2. {stage}: not fused, because {reason}"


def test_random_numbers_match_the_unfused_calls(load_math):
    def function(instance):
        return instance.noisy(instance.noisy(VALUES))

    assert_array_equal(rsfront.fuse(function)(load_math(seed=1)), function(load_math(seed=1)))


def test_deferred_stage_runs_before_its_input_is_overwritten(instance):
    def function(values, other):
        before, shifted = instance.scale(values), instance.shift(other)
        instance.shift(instance.scale(values), out=values)
        instance.source = other
        instance.wipe()
        return before, shifted, instance.scale(values)

    arrays, copies = ([VALUES.copy(), VALUES.copy()] for _ in range(2))
    for actual, expected in zip([*rsfront.fuse(function)(*arrays), *arrays], [*function(*copies), *copies]):
        assert_array_equal(actual, expected)


def test_intermediate_may_be_updated_in_place(instance):
    def function(values):
        scaled = instance.scale(values)
        before = instance.shift(scaled)
        instance.add(scaled, before, out=scaled)
        instance.scale(before, out=before, y=(2, 4))
        return scaled, before

    assert compare_and_explain(function, VALUES)[0].startswith("1. scale + shift")


def test_launch_with_cached_plan_is_still_traced(instance):
    for _ in range(4):
        instance.gain = 2
        instance.scale(VALUES)

    @rsfront.fuse
    def fused():
        instance.gain = 4
        return instance.scale(VALUES)

    assert_array_equal(fused(), VALUES * 4)


@pytest.mark.parametrize("create", [np.array, rsfront.Allocation])
def test_function_reads_what_a_kernel_wrote_to_a_closure_array(instance, create):
    out, instance.source = create(VALUES * 0), (bound := create(VALUES))

    @rsfront.fuse
    def fused(values):
        scaled, peak = instance.scale(values), instance.peak(values)
        instance.scale(instance.scale(scaled), out=out)
        instance.wipe()
        instance.gain = peak
        return np.array(out), bound[0, 0], instance.scale(scaled)

    assert "before the function continues" in fused.explain(VALUES)
    assert not np.any(out)
    seen_out, seen_bound, result = fused(VALUES)
    assert_array_equal(seen_out, VALUES * 8)
    assert seen_bound == -1
    assert_array_equal(result, VALUES * 2 * VALUES.max())


@pytest.mark.parametrize("create", [np.array, rsfront.Allocation])
@pytest.mark.parametrize("use", ["input", "bound before", "bound inside", "intrinsic"])
def test_function_cannot_modify_a_closure_array_that_a_pending_step_reads(
    instance, device, launch_outputs, create, use
):
    array = create(VALUES)
    instance.bound = array if use == "bound before" else None

    @rsfront.fuse
    def fused(values):
        if use == "bound inside":
            instance.bound = array
        if use == "intrinsic":
            result = intrinsics.blur(array, device=device)
        else:
            result = instance.scale(array) if use == "input" else instance.first(values)
        array[0, 0] = 5
        return result

    with pytest.raises(rsfront.TraceError, match="cannot modify an array after"):
        fused(VALUES)
    assert not launch_outputs


def test_stages_that_only_read_closure_arrays_fuse(instance):
    instance.bound = VALUES.copy()
    assert compare_and_explain(
        lambda values: instance.add(instance.first(values), VALUES.T.copy().T), VALUES
    ) == ["1. first + add: one kernel"]


def test_pointwise_intrinsics_fuse_with_kernels(colors, device):
    def function(image, table):
        grey = intrinsics.color_matrix(colors.invert(image), "greyscale", device=device)
        soft = intrinsics.blur(grey, 2, device=device)
        mixed = intrinsics.blend(intrinsics.lut(image, table, device=device), soft, "add", device=device)
        return colors.halve(mixed), intrinsics.histogram(mixed, device=device)

    lines = compare_and_explain(function, IMAGE, np.arange(256)[::-1] // 2)
    assert [line.count(" + ") for line in lines] == [1, 0, 1, 0, 0]
    assert lines[1] == "2. blur: not fused, because it reads neighbouring pixels"
    assert lines[2].endswith("ended because halve reads its result as another element type")


def test_four_lane_result_may_be_read_as_three_lanes(colors):
    assert len(compare_and_explain(lambda image: colors.blue(colors.invert(image)), IMAGE)) == 2


def test_group_is_split_at_the_array_limit(instance):
    layers = [VALUES + count for count in range(11)]
    lines = compare_and_explain(lambda layers: functools.reduce(instance.add, layers), layers)
    assert len(lines) == 2
    assert lines[0].endswith("at most 9 arrays")


def test_stage_keeps_its_bounds_policy_and_source_locations(load_math, instance):
    clamping = load_math(bounds="clamp")
    fused = rsfront.fuse(lambda values: instance.look(instance.scale(clamping.look(values))))
    instance.gain = 0.5
    assert_array_equal(fused(VALUES + 10), np.full_like(VALUES, 3))
    instance.gain = 1
    with pytest.raises(rsfront.KernelError, match="index 4 is out of range for 'table'") as caught:
        fused(VALUES + 10)
    assert caught.value.file == "math.rs"
    assert "look" in MATH_SOURCE.splitlines()[caught.value.line - 1]
    assert_array_equal(fused(VALUES * 0), np.full_like(VALUES, 2))


def test_group_is_split_between_devices(source_directory, instance, device):
    host = rsfront.load(source_directory / "math.rs", "cpu")
    lines = compare_and_explain(lambda values: host.scale(instance.scale(host.scale(values))), VALUES)
    assert len(lines) == (1 if device == "cpu" else 3)


def test_nested_calls_fuse_and_dead_stages_are_eliminated(instance):
    inner = rsfront.fuse(lambda values: instance.scale(values[1:]))

    @rsfront.fuse
    def outer(*, values):
        instance.look(values)
        return {"result": [instance.scale(inner(values))], "note": "kept"}

    assert outer.explain(values=VALUES).splitlines() == [
        "1. scale (math.rs) + scale (math.rs): one kernel",
        "Not run, because nothing uses it: look (math.rs)",
    ]
    results = outer(values=VALUES)
    assert results["note"] == "kept"
    assert_array_equal(results["result"][0], VALUES[1:] * 4)


def test_arrays_are_freed_without_garbage_collection(instance):
    values = VALUES.copy()

    @rsfront.fuse
    def fused(values):
        instance.bound = values
        result = instance.first(instance.scale(values))
        instance.bound = None
        return result

    gc.disable()
    try:
        assert_array_equal(fused(values), VALUES * 2 + VALUES[0, 0])
        reference = weakref.ref(values)
        del values
        assert reference() is None
    finally:
        gc.enable()


def test_fused_function_is_thread_safe(instance):
    fused = rsfront.fuse(lambda values: instance.scale(instance.scale(values)))
    with ThreadPoolExecutor(3) as pool:
        for count, result in enumerate(pool.map(fused, [VALUES + count for count in range(20)])):
            assert_array_equal(result, (VALUES + count) * 4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda instance, values: instance.scale(values) + 1,
            "cannot apply NumPy's add to the result of scale",
        ),
        (
            lambda instance, values: np.asarray(instance.scale(values)),
            "cannot read the cells of the result of scale",
        ),
        (lambda instance, values: instance.scale(values).mean(), r"cannot use \.mean of"),
        (lambda instance, values: instance.scale(values)[0], "cannot index"),
        (lambda instance, values: 1 if instance.total(values) else 0, "cannot branch on the result of total"),
        (lambda instance, values: float(instance.peak(values)), "cannot take a number from"),
        (
            lambda instance, values: (instance.counted(values), instance.calls),
            "cannot read 'calls' after calling counted",
        ),
        (
            lambda instance, values: (instance.scale(values, out=values), np.asarray(values[1:])),
            "cannot read the cells of a slice",
        ),
    ],
)
def test_untraceable_operation_raises_before_any_launch(instance, launch_outputs, function, message):
    with pytest.raises(rsfront.TraceError, match=message):
        rsfront.fuse(function)(instance, VALUES.copy())
    assert not launch_outputs
    assert_array_equal(instance.scale(VALUES), VALUES * 2)


def test_placeholder_used_after_the_trace_raises(instance):
    escaped = []
    rsfront.fuse(lambda values: escaped.append(instance.scale(values)))(VALUES)
    with pytest.raises(rsfront.TraceError, match="outlived"):
        np.asarray(escaped[0])


def test_invalid_arguments_raise_as_in_unfused_calls(instance, colors):
    with pytest.raises(TypeError, match="argument 'in' has dtype float32, but needs uint8"):
        rsfront.fuse(lambda values: colors.invert(instance.scale(values)))(VALUES)


def test_deferred_fault_names_a_released_array(instance):
    @rsfront.fuse
    def fused(values):
        instance.source = instance.scale(values)
        return instance.add(instance.right(shape=values.shape), values)

    with pytest.raises(rsfront.KernelError, match="x = 5 is out of range for 'source'"):
        fused(rsfront.Allocation(VALUES[:, :5])).numpy()


def test_repeated_call_uses_current_arguments_and_globals(instance):
    fused = rsfront.fuse(
        lambda values, out: (instance.scale(scaled := instance.scale(values), out=out), scaled)
    )
    for create_array in (np.array, rsfront.Allocation):
        for gain in range(5):
            instance.gain = gain
            twice, once = fused(create_array(VALUES + gain), create_array(VALUES))
            assert_array_equal(once, (VALUES + gain) * gain)
            assert_array_equal(twice, (VALUES + gain) * gain * gain)
