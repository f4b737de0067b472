"""Raises KeyboardInterrupt at each point of a call where Python may run a signal handler, one point per run.

Afterwards no lock is held, and the next call reads its arrays as they are then.
"""

import contextlib
import gc
import itertools
import sys
import threading
from pathlib import Path

import llvmlite
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation, intrinsics

SOURCE = """
rs_allocation source, target;
int RS_KERNEL add_source(int in, int x) { return in + rsGetElementAt_int(source, x); }
int RS_KERNEL increment(int in) { return in + 1; }
void RS_KERNEL reverse(int x) { rsSetElementAt_int(target, rsGetElementAt_int(source, 7 - x), x); }
void copy_first(rs_allocation from, rs_allocation to) {
    rsSetElementAt_int(to, rsGetElementAt_int(from, 0), 0);
}
void launch(rs_allocation from, rs_allocation to) { rsForEach(increment, from, to); }
#pragma rs reduce(total) accumulator(add)
static void add(int *sum, int in) { *sum += in; }
"""
PACKAGE = str(Path(rsfront.__file__).parent)
INTERRUPTED_PATHS = PACKAGE, str(Path(llvmlite.__file__).parent), contextlib.__file__
EVENTS = sys.monitoring.events
TOOL_ID = 4

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from __del__


def run_interrupted(function, point_index):
    """Return whether `function` reached that point: a function entry, a C return or a loop back edge."""
    counter, thread_id = itertools.count(), threading.get_ident()

    def count_point(code, *_):
        if (
            code.co_filename.startswith(INTERRUPTED_PATHS)
            and threading.get_ident() == thread_id
            and next(counter) == point_index
        ):
            raise KeyboardInterrupt

    def on_jump(code, offset, destination):
        if destination < offset:
            count_point(code)

    def on_c_return(code, _, callee, __):
        # Python runs no handler between a `with` statement's `__enter__` and its body.
        if getattr(callee, "__name__", "") != "__enter__":
            count_point(code)

    callbacks = {
        EVENTS.PY_START: count_point,
        EVENTS.PY_RESUME: count_point,
        EVENTS.JUMP: on_jump,
        EVENTS.C_RETURN: on_c_return,
    }
    sys.monitoring.use_tool_id(TOOL_ID, "interrupts")
    try:
        for event, callback in callbacks.items():
            sys.monitoring.register_callback(TOOL_ID, event, callback)
        sys.monitoring.set_events(TOOL_ID, sum(callbacks) | EVENTS.CALL | EVENTS.C_RAISE)
        function()
    except KeyboardInterrupt as error:
        run_interrupted.last_error = error  # an interactive session keeps its traceback alive too
    finally:
        sys.monitoring.set_events(TOOL_ID, 0)
        sys.monitoring.free_tool_id(TOOL_ID)
    return next(counter) > point_index


def run_in_other_thread(function):
    errors = []

    def run_and_capture():
        try:
            function()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run_and_capture, daemon=True)
    thread.start()
    thread.join(timeout=120)
    assert not thread.is_alive(), "a lock is still held"
    if errors:
        raise errors[0]


def check_every_point(check_call, step=1):
    """`check_call(seed)` fills the inputs from `seed`, makes a call and checks its results."""
    seeds = itertools.count(1)
    for _ in range(3):
        check_call(next(seeds))
    for point_index in itertools.count(0, step):
        if not run_interrupted(lambda: check_call(next(seeds)), point_index):
            break
        run_in_other_thread(lambda: check_call(next(seeds)))
        check_call(next(seeds))
    assert point_index > 0


def create_strided():
    return np.zeros(80, np.int32)[::10]


def create_dense():
    return np.zeros(8, np.int32)


def create_allocation():
    return Allocation.zeros(8, "int")


def create_exported():
    allocation = create_allocation()
    np.from_dlpack(allocation)
    return allocation


def get_values(seed):
    return np.arange(8, dtype=np.int32) + seed


@pytest.mark.parametrize(
    ("kind", "create"),
    [
        ("kernel", create_strided),
        ("kernel", create_allocation),
        ("kernel", create_exported),
        ("cache miss", create_dense),
        ("reduction", create_dense),
        ("invokable", create_dense),
        ("launch", create_strided),
        ("stencil", create_allocation),
        ("fused", create_strided),
    ],
)
def test_next_call_is_correct_after_interrupt(load_script, kind, create):
    script, first, second, out = load_script(SOURCE), create(), create(), create()
    script.source = script.target = second
    chain = rsfront.fuse(lambda values, out: script.add_source(script.increment(values), out=out))

    def check_call(seed):
        values = first[...] = second[...] = get_values(seed)
        match kind:
            case "kernel":
                actual, expected = script.add_source(first, out=out), 2 * values
            case "cache miss":
                size = 7 + seed % 2
                actual, expected = script.add_source(first[:size]), 2 * values[:size]
            case "reduction":
                actual, expected = script.total(first), values.sum()
            case "invokable":
                script.copy_first(first, out)
                actual, expected = out[0], seed
            case "launch":
                script.launch(first, out)
                actual, expected = out, values + 1
            case "stencil":
                script.reverse(shape=8)
                actual, expected = second, values[::-1]
            case "fused":
                actual, expected = chain(first, out), 2 * values + 1
        assert np.asarray(actual).tolist() == np.asarray(expected).tolist()

    check_every_point(check_call)


def test_binding_is_correct_after_interrupt(load_script):
    script, zeros = load_script(SOURCE), create_dense()

    def check_call(seed):
        script.source = get_values(seed)
        assert script.add_source(zeros).tolist() == get_values(seed).tolist()

    check_every_point(check_call)


def test_intrinsic_is_correct_after_interrupt(device):
    image, out = np.zeros((2, 4, 12), np.uint8)[:, :, ::2]

    def check_call(seed):
        image[...] = seed % 200
        intrinsics.blur(image, 1 + seed % 2, out=out, device=device)
        assert (out == seed % 200).all()

    check_every_point(check_call, step=3)


@pytest.mark.parametrize("create", [create_strided, create_allocation])
def test_interrupted_output_has_old_or_new_values(load_script, create):
    script, values, out = load_script(SOURCE), get_values(100), create()
    script.increment(values, out=out)
    for point_index in itertools.count():
        out[...] = get_values(point_index + 1000)
        is_interrupted = run_interrupted(lambda: script.increment(values, out=out), point_index)
        actual = np.asarray(out)
        assert ((actual == values + 1) | (actual == get_values(point_index + 1000))).all()
        if not is_interrupted:
            break


def test_fault_releases_the_lock_after_an_interrupt(load_script):
    script, values = load_script(SOURCE), np.zeros(1 << 10, np.int32)
    script.source = values[:8]

    def check_call(_):
        for _ in range(2):
            script.add_source(values[:8])
        with pytest.raises(rsfront.KernelError, match="x = 8 is out of range"):
            script.add_source(values)

    check_every_point(check_call, step=5)


def test_compilation_is_correct_after_interrupt(load_script, tmp_path, monkeypatch):
    source = "static int twice(int v) { return 2 * v; }\nint RS_KERNEL k(int in) { return twice(in) + %d; }"
    load_script(source % 0).k(create_dense())  # so that no import is interrupted
    monkeypatch.setenv("RSFRONT_CACHE_DIR", str(tmp_path / "cache"))

    def check_point(point_index):
        kernel, values = load_script(source % point_index).k, get_values(0)
        is_interrupted = run_interrupted(lambda: kernel(values), point_index)
        run_in_other_thread(lambda: assert_array_equal(kernel(values), 2 * values + point_index))
        return is_interrupted

    point_index = 50
    while check_point(point_index):
        point_index = int(1.5 * point_index)


def test_script_finalization_runs_no_python_code(load_script):
    script, values, called = load_script(SOURCE), create_strided(), []
    instances = [type(script)("cpu")]
    for _ in range(3):
        instances[0].increment(values)
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_qualname))
    try:
        instances.clear()
        gc.collect()
    finally:
        sys.setprofile(None)
    assert not [name for name in called if not name.startswith("gc_")]  # Hypothesis times collections


def test_signal_handler_cannot_disturb_a_call_on_the_same_script(load_script):
    script, values, out = load_script(SOURCE), create_strided(), create_strided()
    script.source = values
    script.add_source(values, out=out)

    def call_script(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            with contextlib.suppress(RuntimeError):
                script.total(values)

    script.total(values)
    values[...] = get_values(5)
    sys.setprofile(call_script)
    try:
        script.add_source(values, out=out)
    finally:
        sys.setprofile(None)
    assert_array_equal(out, 2 * get_values(5))
