"""Threads that share a script or a fused function. These tests also run on a free-threaded build."""

import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront

SOURCE = """
int gain = 2;
rs_allocation table;
int RS_KERNEL scale(int in) { return in * gain; }
int RS_KERNEL look_up(int in) { return rsGetElementAt_int(table, in); }
void fill(rs_allocation to, int value) { for (int x = 0; x < 16; x++) rsSetElementAt_int(to, value, x); }
#pragma rs reduce(total) accumulator(add)
static void add(int *sum, int in) { *sum += in; }
"""
VALUES = np.arange(16, dtype=np.int32)


def run_in_threads(*functions):
    barrier = threading.Barrier(len(functions))

    def run(index):
        barrier.wait()
        functions[index](index)

    with ThreadPoolExecutor(len(functions)) as executor:
        list(executor.map(run, range(len(functions))))


def test_repeated_calls_keep_their_own_arguments(instance, device):
    def call_repeatedly(index):
        values, out = VALUES + index, np.zeros_like(VALUES)
        for _ in range(20_000 if device == "cpu" else 20):
            out[0] = -1
            assert instance.scale(values, out=out)[0] == 2 * index
        for _ in range(500 if device == "cpu" else 20):
            assert instance.total(values) == 120 + 16 * index
            instance.fill(out, index)
            assert out[15] == index

    run_in_threads(*[call_repeatedly] * 4)


def test_fused_and_direct_calls_share_a_strided_global(instance, device):
    instance.table = np.arange(32, dtype=np.int32)[::2]

    def repeat(function):
        return lambda _: [assert_array_equal(function(VALUES), 2 * VALUES) for _ in range(100)]

    run_in_threads(
        *map(repeat, [instance.look_up, rsfront.fuse(instance.look_up), rsfront.fuse(instance.look_up)])
    )


@pytest.mark.parametrize("inherits_context", [False, True])
def test_launch_from_another_thread_is_neither_traced_nor_ends_tracing(instance, inherits_context):
    out, other_out = np.zeros_like(VALUES), np.zeros_like(VALUES)

    def launch_repeatedly():
        for _ in range(4):
            instance.scale(VALUES, out=other_out)

    @rsfront.fuse
    def chain():
        instance.gain = 10
        context = contextvars.copy_context() if inherits_context else contextvars.Context()
        thread = threading.Thread(target=context.run, args=[launch_repeatedly])
        thread.start()
        thread.join()
        instance.scale(VALUES, out=out)

    chain()
    assert_array_equal(out, 10 * VALUES)
    assert_array_equal(other_out, 2 * VALUES)
