"""From the third similar launch, native dispatch checks the arguments. It must match the slow path."""

import gc
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation
from rsfront.runtime.launch.arguments import RequestBuilder

SOURCE = """
int gain = 2;
rs_allocation table, spare;
void swap() { rs_allocation first = table; table = spare; spare = first; }
int RS_KERNEL scale(int in) { return in * gain; }
int RS_KERNEL lookup(int index) { return rsGetElementAt_int(table, index); }
int RS_KERNEL backwards(int x) { return rsGetElementAt_int(table, 63 - x); }
void RS_KERNEL store(int in, int x) { rsSetElementAt_int(table, in, x); }
int RS_KERNEL coordinates(int x) { return x; }
"""


def make_values():
    return np.arange(64, dtype=np.int32)


def make_read_only(array):
    array.flags.writeable = False
    return array


def make_overlapping_call(start):
    memory = np.arange(80, dtype=np.int32)
    return [memory[8:72]], {"out": memory[start : start + 64]}


class Subclass(np.ndarray):
    pass


CALLS = {
    "plain": lambda: ([make_values()], {}),
    "out": lambda: ([make_values()], {"out": make_values()}),
    "range": lambda: ([make_values()], {"out": make_values(), "x": (2, int("9"))}),
    "allocation": lambda: ([Allocation(make_values())], {}),
    "allocation out": lambda: ([Allocation(make_values())], {"out": Allocation(make_values())}),
    "new range": lambda: ([make_values()], {"x": (2, 9)}),
    "other range": lambda: ([make_values()], {"out": make_values(), "x": (2, 10)}),
    "float range": lambda: ([make_values()], {"out": make_values(), "x": (2.0, 9.0)}),
    "array range": lambda: ([make_values()], {"out": make_values(), "x": (make_values(), 9)}),
    "range on y": lambda: ([make_values()], {"out": make_values(), "y": (2, 9)}),
    "other dtype": lambda: ([make_values().view(np.uint32)], {}),
    "swapped": lambda: ([make_values().astype(">i4")], {}),
    "shorter": lambda: ([make_values()[:63]], {"out": make_values()}),
    "two axes": lambda: ([make_values().reshape(64, 1)], {}),
    "reversed": lambda: ([make_values()[::-1]], {}),
    "unaligned": lambda: ([np.frombuffer(b"\0" + make_values().tobytes(), np.int32, offset=1)], {}),
    "subclass": lambda: ([make_values().view(Subclass)], {}),
    "list": lambda: ([make_values().tolist()], {}),
    "read-only in": lambda: ([make_read_only(make_values())], {}),
    "read-only out": lambda: ([make_values()], {"out": make_read_only(make_values())}),
    "short out": lambda: ([make_values()], {"out": make_values()[:63]}),
    "reversed out": lambda: ([make_values()], {"out": make_values()[::-1]}),
    "in place": lambda: make_overlapping_call(8),
    "out behind": lambda: make_overlapping_call(3),
    "out ahead": lambda: make_overlapping_call(13),
    "other element": lambda: ([Allocation(make_values().view(np.float32))], {}),
    "other out element": lambda: ([Allocation(make_values())], {"out": Allocation.zeros(64, "uchar4")}),
    "mipmaps": lambda: ([Allocation(make_values(), mipmaps=True)], {}),
    "mixed": lambda: ([make_values()], {"out": Allocation(make_values())}),
}


def get_outcome(kernel, call):
    inputs, options = call()
    try:
        result = kernel(*inputs, **options)
    except (TypeError, ValueError, rsfront.KernelError) as error:
        return type(error), str(error), vars(error)
    return type(result), result is options.get("out"), np.asarray(result).tolist()


def warm_up(kernel, call):
    for _ in range(3):
        get_outcome(kernel, call)


@pytest.fixture
def cpu_instance(source_file):
    return rsfront.load(source_file, "cpu")


@pytest.mark.parametrize("cached_call", list(CALLS)[:5])
def test_cached_launch_skips_python(cpu_instance, cached_call, monkeypatch):
    expected = get_outcome(cpu_instance.scale, CALLS[cached_call])
    warm_up(cpu_instance.scale, CALLS[cached_call])
    monkeypatch.delattr(RequestBuilder, "build_kernel")
    assert get_outcome(cpu_instance.scale, CALLS[cached_call]) == expected


@pytest.mark.parametrize("cached_call", list(CALLS)[:5])
def test_guard_failure_matches_uncached_call(instance, device, cached_call):
    for name, call in CALLS.items():
        warm_up(instance.scale, CALLS[cached_call])
        first = get_outcome(type(instance)(device).scale, call)
        assert [get_outcome(instance.scale, call) for _ in range(4)] == [first] * 4, name


def test_shape_option_is_guarded(instance):
    for shape in 300, (300,), (2, 150):
        for _ in range(4):
            assert instance.coordinates(shape=shape).shape == np.empty(shape).shape
        with pytest.raises(TypeError):
            instance.coordinates(shape=tuple(map(float, np.atleast_1d(shape))))


def test_cached_launch_sees_state_changes(instance):
    def check_lookup(expected):
        for _ in range(4):
            assert_array_equal(instance.lookup(make_values()), expected)

    instance.table, instance.spare = make_values(), Allocation(-make_values())
    check_lookup(make_values())
    instance.table[:] = 7
    check_lookup(7)
    instance.swap()
    check_lookup(-make_values())
    instance.table[:] = 8
    check_lookup(8)
    instance.table = make_values()[::-1]
    check_lookup(make_values()[::-1])
    instance.table[:] = 9
    check_lookup(9)
    for instance.gain in range(5):
        assert_array_equal(instance.scale(make_values()), make_values() * instance.gain)


def test_allocation_written_on_gpu_is_downloaded(cpu_instance, cuda):
    gpu_instance, shared = type(cpu_instance)("cuda"), Allocation(make_values())
    cpu_instance.table = shared
    for iteration in range(1, 4):
        warm_up(cpu_instance.scale, lambda: ([shared], {}))
        warm_up(cpu_instance.lookup, CALLS["plain"])
        gpu_instance.scale(shared, out=shared)
        assert_array_equal(cpu_instance.lookup(make_values()), make_values() << iteration)
        assert_array_equal(cpu_instance.scale(shared), make_values() << iteration + 1)


@pytest.mark.parametrize("kind", [np.array, Allocation])
def test_bound_output_is_read_from_snapshot(instance, kind):
    instance.table = kind(make_values())
    warm_up(instance.backwards, lambda: ([], {"out": kind(make_values())}))
    for iteration in range(5):
        assert_array_equal(
            instance.backwards(out=instance.table), make_values()[:: 1 if iteration % 2 else -1]
        )


def test_cached_fault_matches_uncached_fault(instance):
    instance.table = make_values()

    def make_out_of_range_call():
        return [make_values() + 1], {}

    first = get_outcome(instance.lookup, make_out_of_range_call)
    warm_up(instance.lookup, CALLS["plain"])
    assert get_outcome(instance.lookup, make_out_of_range_call) == first
    assert first[2]["index"] == 64
    assert_array_equal(instance.lookup(make_values()), make_values())


@pytest.mark.parametrize("kind", [np.array, Allocation])
def test_cached_launch_preserves_reference_counts(cpu_instance, kind):
    instance = cpu_instance
    instance.table = make_values()
    values, out, bad, short, span = (
        kind(make_values()),
        kind(make_values()),
        kind(make_values() + 1),
        kind(make_values()[1:]),
        (0, 64),
    )

    def run_launches():
        for kernel, call in [
            (instance.scale, lambda: ([values], {"out": out, "x": span})),
            (instance.scale, lambda: ([values], {"out": short, "x": span})),
            (instance.lookup, lambda: ([values], {})),
            (instance.lookup, lambda: ([bad], {})),
            (instance.store, lambda: ([values], {})),
        ]:
            for _ in range(60):
                get_outcome(kernel, call)

    def get_reference_counts():
        gc.collect()
        return [sys.getrefcount(item) for item in (values, out, bad, short, span, instance.table)]

    run_launches()
    before, singletons = get_reference_counts(), np.array([sys.getrefcount(None), sys.getrefcount(True)])
    run_launches()
    assert get_reference_counts() == before
    assert np.abs(singletons - [sys.getrefcount(None), sys.getrefcount(True)]).max() < 30
    result = weakref.ref(instance.lookup(values))
    assert result() is None


def test_arrays_are_released_without_garbage_collection(source_file):
    instance = rsfront.load(source_file, "cpu")
    instance.table = make_values()
    warm_up(instance.lookup, CALLS["plain"])
    table, kernel = weakref.ref(instance.table), instance.lookup
    gc.disable()
    try:
        del instance
        assert_array_equal(kernel(make_values()), make_values())
        del kernel
        assert table() is None
    finally:
        gc.enable()
