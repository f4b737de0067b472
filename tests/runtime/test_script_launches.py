"""Host callbacks: nested launches, messages, printing and random seeds."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation

VALUES = np.int32([3, 1, 4, 1, 5])
ARRAY_KINDS = pytest.mark.parametrize("kind", [np.array, Allocation])


@ARRAY_KINDS
def test_nested_launch_accepts_range_options(load_script, kind):
    instance = load_script("""
        int gain, first;
        int RS_KERNEL scale(int in) { return in * gain; }
        void run(rs_allocation in, rs_allocation out) {
            rs_allocation between = rsCreateAllocation_int(rsAllocationGetDimX(in));
            gain = 2;
            rsForEach(scale, in, between);
            first = rsGetElementAt_int(between, 0);
            rsSetElementAt_int(between, 100, 1);
            gain = 10;
            rs_script_call_t part = {.xStart = 1, .xEnd = 3};
            rsForEachWithOptions(scale, &part, between, out);
        }""")
    instance.run(kind(VALUES), out := kind(-VALUES))
    assert (instance.first, np.asarray(out).tolist()) == (6, [-3, 1000, 80, -1, -5])


@ARRAY_KINDS
def test_self_launch_sees_updated_user_data(load_script, kind):
    instance = load_script("""
        int *cells;
        void root(const int *in, int *out, const int *digit) { *out = *in * 10 + *digit; }
        void run(rs_script self) {
            rs_allocation all = rsGetAllocation(cells);
            for (int digit = 1; digit <= 3; digit++) rsForEach(self, all, all, &digit, sizeof digit);
        }""")
    instance.cells = kind(VALUES)
    instance.run(instance)
    assert_array_equal(instance.cells, VALUES * 1000 + 123)


@ARRAY_KINDS
def test_script_launches_another_script(load_script, kind):
    callee = load_script("int gain; int RS_KERNEL root(int in) { return in * gain; }")
    caller = load_script("""
        rs_script other; int first;
        void run(rs_allocation in, rs_allocation out) {
            rsSetElementAt_int(in, 7, 0);
            rsForEach(other, in, out);
            first = rsGetElementAt_int(out, 0);
        }""")
    with pytest.raises(rsfront.KernelError, match="assign a Script"):
        caller.run(kind(VALUES), kind(VALUES))
    caller.other, callee.gain = callee, 3
    caller.run(kind(VALUES), out := kind(0 * VALUES))
    assert (caller.other, caller.first, np.asarray(out).tolist()) == (callee, 21, [21, 3, 12, 3, 15])


MESSAGES = """
    int stage;
    void init() { rsSendToClient(1); }
    void tell(int value) { stage = value; rsSendToClientBlocking(2, &value, sizeof value); stage++; }
    void RS_KERNEL find(int in, int x) { if (in == 1) rsSendToClient(3, &x, sizeof x); }"""


def test_messages_arrive_in_order(load_script):
    messages = []
    instance = load_script(MESSAGES, on_message=lambda *message: messages.append(message))
    instance.tell(-2)
    instance.find(VALUES)
    assert messages == [(1, b""), *((id, struct.pack("i", value)) for id, value in [(2, -2), (3, 1), (3, 3)])]
    load_script(MESSAGES).tell(1)
    assert len(messages) == 4


def test_message_handler_can_reenter_or_raise(load_script):
    def handle_message(id, payload):
        if id == 2:
            instance.stage = 100 // instance.stage

    instance = load_script(MESSAGES, on_message=handle_message)
    with pytest.raises(ZeroDivisionError):
        instance.tell(0)
    instance.tell(5)
    assert instance.stage == 21


def test_output_goes_to_stdout_in_work_item_order(load_script, capsys):
    instance = load_script("""
        void RS_KERNEL say(int in, int x) { printf("%02d:%+.1f %s\\n", x, in / 2.0f, "ok"); }
        void show() { rsDebug("v", (float2){1, 2.5f}); rsDebug("n", -3); }""")
    instance.say(values := np.arange(70, dtype=np.int32))
    instance.show()
    assert capsys.readouterr().out.splitlines() == [
        *(f"{x:02d}:{x / 2:+.1f} ok" for x in values),
        "v {1.0, 2.5}",
        "n -3",
    ]


def test_log_overflow_reports_dropped_lines(load_script, capsys):
    load_script('void RS_KERNEL say(uchar in, int x) { rsDebug("x", x); }').say(np.zeros(100_000, np.uint8))
    *lines, note = capsys.readouterr().out.splitlines()
    assert note == f"rsfront: {100_000 - len(lines):,} more lines were dropped: the log is full"


def test_seed_makes_random_numbers_repeatable(load_script):
    source = "float RS_KERNEL noise() { return rsRand(1.0f); }"
    first, same, other = (load_script(source, seed=seed) for seed in (1, 1, 2))
    draws = [first.noise(shape=99) for _ in range(4)]
    assert_array_equal([same.noise(shape=99) for _ in range(4)], draws)
    assert len(np.unique([*draws, other.noise(shape=99)])) > 490
