"""An input keeps its meaning, or is rejected with an error that names the conversion."""

import copy
import pickle
import runpy
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation, intrinsics

SOURCE = """
typedef struct Item { float2 position; int weight; } Item;
rs_allocation table, left, right, returned, colours, unread, frame;
float *pointer;
uchar *bytes;
float gain, result;
long count;
float3 vector;
float array[3];
rs_matrix2x2 matrix;
Item item;
static rs_allocation select_returned(void) { return returned; }
float RS_KERNEL identity(float in) { return in; }
long RS_KERNEL increment(long in) { return in + 1; }
float RS_KERNEL lookup(int index) { return rsGetElementAt_float(table, index); }
float RS_KERNEL choose(int x) {
    return rsGetElementAt_float(x ? left : right, 0) + rsGetElementAt_float(select_returned(), 0);
}
uchar3 RS_KERNEL read_colour(int x, int y) { return rsGetElementAt_uchar3(colours, x, y); }
uchar RS_KERNEL read_luma(int x, int y) { return rsGetElementAtYuv_uchar_Y(frame, x, y); }
uchar RS_KERNEL read_u(int x, int y) { return rsGetElementAtYuv_uchar_U(frame, x, y); }
void root(const float *in, float *out, const float *offset) { *out = *in + *offset; }
void fill(int *cell, uint32_t x) { *cell = x; }
void read_first(rs_allocation source) { result = rsGetElementAt_float(source, 0); }
void set_gain(float value) { gain = value; }
#pragma rs reduce(total) accumulator(add)
static void add(float *sum, float in) { *sum += in; }
"""
VALUES = np.float32([1, 2, 4])
MASKED = np.ma.array(VALUES, mask=[0, 0, 1])
MASKED_SQUARE = np.ma.array(np.ones((3, 3), np.uint8), mask=np.eye(3))
ITEM = np.dtype([("position", "f4", 2), ("weight", "i4")])

ARRAY_ENTRY_POINTS = {
    "argument 'in'": lambda s, values: s.identity(values),
    "out": lambda s, values: s.identity(VALUES, out=values),
    "user_data": lambda s, values: s.root(VALUES, user_data=values),
    "source": lambda s, values: s.read_first(values),
    "table": lambda s, values: setattr(s, "table", values),
    "pointer": lambda s, values: setattr(s, "pointer", values),
    "vector": lambda s, values: setattr(s, "vector", values),
    "array": lambda s, values: setattr(s, "array", values),
    "data": lambda s, values: Allocation(values),
    "the value": lambda s, values: Allocation(VALUES).__setitem__(..., values),
}


@pytest.mark.parametrize("name", ARRAY_ENTRY_POINTS)
def test_masked_array_is_rejected_after_repeated_calls(instance, name):
    plain = VALUES.copy()
    for _ in range(4):
        ARRAY_ENTRY_POINTS[name](instance, plain)
    with pytest.raises(TypeError, match=f"^{name} is a masked array.*filled"):
        ARRAY_ENTRY_POINTS[name](instance, MASKED)


@pytest.mark.parametrize(
    "call",
    [
        lambda s: [s.total(VALUES) for _ in range(4)] + [s.total(MASKED)],
        lambda s: setattr(s, "gain", np.ma.masked),
        lambda s: s.set_gain(np.ma.array(1.0, mask=True)),
        lambda s: setattr(s, "vector", [1, np.ma.masked, 3]),
        lambda s: setattr(s, "matrix", MASKED_SQUARE[:2, :2]),
        lambda s: setattr(s, "matrix", list(MASKED_SQUARE[:2, :2])),
        lambda s: setattr(s, "item", np.ma.array(np.zeros(1, ITEM), mask=[((0, 0), 1)])[0]),
        lambda s: setattr(s, "table", np.ma.array(VALUES)),  # it could be masked while it is bound
        lambda s: Allocation([MASKED, MASKED], "float"),
        lambda s: Allocation([[1, np.ma.masked]]),
        lambda s: Allocation(VALUES).copy_from(MASKED),
        lambda s: Allocation.yuv(MASKED_SQUARE[:, :2], (2, 2)),
        lambda s: intrinsics.blur(MASKED_SQUARE),
        lambda s: intrinsics.convolve(MASKED_SQUARE.data, MASKED_SQUARE),
        lambda s: intrinsics.color_matrix(MASKED_SQUARE.data, MASKED_SQUARE),
        lambda s: intrinsics.lut(np.zeros((2, 2), np.uint8), np.ma.masked_equal(np.arange(256), 0)),
        lambda s: rsfront.fuse(lambda values: s.identity(s.identity(values)))(MASKED),
        lambda s: rsfront.fuse(lambda values: setattr(s, "vector", values))(MASKED),
        lambda s: rsfront.fuse(intrinsics.color_matrix)(MASKED_SQUARE.data, MASKED_SQUARE),
    ],
)
def test_masked_values_are_rejected(instance, call):
    with pytest.raises(TypeError, match="masked array"):
        call(instance)


def test_masked_array_without_masked_values_is_accepted(instance):
    unmasked = np.ma.array(VALUES, mask=False)
    assert instance.total(unmasked) == 7
    assert_array_equal(Allocation(unmasked), VALUES)


def test_masked_dask_chunks_are_rejected(instance):
    dask_array = pytest.importorskip("dask.array")
    declared = dask_array.from_array(MASKED, 2, asarray=False)
    for call in (
        instance.identity,
        instance.total,
        Allocation,
        lambda values: setattr(instance, "table", values),
    ):
        with pytest.raises(TypeError, match="masked array"):
            call(declared)
    undeclared = declared.map_blocks(lambda block: block, meta=VALUES[:0])
    instance.table = undeclared
    for result in instance.identity(undeclared), instance.lookup(np.int32([0, 1, 2]), halo=1):
        with pytest.raises(TypeError, match="masked array"):
            result.compute()


def test_dask_chunk_with_undeclared_dtype_is_rejected(instance):
    dask_array = pytest.importorskip("dask.array")
    instance.table = dask_array.from_array(np.int64([1, 2, 3]), 2).map_blocks(np.copy, meta=VALUES[:0])
    with pytest.raises(TypeError, match="has dtype int64, but needs float32"):
        instance.lookup(np.int32([0, 1, 2])).compute()


@pytest.mark.parametrize("name", ARRAY_ENTRY_POINTS)
@pytest.mark.parametrize(
    ("state", "conversion"), [("conj", "resolve_conj"), ("neg", "resolve_neg"), ("sparse", "to_dense")]
)
def test_tensor_whose_memory_differs_from_its_values_is_rejected(
    instance, monkeypatch, name, state, conversion
):
    class Tensor:
        layout = "sparse_coo" if state == "sparse" else "strided"
        __dlpack__, __dlpack_device__ = VALUES.__dlpack__, VALUES.__dlpack_device__

        def is_conj(self):
            return state == "conj"

        def is_neg(self):
            return state == "neg"

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, strided="strided"))
    with pytest.raises(TypeError, match=f"^{name} is .*{conversion}"):
        ARRAY_ENTRY_POINTS[name](instance, Tensor())


@pytest.mark.parametrize("name", ARRAY_ENTRY_POINTS)
def test_sparse_matrix_names_conversion(instance, name):
    class SparseMatrix:
        def toarray(self):
            return VALUES

    with pytest.raises(TypeError, match=f"^{name} is a sparse array.*toarray"):
        ARRAY_ENTRY_POINTS[name](instance, SparseMatrix())


def test_swapped_byte_order_keeps_values(instance):
    swapped = VALUES.astype(VALUES.dtype.newbyteorder())
    instance.table = instance.array = swapped
    assigned = Allocation.zeros(3, "float")
    assigned[:] = swapped
    for result in (
        instance.identity(swapped),
        instance.lookup(np.int32([0, 1, 2])),
        instance.array,
        Allocation(swapped),
        assigned,
    ):
        assert_array_equal(result, VALUES)


@pytest.mark.parametrize("value", [np.datetime64(5, "ns"), np.timedelta64(5, "ns")])
def test_time_values_name_conversion(instance, value):
    for call in (
        lambda: setattr(instance, "count", value),
        lambda: instance.increment(np.array([value])),
        lambda: Allocation(np.array([value])),
        lambda: Allocation([value], "long"),
    ):
        with pytest.raises(TypeError, match=r"astype\('int64'\)"):
            call()


@pytest.mark.parametrize(
    ("value", "element", "error"),
    [
        (1.5, "int", ValueError),
        (np.float64(1.5), "int", ValueError),
        (300, "uchar", ValueError),
        (np.int64(300), "uchar", ValueError),
        (-1, "ulong", ValueError),
        (2**64, "ulong", ValueError),
        (float("nan"), "int", ValueError),
        (float("inf"), "int", ValueError),
        (2, "bool", ValueError),
        (1e300, "float", ValueError),
        (70_000, "half", ValueError),
        (10**400, "double", ValueError),
        (((0, 0), 1.5), ITEM, ValueError),
        (((0, 1e300), 1), ITEM, ValueError),
        (1j, "float", TypeError),
        (np.complex64(1j), "float", TypeError),
        ("1", "float", TypeError),
        (None, "float", TypeError),
    ],
    ids=lambda value: str(value)[:12],
)
def test_lossy_number_is_rejected(value, element, error):
    allocation = Allocation.zeros(1, element)
    with pytest.raises(error, match=r"^data"):
        Allocation([value], element)
    with pytest.raises(error, match=r"^data"):
        allocation.copy_from([value])
    with pytest.raises(error, match=r"^the value"):
        allocation[0] = value
    assert not any(allocation.numpy().tobytes())


def test_numbers_that_fit_are_converted():
    assert Allocation([2.0, True, 2**63 - 1], "long").numpy().tolist() == [2, 1, 2**63 - 1]
    assert Allocation([0.1, -np.inf, Fraction(1, 2)], "float").numpy().tolist() == [
        np.float32(0.1),
        -np.inf,
        0.5,
    ]
    assert np.isnan(Allocation([np.nan], "half")[0])
    allocation = Allocation.zeros(3, "short")
    allocation[:], allocation[0] = range(3), np.int64(7)
    assert allocation.numpy().tolist() == [7, 1, 2]
    items = Allocation([((1, 2), 3), ((4, 5), 6)], ITEM)
    items["weight"], items[0] = np.int32([7, 8]), items[1]
    assert items["weight"].tolist() == [6, 8]
    assert items["position"].tolist() == [[4, 5], [4, 5]]


def test_array_of_another_dtype_names_conversion():
    with pytest.raises(TypeError, match=r"data has dtype int64.*astype\('float32'\)"):
        Allocation(np.int64([1]), "float")
    with pytest.raises(TypeError, match=r"data has dtype complex64.*real, imag"):
        Allocation(VALUES).copy_from(VALUES * 1j)
    with pytest.raises(TypeError, match="pixel format rgb_565, but needs rgba_4444"):
        Allocation.zeros(1, "rgba_4444").copy_from(Allocation.zeros(1, "rgb_565"))
    with pytest.raises(ValueError, match="weights does not fit"):
        intrinsics.convolve(np.zeros((3, 3), np.float32), [1e300] * 9)


@pytest.mark.parametrize(
    "derive",
    [
        lambda allocation: allocation,
        Allocation,
        copy.copy,
        copy.deepcopy,
        lambda allocation: pickle.loads(pickle.dumps(allocation)),
    ],
)
def test_only_a_named_element_is_reinterpreted(instance, derive):
    inferred = derive(Allocation([1, 2, 3]))
    for name in "table", "pointer", "source", "user_data":
        with pytest.raises(TypeError, match=rf"^{name} .*inferred as long.*Allocation\(data, 'float'\)"):
            ARRAY_ENTRY_POINTS[name](instance, inferred)
    instance.unread = inferred
    for named in Allocation([0x3F800000], "int"), Allocation(Allocation(np.int32([0x3F800000])), "int"):
        instance.table = derive(named)
        assert instance.lookup(np.int32([0])).tolist() == [1]


def test_inferred_element_is_checked_through_conditionals_and_results(instance):
    for name in "left", "right", "returned":
        with pytest.raises(TypeError, match="inferred as long"):
            setattr(instance, name, Allocation([1]))
        setattr(instance, name, Allocation(VALUES))
    assert instance.choose(shape=2).tolist() == [2, 2]


def test_new_output_has_an_inferred_element(instance):
    with pytest.raises(TypeError, match="inferred as long"):
        instance.table = instance.increment(Allocation([1]))


def test_inferred_element_with_the_same_values_is_accepted(instance):
    rgba = np.arange(16, dtype=np.uint8).reshape(2, 2, 4)
    instance.colours = instance.bytes = Allocation(rgba)
    assert_array_equal(instance.read_colour(shape=(2, 2)), rgba[..., :3])
    with pytest.raises(TypeError, match="inferred as uchar3"):  # the pointer would read the padding
        instance.bytes = Allocation(rgba[..., :3])


def test_array_of_handles_needs_a_whole_handle_in_each_cell(load_script):
    instance = load_script(
        "rs_allocation *slots, source; int RS_KERNEL store(int i) { slots[i] = source; return 1; }"
    )
    words = np.full(12, 7, np.uint64)
    with pytest.raises(ValueError, match="a last axis of 4"):
        instance.slots = words[:2]
    instance.slots = words[:4].reshape(1, 4)
    with pytest.raises(rsfront.KernelError, match="out of range"):
        instance.store(np.int32([1]))
    assert (words[4:] == 7).all()


def test_copy_keeps_faces_and_levels():
    cube = Allocation(np.arange(24, dtype=np.int32).reshape(6, 2, 2), "int", mipmaps=True, faces=True)
    assert Allocation(cube).numpy(level=1, face=5).tolist() == [[21]]
    assert Allocation(cube, faces=True).numpy(face=5).tolist() == [[20, 21], [22, 23]]


@pytest.mark.parametrize("format", ["nv21", "nv12", "yv12", "i420"])
def test_yuv_accepts_strided_planes(instance, format):
    samples = np.arange(120, dtype=np.uint8).reshape(6, 20)
    y, u, v = samples[2::-1, :5], samples[3:5, 1:7:2], samples[3:5, 0:6:2]
    frame = Allocation.yuv((y, u, v), (3, 5), format)
    for allocation in frame, Allocation(frame), Allocation.yuv(frame, (3, 5), "i420"):
        instance.frame = allocation
        assert_array_equal(instance.read_luma(shape=(3, 5)), y)
        assert_array_equal(instance.read_u(shape=(3, 5)), u.repeat(2, 0).repeat(2, 1)[:3, :5])
        assert_array_equal(intrinsics.yuv_to_rgb(allocation), intrinsics.yuv_to_rgb((y, u, v)))
    with pytest.raises(ValueError, match=r"plane V has shape \(1, 3\), but needs \(2, 3\)"):
        frame.copy_from((y, u, v[:1]))
    with pytest.raises(ValueError, match="data has 2 planes"):
        frame.copy_from((y, u))
    with pytest.raises(TypeError, match="plane U has dtype int32"):
        frame.copy_from((y, u.astype(np.int32), v))


@pytest.mark.parametrize("bounds", ["check", "clamp"])
def test_flat_yuv_buffer_error_names_constructor(source_file, device, bounds):
    instance = rsfront.load(source_file, device, bounds=bounds)
    with pytest.raises(rsfront.KernelError, match="null handle"):
        instance.read_luma(shape=(2, 4))
    instance.frame = np.arange(12, dtype=np.uint8)
    for kernel in instance.read_luma, instance.read_u:
        with pytest.raises(rsfront.KernelError, match=r"Allocation\.yuv"):
            kernel(shape=(2, 4))
    instance.frame = luma = np.arange(8, dtype=np.uint8).reshape(2, 4)
    assert_array_equal(instance.read_luma(shape=(2, 4)), luma)


def test_positional_output_error_names_out_keyword(instance):
    with pytest.raises(TypeError, match=r"^identity\(\) takes 1 positional input, but was given 2;.* out="):
        instance.identity(VALUES, VALUES)
    with pytest.raises(TypeError, match=r"^fill\(\) takes 0 positional inputs, but was given 1;.* out="):
        instance.fill(np.zeros(3, np.int32))
    with pytest.raises(TypeError, match=r"^total\(\) missing"):
        instance.total()


def test_positional_output_error_in_frozen_module_names_out_keyword():
    module = runpy.run_path(Path(__file__).parents[1] / "robustness/frozen/format1_rs.py")
    with pytest.raises(TypeError, match=r"out=\) scale\(\) takes"):
        module["Script"]("cpu").scale(VALUES, VALUES)


@pytest.mark.parametrize(
    ("dtype", "element", "advice"),
    [
        ("uint16", "uchar", r"astype\('uint8'\), which wraps values outside 0 to 255$"),
        ("uint8", "ushort", r"astype\('uint16'\)$"),
        ("uint8", "rgb_565", "; pack the channels of each pixel into one value$"),
    ],
)
def test_dtype_error_suggests_no_silently_lossy_conversion(dtype, element, advice):
    with pytest.raises(TypeError, match=advice):
        Allocation(np.zeros((2, 3), dtype), element)
