"""Cached plans of invokables, reductions and nested launches behave as the slow path does."""

import weakref

import numpy as np
import pytest

import rsfront

SOURCE = """
int calls;
void fill(rs_allocation to, int count, int2 line) {
    calls++;
    for (int i = 0; i < count; i++) rsSetElementAt_int(to, line.x * i + line.y, i);
}

int table[4];
#pragma rs reduce(total) accumulator(add_entry) combiner(add)
static void add_entry(long *sum, int in) { *sum += table[in]; }
static void add(long *sum, const long *other) { *sum += *other; }
"""


@pytest.fixture
def cached_invokable(load_script):
    instance, array = load_script(SOURCE), np.zeros(6, np.int32)
    for _ in range(3):
        instance.fill(array, 1, (0, 0))
    return instance, array


def test_cached_invokable_sees_new_arguments(cached_invokable):
    instance, array = cached_invokable
    instance.fill(array, 5, (2, 1))
    instance.fill(other := np.zeros(6, np.int32), 2, (1, 7))
    assert (array.tolist(), other.tolist(), instance.calls) == ([1, 3, 5, 7, 9, 0], [7, 8, 0, 0, 0, 0], 5)


def test_cached_invokable_rejects_invalid_arguments(cached_invokable):
    instance, array = cached_invokable
    with pytest.raises(ValueError, match="count"):
        instance.fill(array, 2**31, (0, 0))
    with pytest.raises(rsfront.KernelError, match="6 is out of range for an allocation"):
        instance.fill(array, 7, (0, 0))
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        instance.fill(array, 2, (0, 9))
    assert not array.any()


def test_plan_keeps_no_array_alive(load_script):
    instance, array = load_script(SOURCE), np.zeros(6, np.int32)
    for _ in range(3):
        instance.fill(array, 1, (0, 0))
    reference = weakref.ref(array)
    del array
    assert reference() is None


def test_cached_reduction_sees_new_data(load_script):
    instance, rng = load_script(SOURCE), np.random.default_rng(0)
    for size in (70, 70, 70, 70, 70, 9, 70, 70, 70):
        instance.table, indices = (table := rng.integers(-99, 99, 4)), rng.integers(0, 4, size, np.int32)
        assert instance.total(indices) == table[indices].sum()
    with pytest.raises(rsfront.KernelError, match="index 4"):
        instance.total(np.full(70, 4, np.int32))
    assert instance.total(indices) == table[indices].sum()


JACOBI = """#pragma version(1)
rs_allocation now, next;
int reach, last;
int RS_KERNEL add(int x) {
    return rsGetElementAt_int(now, x) + rsGetElementAt_int(now, min(x + reach, last));
}
void run(int times) {
    rs_script_call_t part = {0};
    for (int i = 0; i < times; i++) {
        reach = i % 3;
        part.xEnd = i == 9 ? 5 : 0;
        rsForEachWithOptions(add, &part, next);
        rs_allocation other = now;
        now = next, next = other;
        if (i == 20) last++;
    }
}
"""


def test_cached_nested_launch_sees_handles_globals_and_faults(tmp_path):
    (tmp_path / "jacobi.rs").write_text(JACOBI)
    instance, now, after = rsfront.load(tmp_path / "jacobi.rs", "cpu"), np.arange(50), np.zeros(50, int)
    instance.now, instance.next, instance.last = now.astype(np.int32), after.astype(np.int32), 49
    instance.run(14)
    for i in range(14):
        end = 5 if i == 9 else 50
        after[:end] = (now + now[np.minimum(np.arange(50) + i % 3, 49)])[:end]
        now, after = after, now
    np.testing.assert_array_equal(instance.now, now)
    with pytest.raises(rsfront.KernelError, match=r"x = 50 is out of range(.|\n)*launched by run"):
        instance.run(30)
