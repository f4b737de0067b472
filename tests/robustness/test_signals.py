"""Signal handlers run during long CPU launches, and one that raises aborts the launch. Failures hang."""

import contextlib
import faulthandler
import signal
import threading

import numpy as np
import pytest

import rsfront

SOURCE = """
#pragma version(1)
int infinite = 1, from, iterations, visited;
ulong sum;
rs_allocation cells;

static uint spin(uint n) {
    while (infinite) n = n * 5 + 1;
    return n;
}
static int branch(int n) { return n < 2 ? n : branch(n - 1) ^ branch(n - 2); }

uint RS_KERNEL loop(uint in, int x) { return x < from ? in : spin(in); }
int RS_KERNEL recurse(uint in) { return branch(infinite ? 80 : 1); }
uint RS_KERNEL nest(uint in) {
    if (infinite)
        for (int i = 0; i < 3000; i++)
            for (int j = 0; j < 3000; j++)
                for (int k = 0; k < 3000; k++) in = in * in + k;
    return in;
}
uint RS_KERNEL wrap(uint in) {
    if (infinite)
        for (uint i = 5; i >= 0u; i--) in += i;
    return in;
}
uint RS_KERNEL count(uint in) {
    for (int i = 0; i < iterations; i++) in = in * 5 + 1;
    return in;
}
void RS_KERNEL count_atomic(uint x, uint y) { rsAtomicAdd(&visited, x * y & 1); }
#pragma rs reduce(total) accumulator(add)
static void add(uint *total, uint in) { *total += spin(in); }

void idle() { while (infinite) {} }
void jump() { again: sum++; if (infinite) goto again; }
void read_clock() {
    do { sum += rsUptimeNanos(); for (int i = 0; i < 9000; i++) sum *= sum + i; } while (infinite);
}
void launch() { rsForEach(loop, cells, cells); }
"""
VALUES = np.arange(1 << 18, dtype=np.uint32)


@pytest.fixture
def looping_script(tmp_path):
    (tmp_path / "long.rs").write_text(SOURCE)
    script = rsfront.load(tmp_path / "long.rs", "cpu")
    script.cells = rsfront.Allocation(VALUES)
    faulthandler.dump_traceback_later(60, exit=True)
    yield script
    faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def schedule_alarm(handler=signal.default_int_handler, delay=0.05, interval=0):
    previous_handler = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, delay, interval)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


def assert_interruptible(script, call):
    script.infinite = 0
    expected = call()
    script.infinite = 1
    with pytest.raises(KeyboardInterrupt), schedule_alarm():
        call()
    script.infinite = 0
    np.testing.assert_array_equal(call(), expected)


@pytest.mark.parametrize("name", ["loop", "recurse", "nest", "wrap", "total"])
def test_signal_interrupts_launch(looping_script, name):
    assert_interruptible(looping_script, lambda: getattr(looping_script, name)(VALUES))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["idle", "jump", "read_clock", "launch"])
def test_signal_interrupts_invokable(looping_script, name):
    assert_interruptible(looping_script, getattr(looping_script, name))


def test_signal_interrupts_launch_of_many_work_items(looping_script):
    looping_script.count_atomic(shape=(2, 64))
    with pytest.raises(KeyboardInterrupt), schedule_alarm():
        looping_script.count_atomic(shape=(1 << 19, 1 << 19))


def test_signal_interrupts_cached_launch(looping_script):
    looping_script.infinite = 0
    for _ in range(3):
        looping_script.loop(VALUES)
    assert_interruptible(looping_script, lambda: looping_script.loop(VALUES))


def test_signal_interrupts_loop_on_any_thread(looping_script):
    looping_script.from_ = VALUES.size - 1
    for _ in range(5):
        assert_interruptible(looping_script, lambda: looping_script.loop(VALUES))


def test_no_interrupt_is_lost_between_short_launches(looping_script):
    values = rsfront.Allocation(VALUES[:8])
    for _ in range(3):
        looping_script.count(values)
    fired = []

    def raise_interrupt(*_):
        fired.append(True)
        raise KeyboardInterrupt

    for _ in range(200):
        fired.clear()
        with pytest.raises(KeyboardInterrupt), schedule_alarm(raise_interrupt, delay=0.001):
            while not fired:
                looping_script.count(values)
    thread = threading.Thread(target=looping_script.count, args=[values])
    thread.start()
    thread.join()  # blocks if the script's lock is still held


def test_returning_handler_does_not_affect_launch(looping_script):
    """The handler clobbers vector registers, which must be restored in every lane."""
    values = VALUES[:64]
    looping_script.count(values)
    looping_script.iterations = iterations = 100_000_000
    with schedule_alarm(lambda *_: np.sqrt(VALUES[:999]), delay=0.01, interval=0.01):
        actual = looping_script.count(values)
    power = pow(5, iterations, 1 << 34)
    np.testing.assert_array_equal(actual, values * np.uint32(power % (1 << 32)) + np.uint32((power - 1) // 4))


def test_handler_cannot_reenter_running_script(looping_script):
    looping_script.count(VALUES)
    looping_script.infinite = 0
    looping_script.loop(VALUES)
    looping_script.infinite = 1
    with (
        pytest.raises(RuntimeError, match="signal handler"),
        schedule_alarm(lambda *_: looping_script.count(VALUES)),
    ):
        looping_script.loop(VALUES)
