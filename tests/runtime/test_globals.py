"""Exported globals, constants, structs, handles and invokables."""

import gc
import re
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation

SOURCE = """
bool b; char i8; uchar u8; short i16; ushort u16; int i32; uint u32; long i64; ulong u64;
half f16; float f32; double f64;
enum Mode { SLOW, FAST } mode = FAST;
float3 v3 = {1, 2, 3};
uchar4 v4;
int counts[4] = {1, 2};
rs_matrix2x2 m;
const int LIMIT = 7;
const float2 UNIT = {0, 1};
typedef struct Point { char tag; float3 at; short ids[3]; } Point;
struct __attribute__((packed)) Tight { char a; int b; };
struct Line { Point ends[2]; double length; };
struct Layer { rs_allocation cells; int weight; };
Point point; struct Tight tight; struct Line line; struct Layer layer;
rs_allocation source, pair[2], either, unread;
int *bound;
Point *points;
rs_sampler sampler; rs_script other;
int in, lambda, lambda_;
static int hidden = 5;
int started;
double total;

void init() { started = hidden + LIMIT; }
void hide(int value) { hidden = value; }
void add_all() { total = (double)b + i8 + u8 + i16 + u16 + i32 + u32 + i64 + u64 + (float)f16 + f32 + f64; }
void take(char a, double d, float3 v, bool flag, Point p, rs_allocation cells, rs_matrix2x2 matrix) {
    total = a + d + v.z + flag + p.at.y + p.ids[2];
    total += rsGetElementAt_float(cells, 1) + rsMatrixGet(&matrix, 1, 0);
    rsSetElementAt_float(cells, total, 0);
}
void __attribute__((overloadable)) put(int v) { i32 = v; }
void __attribute__((overloadable)) put(float v) { f32 = v; }
void twice() { bound[0] *= 2; counts[3] *= 2; }
void swap() { rs_allocation first = pair[0]; pair[0] = pair[1]; pair[1] = first; }
void peek() { total = rsGetElementAt_uchar(either, 0) + rsGetElementAt_uchar4(either, 0).w; }
void measure() { total = line.ends[1].at.z + line.length + tight.b + points[1].ids[1]; }

int RS_KERNEL plus(int v) { return v + hidden + i32; }
float2 RS_KERNEL turn(float2 v) { return rsMatrixMultiply(&m, v); }
int RS_KERNEL fetch(int x) { return rsGetElementAt_int(source, x); }
void RS_KERNEL store(int v, int x) { rsSetElementAt_int(source, v, x); }
void RS_KERNEL accumulate(int v) { rsAtomicAdd(&counts[3], v); rsAtomicAdd(bound, v); }
int RS_KERNEL both(int x) { return rsGetElementAt_int(pair[0], x) - rsGetElementAt_int(pair[1], x); }
int RS_KERNEL weigh(int x) { return rsGetElementAt_int(layer.cells, x) * layer.weight; }
"""
INTEGERS = [f"{kind}{bits}" for kind in "iu" for bits in (8, 16, 32, 64)]
VALUES = np.int32([3, 1, 4])


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_accepts_exactly_its_range(instance, name):
    limits = np.iinfo(f"{name[0]}{int(name[1:]) // 8}")
    for value in limits.min, limits.max:
        setattr(instance, name, value)
        instance.add_all()
        assert (getattr(instance, name), instance.total) == (value, float(value))
    for value in limits.min - 1, limits.max + 1:
        with pytest.raises(ValueError, match=f"{name} is {value}, but .* {limits.min} to {limits.max}"):
            setattr(instance, name, value)
    assert getattr(instance, name) == limits.max


def test_scalars_read_as_python_values(instance):
    instance.b, instance.f16, instance.f32, instance.f64, instance.i32 = (
        np.True_,
        0.1,
        np.float64(0.1),
        0.1,
        np.uint8(4),
    )
    actual = instance.b, instance.f16, instance.f32, instance.f64, instance.i32, instance.mode, instance.LIMIT
    assert actual == (True, float(np.float16(0.1)), float(np.float32(0.1)), 0.1, 4, 1, 7)
    assert list(map(type, actual)) == [bool, float, float, float, int, int, int]


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("i32", 2.0, TypeError, "i32 is a float, but needs an integer: its type is int"),
        ("i32", 2**31, ValueError, "but an int holds only"),
        ("f32", "1", TypeError, "f32 is a str, but needs a number"),
        ("f32", None, TypeError, "f32 is None, but needs a number"),
        ("f32", 1e39, ValueError, "too large for a float"),
        ("f16", 70000, ValueError, "too large for a half"),
        ("b", 2, ValueError, "holds only 0 to 1"),
        ("v3", 1, TypeError, "v3 is an int, but needs a sequence of 3"),
        ("v3", (1, 2), ValueError, "v3 has 2 items, but needs 3"),
        ("v4", (1, 2, 3, 256), ValueError, "v4[3] is 256"),
        ("v4", {1, 2, 3, 4}, TypeError, "v4 is a set, but needs a sequence of 4"),
        ("counts", np.zeros(4), TypeError, "counts[0] is a float"),
        ("point", {"tag": 1}, ValueError, "needs ['tag', 'at', 'ids']"),
        ("point", (1, (1, 2, 3), (1, 2, 1 << 15)), ValueError, "point.ids[2] is 32768"),
        ("source", [1, 2], TypeError, "source is a list, but needs to be a NumPy array"),
        ("source", np.zeros(3), TypeError, "source has dtype float64, but needs int32"),
        ("bound", np.zeros(3, np.int64), TypeError, "bound has dtype int64, but needs int32"),
        ("either", np.zeros((3, 4), np.uint8), ValueError, "say which with rsfront.Allocation"),
        ("sampler", 1, TypeError, "sampler is an int, but an rs_sampler needs a Sampler"),
        ("other", "x.rs", TypeError, "an rs_script needs a Script"),
        ("LIMIT", 1, AttributeError, "'LIMIT' is const"),
        ("cuonts", 1, AttributeError, "exports no variable 'cuonts'; did you mean 'counts'?"),
        ("hidden", 1, AttributeError, "exports no variable 'hidden'"),
        ("plus", 1, AttributeError, "'plus' is not a variable"),
    ],
)
def test_invalid_value_is_rejected_without_side_effects(instance, name, value, error, message):
    before = repr(getattr(instance, name, None))
    with pytest.raises(error, match=re.escape(message)):
        setattr(instance, name, value)
    assert repr(getattr(instance, name, None)) == before


def test_public_attributes_are_exports(load_script):
    instance = load_script(
        "int in, lambda, lambda_, device, self; static int hidden; struct P { int a; } P;"
        "void init() {} void close() {} static void helper() {} int RS_KERNEL run(int v) { return v; }"
    )
    public = {name for name in dir(instance) if not name.startswith("_")}
    assert public == {"in_", "lambda_", "lambda__", "device", "self", "P", "P_", "close", "run"}
    instance.lambda_, instance.lambda__ = 1, 2
    assert (instance.P.dtype, instance.lambda_) == (instance.P_, 1)


def test_aggregate_values_are_read_only(instance):
    for view, index in (
        (instance.v3, 0),
        (instance.counts, 0),
        (instance.m, 0),
        (instance.UNIT, 0),
        (instance.point, "tag"),
        (instance.point["at"], 0),
    ):
        with pytest.raises(ValueError, match="read-only"):
            view[index] = 1
    with pytest.raises(ValueError, match="read-only"):
        instance.line["ends"][0]["tag"] = 1
    for view, index in (instance.pair, 0), (instance.layer, "weight"):
        with pytest.raises(TypeError):
            view[index] = None


def test_global_values_round_trip(instance):
    instance.m, instance.layer, instance.point = [[1, 2], [3, 4]], (VALUES, 2), (1, (2, 3, 4), (5, 6, 7))
    for name in "v3", "counts", "m", "point", "line", "tight", "layer", "pair", "source", "mode":
        before = getattr(instance, name)
        setattr(instance, name, before)
        assert repr(getattr(instance, name)) == repr(before)


def test_structs_have_c_layout(instance):
    assert [instance.Point.fields[name][1] for name in instance.Point.names] == [0, 16, 32]
    assert (instance.Point.itemsize, instance.Tight.itemsize, instance.Line.itemsize) == (48, 5, 112)
    line, instance.points = np.zeros((), instance.Line), np.zeros(2, instance.Point)
    line["ends"][1]["at"], line["length"], instance.points[1]["ids"] = (0, 0, 1), 20, 4000
    instance.line, instance.tight = line, {"b": 300, "a": 0}
    instance.measure()
    assert instance.total == 4321


def test_matrix_accepts_rows_or_flat_columns(instance):
    for matrix in [[1, 2], [3, 4]], [1, 3, 2, 4]:
        instance.m = matrix
        assert instance.m.tolist() == [[1, 2], [3, 4]]
        assert instance.turn(np.float32([[1, 10]])).tolist() == [[21, 43]]


def test_instances_have_separate_state(instance, device):
    other = type(instance)(device)
    instance.hide(100)
    instance.i32 = 1000
    assert (instance.started, other.started) == (12, 12)
    assert (instance.plus(VALUES)[0], other.plus(VALUES)[0]) == (1103, 8)


def test_invokables_accept_every_parameter_type(instance):
    array = np.float32([0, 1e5])
    instance.take(
        -1, 10.5, (0, 0, 100), True, (0, (0, 1000, 0), (0, 0, 10000)), array, matrix=[[0, 1e6], [0, 0]]
    )
    assert instance.total == array[0] == 1111110.5
    instance.put(3)
    instance.put_(2.5)
    assert (instance.i32, instance.f32) == (3, 2.5)
    with pytest.raises(TypeError, match="value is a str"):
        instance.hide("1")
    with pytest.raises(TypeError, match="value"):
        instance.hide()


@pytest.mark.parametrize("kind", [np.array, Allocation])
def test_globals_are_coherent_across_kernels_invokables_and_python(instance, kind):
    instance.bound = array = kind(np.int32([0]))
    expected = 0
    for _ in range(4):
        instance.accumulate(VALUES)
        assert instance.counts[3] == array[0] == expected + 8
        instance.twice()
        instance.accumulate(VALUES)
        expected = 2 * (expected + 8) + 8 + 1
        array[0] += 1
        instance.counts = instance.counts + np.int32([0, 0, 0, 1])
    assert instance.bound is array


@pytest.mark.parametrize("step", [1, 2, -1])
def test_bound_array_is_read_and_written_at_each_call(instance, step):
    instance.source = array = np.zeros(3 * abs(step), np.int32)[::step]
    for iteration in range(4):
        array[:] = VALUES + iteration
        assert_array_equal(instance.fetch(shape=3), VALUES + iteration)
    for iteration in range(4):
        instance.store(VALUES * iteration)
        assert_array_equal(array, VALUES * iteration)


def test_write_to_read_only_array_is_rejected(instance):
    instance.source = array = np.frombuffer(VALUES.tobytes(), np.int32)
    assert_array_equal(instance.fetch(shape=3), VALUES)
    with pytest.raises(ValueError, match="wrote to source, but that array is read-only"):
        instance.store(VALUES + 1)
    assert_array_equal(array, VALUES)


def test_arrays_and_structs_hold_handles(instance):
    instance.pair = first, second = VALUES, Allocation(VALUES * 10)
    assert_array_equal(instance.both(shape=3), -9 * VALUES)
    instance.swap()
    assert (instance.pair[0] is second, instance.pair[1] is first) == (True, True)
    assert_array_equal(instance.both(shape=3), 9 * VALUES)
    instance.layer = {"cells": VALUES, "weight": 2}
    assert_array_equal(instance.weigh(shape=3), 2 * VALUES)


def test_allocation_resolves_ambiguous_element(instance):
    instance.either = Allocation(np.uint8([[1, 2, 3, 4]]), "uchar4")
    instance.peek()
    assert instance.total == 5


def test_none_unbinds_and_releases_array(instance):
    instance.source = array = VALUES.copy()
    instance.fetch(shape=3)
    reference = weakref.ref(array)
    del array
    gc.collect()
    assert instance.source is reference() is not None
    instance.source = None
    assert reference() is None
    with pytest.raises(rsfront.KernelError, match=r"null handle .*'source'"):
        instance.fetch(shape=3)
