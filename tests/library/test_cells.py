"""Reading, writing and converting cells: every typed overload, and the builtins for whole allocations."""

import itertools

import numpy as np
import pytest
from language.cases import wrap_signed
from library import arguments, overloads
from numpy.testing import assert_array_equal as same

import rsfront
from rsfront import Allocation
from rsfront.language import builtins, constants

DTYPES = overloads.DTYPES
AXES = {1: "x", 2: "x, y", 3: "x, y, z"}


def format_type_name(name, width):
    return f"{name}{width}" if width > 1 else name


def make_sequence(shape, name, width=1):
    cells = np.arange(np.prod(shape) * width).reshape(shape + (width,) * (width > 1))
    return (cells - 7).astype(DTYPES[name])


@pytest.mark.parametrize("name", DTYPES)
def test_typed_accessors_and_vector_loads_copy_cells(name, load_script):
    lines, inputs, expected = [], [], []
    for width, rank in itertools.product((1, 2, 3, 4), AXES):
        element, shape, n = format_type_name(name, width), (2, 3, 5)[-rank:], len(lines)
        lines.append(
            f"""rsSetElementAt_{element}(to[{n}], rsGetElementAt_{element}(from[{n}], 4 - {AXES[rank]}),
            {AXES[rank]});"""
        )
        inputs.append(Allocation(array := make_sequence(shape, name, width), element))
        expected.append(np.flip(array, rank - 1))
        if builtins.list_overloads(f"rsAllocationVLoadX_{element}"):
            # Unaligned loads, of which the last ends at the end of the row.
            load = f"rsAllocationVLoadX_{element}(from[{n + 1}], 1 + {width} * {AXES[rank]})"
            lines.append(f"rsAllocationVStoreX_{element}(to[{n + 1}], {load}, {width} * {AXES[rank]});")
            inputs.append(Allocation(array := make_sequence((*shape[:-1], 5 * width + 1), name), name))
            expected.append(np.concatenate([array[..., 1:], np.zeros_like(array[..., :1])], axis=-1))
    instance = load_script(
        f"rs_allocation from[{len(lines)}], to[{len(lines)}];"
        f"void RS_KERNEL copy(uint32_t x, uint32_t y, uint32_t z) {{ {' '.join(lines)} }}"
    )
    instance.from_, instance.to = (
        inputs,
        [Allocation.zeros(allocation.shape, allocation.element) for allocation in inputs],
    )
    instance.copy(shape=(2, 3, 5))
    for line, actual, array in zip(lines, instance.to, expected):
        same(actual.numpy(), array, line)


def test_vector_load_past_row_end_faults(load_script):
    instance = load_script(
        "rs_allocation a; int3 RS_KERNEL load(int x) { return rsAllocationVLoadX_int3(a, x, 0); }"
    )
    instance.a = Allocation(make_sequence((2, 5), "int"), "int")
    with pytest.raises(rsfront.KernelError, match=r"x = 3 is out of range for 'a' \(valid: 0 to 2\)"):
        instance.load(shape=4)


@np.errstate(all="ignore")
def convert_with_saturation(values, dtype):
    if values.dtype.kind != "f" or np.issubdtype(dtype, np.floating):
        return values.astype(dtype)
    info = np.iinfo(dtype)
    integers = [
        0 if v != v else wrap_signed(int(max(info.min, min(v, info.max))), 64)
        for v in values.ravel().tolist()
    ]
    return np.reshape(integers, values.shape).astype(dtype)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_convert_matches_saturating_reference(width, load_script):
    rng, inputs = np.random.default_rng(width), []
    for dtype in DTYPES.values():
        with np.errstate(all="ignore"):
            draw = arguments.draw_floats if np.issubdtype(dtype, np.floating) else arguments.draw_integers
            inputs.append(draw(rng, dtype, 200)[:, :width])
    elements = [f"{name}{width}" for name in DTYPES]
    lines = [
        f"rsSetElementAt_{target}(to[{j}], convert_{target}(rsGetElementAt_{source}(from[{i}], x)), x, {i});"
        for (i, source), (j, target) in itertools.product(enumerate(elements), repeat=2)
    ]
    instance = load_script(
        f"rs_allocation from[11], to[11]; void RS_KERNEL convert(int x) {{ {' '.join(lines)} }}"
    )
    instance.from_, instance.to = (
        list(map(Allocation, inputs, elements)),
        [Allocation.zeros((11, 200), element) for element in elements],
    )
    instance.convert(shape=200)
    for actual, dtype in zip(instance.to, DTYPES.values()):
        for row, values in zip(actual.numpy(), inputs):
            same(row, convert_with_saturation(values, dtype), f"{values.dtype} to {actual.element}")


@pytest.mark.filterwarnings("ignore::rsfront.ScriptWarning")
def test_untyped_accessors_copy_entire_cells(load_script):
    instance = load_script(
        """typedef struct Odd { short a[3]; } Odd;
        rs_allocation cube, plane, row;
        void RS_KERNEL copy(int x, int y) {
            Odd cell = *(const Odd *)rsGetElementAt(cube, x, y, 1);
            cell.a[0] = ((const Odd *)rsGetElementAt(cube, x, y))->a[2] + *(short *)rsGetElementAt(cube, x);
            rsSetElementAt(plane, &cell, x, y);
            if (y == 2) rsSetElementAt(row, &cell, x);
        }
        Odd exported;"""
    )
    values = make_sequence((2, 3, 5), "short", 3)
    instance.cube = Allocation(values.view(instance.Odd)[..., 0], instance.Odd)
    instance.plane, instance.row = Allocation.zeros((3, 5), instance.Odd), Allocation.zeros(5, instance.Odd)
    instance.copy(shape=(3, 5))
    values[1, ..., 0] = values[0, ..., 2] + values[0, 0, :, 0]
    same(instance.plane.numpy()["a"], values[1])
    same(instance.row.numpy()["a"], values[1, 2])


def test_yuv_accessors_read_every_format(load_script):
    instance = load_script(
        """rs_allocation frame;
        #define PLANE(p) rsGetElementAtYuv_uchar_##p(frame, x, y)
        uchar3 RS_KERNEL split(int x, int y) { return (uchar3){PLANE(Y), PLANE(U), PLANE(V)}; }"""
    )
    luma, u, v = (
        np.random.default_rng(n).integers(256, size=shape, dtype=np.uint8)
        for n, shape in enumerate([(5, 7), (3, 4), (3, 4)])
    )
    expected = np.dstack([luma, *(plane.repeat(2, 0).repeat(2, 1)[:5, :7] for plane in (u, v))])
    for format, chroma in {
        "nv21": np.dstack([v, u]),
        "nv12": np.dstack([u, v]),
        "yv12": [v, u],
        "i420": [u, v],
    }.items():
        instance.frame = Allocation.yuv(np.append(luma, chroma), (5, 7), format)
        same(instance.split(shape=(5, 7)), expected, format)
    with pytest.raises(rsfront.KernelError, match="y = 5 is out of range"):
        instance.split(shape=(6, 7))
    instance.frame = Allocation(luma, "uchar")
    with pytest.raises(rsfront.KernelError, match="not YUV"):
        instance.split(shape=(5, 7))


def test_range_copies_transfer_cells_and_validate_arguments(load_script):
    instance = load_script(
        """int RS_KERNEL doubled(int in) { return 2 * in; }
        void line(rs_allocation to, rs_allocation from, int count) { rsAllocationCopy1DRange(to, 1, 0,
        count, from, 3, 0); }
        void block(rs_allocation to, rs_allocation from, int level) {
            rsAllocationCopy2DRange(to, 1, 2, level, RS_ALLOCATION_CUBEMAP_FACE_NEGATIVE_Y, 3, 2, from, 2,
            1, 0, 0);
        }"""
    )
    row, plane = make_sequence((8,), "int"), make_sequence((4, 5), "int")
    instance.line(destination := Allocation.zeros(6, "int"), instance.doubled(Allocation(row)), 4)
    same(instance.doubled(destination).numpy(), [0, *4 * row[3:7], 0])
    instance.block(cube := Allocation.zeros((8, 8), "int", mipmaps=True, faces=True), Allocation(plane), 1)
    same(cube.numpy(level=1, face=3), np.pad(plane[1:3, 2:], [(2, 0), (1, 0)]))
    assert not cube.numpy(face=3).any() and not cube.numpy(level=1, face=2).any()
    for message, invalid_call in {
        "reaches 7 x 1 cells into the destination": lambda: instance.line(destination, Allocation(row), 6),
        "reaches 4294967296 x 1 cells": lambda: instance.line(destination, Allocation(row), -1),
        "source is a null handle": lambda: instance.line(destination, None, 1),
        "source has 2 dimensions": lambda: instance.line(destination, cube, 1),
        "cells of 1 bytes to cells of 4": lambda: instance.line(destination, Allocation.zeros(8, "char"), 1),
        "no level 4": lambda: instance.block(cube, Allocation(plane), 4),
    }.items():
        with pytest.raises(rsfront.KernelError, match=message):
            invalid_call()


def test_math_constants_match_numpy(load_script):
    pi, e = np.pi, np.e
    expected = {
        **{
            "M_PI": pi,
            "M_PI_2": pi / 2,
            "M_PI_4": pi / 4,
            "M_1_PI": 1 / pi,
            "M_2_PI": 2 / pi,
            "M_2_PIl": 2 / pi,
        },
        **{"M_2_SQRTPI": 2 / pi**0.5, "M_SQRT2": 2**0.5, "M_SQRT1_2": 0.5**0.5, "M_E": e},
        **{"M_LN2": np.log(2), "M_LN10": np.log(10), "M_LOG2E": np.log2(e), "M_LOG10E": np.log10(e)},
    }
    assert expected.keys() == constants.FLOATS.keys()
    instance = load_script(f"float RS_KERNEL get(int x) {{ return (float[]){{{', '.join(expected)}}}[x]; }}")
    same(instance.get(shape=len(expected)), np.float32(list(expected.values())))
