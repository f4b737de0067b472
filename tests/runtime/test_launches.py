"""Kernels and reductions: their arguments, outputs and faults."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import rsfront
from rsfront import Allocation

SOURCE = """
typedef struct Cell { uchar tag; float2 at; } Cell;
struct Affine { int scale; float offset; };
struct Span { int low, high; };
rs_allocation table;
int last;

void root(const int *in, float *out, const struct Affine *by, uint32_t x) {
    *out = *in * by->scale + by->offset;
}
uchar4 RS_KERNEL brighten(uchar4 in) { return in + (uchar)1; }
int RS_KERNEL coordinates(uint32_t x, uint32_t y, uint32_t z) { return 100 * z + 10 * y + x; }
int3 RS_KERNEL dims(rs_kernel_context context) {
    return (int3){rsGetDimX(context), rsGetDimY(context), rsGetDimZ(context)};
}
float3 RS_KERNEL rotate_lanes(float3 in) { return in.yzx; }
Cell RS_KERNEL flip(Cell in) { in.tag++; in.at = in.at.yx; return in; }
double RS_KERNEL eight(char a, uchar b, short c, ushort d, int e, long f, half g, bool h) {
    return a + b + c + d + e + f + (float)g + h;
}
int RS_KERNEL minus(int in, int out) { return in - out; }
void RS_KERNEL note(int in) { rsAtomicMax(&last, in); }
static int look(int index) { return rsGetElementAt_int(table, index); }
int RS_KERNEL lookup(int index) { return look(index); }
void old3(const float3 *in, float3 *out) { *out = in->yzx; }
void raw(const void *in, void *out, const void *data) {
    *(short *)out = *(const short *)in + *(const char *)data;
}
void shift(const float *in, float *out, const float3 *by) { *out = *in + by[0].z; }
void bump(int *out) { *out += 1; }

#pragma rs reduce(addint) accumulator(add)
static void add(int *sum, int in) { *sum += in; }

#pragma rs reduce(span) initializer(start) accumulator(widen) combiner(join)
static void start(struct Span *s) { s->low = 1000; s->high = -1000; }
static void widen(struct Span *s, int in) { s->low = min(s->low, in); s->high = max(s->high, in); }
static void join(struct Span *s, const struct Span *t) {
    s->low = min(s->low, t->low);
    s->high = max(s->high, t->high);
}

typedef uint Bins[4];
#pragma rs reduce(bins) accumulator(drop) combiner(pour)
static void drop(Bins *bins, int in, uchar weight) { (*bins)[in & 3] += weight; }
static void pour(Bins *bins, const Bins *more) { for (int i = 0; i < 4; i++) (*bins)[i] += (*more)[i]; }

#pragma rs reduce(middle) accumulator(pull) combiner(merge) outconverter(divide)
static void pull(double2 *sums, int mass, int x) { *sums += (double2){mass * x, mass}; }
static void merge(double2 *sums, const double2 *more) { *sums += *more; }
static void divide(float *out, const double2 *sums) { *out = sums->x / sums->y; }
"""
IMAGE = np.arange(5 * 7 * 4, dtype=np.uint8).reshape(5, 7, 4)
VALUES = np.int32([3, 1, 4, 1, 5])


def test_kernels_report_slot_and_signature(instance):
    actual = [
        (kernel.slot, kernel.signature)
        for kernel in (
            instance.root,
            instance.brighten,
            instance.coordinates,
            instance.dims,
            instance.note,
            instance.bump,
        )
    ]
    assert actual == [(0, 0x0F), (1, 0x23), (2, 0x7A), (3, 0xA2), (8, 0x21), (10, 0x02)]


def test_output_type_follows_input_type(instance):
    assert_array_equal(instance.brighten(IMAGE), IMAGE + 1, strict=True)
    assert_array_equal(instance.brighten(Image.fromarray(IMAGE)), IMAGE + 1, strict=True)
    out = instance.brighten(Allocation(IMAGE))
    assert (type(out), out.element.name, out.shape) == (Allocation, "uchar4", (5, 7))
    assert type(instance.minus(VALUES, Allocation(VALUES))) is Allocation
    for source in IMAGE, Allocation(IMAGE):
        for out in np.zeros_like(IMAGE), Allocation.zeros((5, 7), "rgba_8888"):
            assert instance.brighten(source, out=out) is out
            assert_array_equal(out, IMAGE + 1)
    assert (instance.note(VALUES), instance.last) == (None, 5)


@pytest.mark.parametrize("shape", [5, (5,), (1, 1), (3, 70), [2, 3, 4], (0,), (2, 0, 3)])
def test_axes_are_z_y_x(instance, shape):
    axes = np.atleast_1d(shape).tolist()
    assert_array_equal(
        instance.coordinates(shape=shape),
        sum(index * 10**n for n, index in enumerate(np.indices(axes)[::-1])),
    )
    assert_array_equal(instance.dims(shape=shape), np.broadcast_to([*axes[::-1], 0, 0][:3], (*axes, 3)))


def test_range_keeps_coordinates_and_other_cells(instance):
    full, inside = instance.coordinates(shape=(3, 4, 5)), np.zeros((3, 4, 5), bool)
    inside[1:2, 2:4, 1:3] = True
    ranges = {"x": (1, 3), "y": range(2, 4), "z": [np.int8(1), 2]}
    assert_array_equal(instance.coordinates(out=np.full_like(full, -1), **ranges), np.where(inside, full, -1))
    assert_array_equal(instance.coordinates(shape=(3, 4, 5), **ranges), full * inside)
    assert instance.dims(shape=(3, 4, 5), **ranges)[1, 2, 1].tolist() == [5, 4, 3]
    assert instance.coordinates(x=(1, 3), y=(1, 2)).tolist() == [[0, 0, 0], [0, 11, 12]]
    assert not instance.coordinates(shape=4, x=(2, 2)).any()


@pytest.mark.parametrize("name", ["rotate_lanes", "old3"])
@pytest.mark.parametrize("columns", [3, 4])
def test_3_vector_accepts_3_or_4_lanes_and_returns_3(instance, name, columns):
    array = np.arange(37 * columns, dtype=np.float32).reshape(37, columns)
    expected, kernel = array[:, [1, 2, 0]], getattr(instance, name)
    assert_array_equal(kernel(array), expected, strict=True)
    assert_array_equal(kernel(Allocation(array, "float3")).numpy(), expected, strict=True)
    assert_array_equal(kernel(array, out=np.zeros((37, 7 - columns), np.float32))[:, :3], expected)
    assert_array_equal(kernel(array, out=array)[:, :3], expected)


def test_struct_elements_use_structured_dtype(instance):
    array = np.array([(1, (2, 3)), (4, (5, 6))], instance.Cell)
    for source in array, Allocation(array):
        assert_array_equal(
            np.asarray(instance.flip(source)),
            np.array([(2, (3, 2)), (5, (6, 5))], instance.Cell),
            strict=True,
        )
    with pytest.raises(TypeError, match="argument 'in' has dtype"):
        instance.flip(np.zeros(2, [("tag", "u1"), ("at", "f4", 2)]))


def test_kernel_accepts_eight_inputs_and_keywords(instance):
    inputs = [VALUES.astype(dtype) for dtype in ["i1", "u1", "i2", "u2", "i4", "i8", "f2", "?"]]
    assert_array_equal(instance.eight(*inputs), 7 * VALUES + 1)
    assert_array_equal(instance.minus(out_=VALUES, in_=3 * VALUES), 2 * VALUES)


def test_user_data_accepts_values_bytes_and_arrays(instance):
    record = np.array((2, 0.5), instance.Affine)
    for data in (
        (2, 0.5),
        {"scale": 2, "offset": 0.5},
        record,
        record[()],
        record.tobytes(),
        Allocation(record[None]),
    ):
        assert_array_equal(instance.root(VALUES, user_data=data), 2 * VALUES + 0.5)
    for data in (0, 0, 2), np.float32([0, 0, 2]), np.float32([[0, 0, 2], [0, 0, 9]]), np.float64([0, 0, 2]):
        assert instance.shift(np.float32([1]), user_data=data).tolist() == [3]
    for data, message in (None, "null pointer|user data"), (b"abcd", "out of range for the user data"):
        with pytest.raises(rsfront.KernelError, match=message):
            instance.root(VALUES, user_data=data)


def test_old_style_kernel_accepts_any_element_and_reads_output(instance):
    assert_array_equal(instance.raw(VALUES.astype(np.int16), user_data=b"\2"), VALUES + 2)
    assert_array_equal(instance.bump(out=VALUES.copy()), VALUES + 1)
    assert instance.bump(shape=2).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.brighten(IMAGE / 2), TypeError, "argument 'in' has dtype float64, but needs uint8"),
        (
            lambda s: s.brighten(IMAGE[..., :3]),
            ValueError,
            "'in' has shape (5, 7, 3), but needs one to three axes and then a last axis of 4",
        ),
        (lambda s: s.brighten(IMAGE[None, None]), ValueError, "has shape (1, 1, 5, 7, 4)"),
        (lambda s: s.brighten([[1, 2, 3, 4]]), TypeError, "'in' is a list, but needs to be a NumPy array"),
        (lambda s: s.brighten(None), TypeError, "argument 'in' is None"),
        (lambda s: s.brighten(Allocation(VALUES)), TypeError, "an Allocation of int, but needs uchar4"),
        (lambda s: s.minus(VALUES, VALUES[:2]), ValueError, "'out' has (2,) cells, but needs (5,)"),
        (lambda s: s.minus(VALUES, VALUES[None]), ValueError, "has (1, 5) cells, but needs (5,)"),
        (lambda s: s.brighten(IMAGE, out=IMAGE[1:]), ValueError, "out has (4, 7) cells, but needs (5, 7)"),
        (lambda s: s.brighten(IMAGE, out=IMAGE.view("i1")), TypeError, "out has dtype int8, but needs uint8"),
        (lambda s: s.coordinates(out=np.frombuffer(bytes(8), "i4")), ValueError, "out is read-only"),
        (lambda s: s.brighten(IMAGE, out=Image.fromarray(IMAGE)), ValueError, "out is read-only"),
        (
            lambda s: s.coordinates(out=np.ndarray(3, "i4", bytearray(4), 0, 0)),
            ValueError,
            "out repeats cells",
        ),
        (lambda s: s.brighten(IMAGE, x=(0, 8)), ValueError, "x is (0, 8), but needs 0 <= start <= end <= 7"),
        (lambda s: s.brighten(IMAGE, y=(3, 2)), ValueError, "y is (3, 2)"),
        (lambda s: s.brighten(IMAGE, x=(-1, 2)), ValueError, "x is (-1, 2)"),
        (lambda s: s.brighten(IMAGE, x=3), TypeError, "x is 3, but needs to be two integers"),
        (lambda s: s.brighten(IMAGE, x=range(0, 4, 2)), TypeError, "x is range(0, 4, 2)"),
        (lambda s: s.brighten(IMAGE, shape=3), TypeError, "shape"),
        (lambda s: s.coordinates(), TypeError, "coordinates has no input, so it needs shape="),
        (lambda s: s.coordinates(shape=(2.0, 3)), TypeError, "shape is (2.0, 3), but needs to be integers"),
        (lambda s: s.coordinates(shape=(-1, 3)), ValueError, "shape is (-1, 3)"),
        (lambda s: s.coordinates(shape=(1, 1, 1, 1)), ValueError, "one to three sizes"),
        (
            lambda s: s.coordinates(shape=3, out=VALUES.copy()),
            ValueError,
            "out has (5,) cells, but needs (3,)",
        ),
        (lambda s: s.raw(VALUES, user_data=1), TypeError, "user_data is an int, but needs to be bytes"),
        (lambda s: s.raw(VALUES, user_data=np.array([s])), TypeError, "user_data has dtype object"),
        (lambda s: s.raw(np.array([s])), TypeError, "no type for the dtype object"),
        (lambda s: s.addint(VALUES / 2), TypeError, "argument 'in' has dtype float64, but needs int32"),
    ],
)
def test_invalid_argument_is_rejected(instance, call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call(instance)


@pytest.mark.parametrize("shape", [(0,), (1,), (20011,), (13, 7, 5)])
@pytest.mark.parametrize("kind", [np.asarray, Allocation])
def test_reductions_match_numpy(instance, shape, kind):
    values = np.random.default_rng(0).integers(1, 100, shape, np.int32)
    total = instance.addint(kind(values))
    assert (total, type(total)) == (values.sum(), int)
    assert instance.span(kind(values)).tolist() == (values.min(initial=1000), values.max(initial=-1000))
    bins = instance.bins(kind(values), values.astype(np.uint8))
    assert_array_equal(bins, np.bincount(values.ravel() & 3, values.ravel(), 4))
    if values.size:
        assert instance.middle(kind(values)) == pytest.approx(
            np.average(np.indices(shape)[-1], weights=values)
        )
        assert instance.addint(kind(values), x=(1, shape[-1])) == values[..., 1:].sum()


def test_fault_reports_location_and_script_stays_usable(instance):
    instance.table = VALUES
    indices = np.zeros((3, 40), np.int32)
    indices[1, 33], indices[2, 1] = 5, -9
    with pytest.raises(rsfront.KernelError) as caught:
        instance.lookup(indices)
    line = 2 + next(index for index, text in enumerate(SOURCE.splitlines()) if "static int look" in text)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.file, error.line, error.cell) == ("test.rs", line, (33, 1, 0))
        assert (error.index, error.valid) == (5, range(5))
        assert [(frame.function, frame.line) for frame in error.stack] == [
            ("look", line),
            ("lookup", line + 1),
        ]
        assert "x = 5 is out of range for 'table' (valid: 0 to 4)" in str(error)
    assert instance.lookup(np.int32([4, 0])).tolist() == [5, 3]


def test_clamp_mode_reads_nearest_cell(instance, device):
    instance = type(instance)(device, bounds="clamp")
    instance.table = VALUES
    assert instance.lookup(np.int32([99, -9, 2])).tolist() == [5, 3, 4]
