"""Allocation, Element and Sampler."""

import copy
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rsfront
from rsfront import Allocation, Element, Sampler

SOURCE = """
rs_allocation cells;
rs_sampler sampler;
float lod;
uchar4 RS_KERNEL brighten(uchar4 in) { return in + (uchar)1; }
uchar3 RS_KERNEL planes(int x, int y) {
    return (uchar3){rsGetElementAtYuv_uchar_Y(cells, x, y), rsGetElementAtYuv_uchar_U(cells, x, y),
                    rsGetElementAtYuv_uchar_V(cells, x, y)};
}
float RS_KERNEL sample(float2 at) { return 255 * rsSample(cells, sampler, at, lod).r; }
"""
IMAGE = np.random.default_rng(0).integers(0, 250, (4, 6, 4), np.uint8)


def test_allocation_owns_a_copy(instance):
    data = IMAGE.copy()
    allocation = Allocation(data, "uchar4")
    data[...] = allocation.numpy()[...] = np.asarray(allocation)[...] = 0
    assert_array_equal(allocation.numpy(), IMAGE, strict=True)
    with pytest.raises(ValueError, match="read-only"):
        allocation[0][0] = 1
    instance.brighten(allocation, out=allocation)
    for duplicate in copy.copy(allocation), pickle.loads(pickle.dumps(allocation)), Allocation(allocation):
        instance.brighten(duplicate, out=duplicate)
        assert_array_equal(duplicate, IMAGE + 2)
    assert_array_equal(allocation, IMAGE + 1)


def test_allocation_stays_on_gpu_between_launches(source_file, cuda, monkeypatch):
    instance, transfer_sizes = rsfront.load(source_file, "cuda"), []
    allocation = instance.brighten(Allocation(image := np.zeros((99, 99, 4), np.uint8)))
    for name in "copy_to_device", "copy_to_host":
        transfer = getattr(type(cuda), name)

        def record_transfer(gpu, *arguments, transfer=transfer, **options):
            transfer_sizes.extend(
                argument.nbytes for argument in arguments if isinstance(argument, np.ndarray)
            )
            return transfer(gpu, *arguments, **options)

        monkeypatch.setattr(type(cuda), name, record_transfer)
    assert_array_equal(instance.brighten(instance.brighten(allocation)).numpy(), image + 3)
    assert transfer_sizes.count(image.nbytes) == 1


def test_slices_are_copied_between_launches(instance):
    allocation, model = Allocation(IMAGE), IMAGE.copy()
    for step in range(4):
        instance.brighten(allocation, out=allocation)
        model += 1
        allocation[1:3, step] = model[1:3, step] = IMAGE[0, :2]
        assert_array_equal(allocation[2:, ::2], model[2:, ::2])
    allocation.copy_from(IMAGE[::-1])
    assert_array_equal(instance.brighten(allocation), IMAGE[::-1] + 1)


@pytest.mark.parametrize(
    ("element", "dtype", "lanes"),
    [
        ("bool", "?", ()),
        ("half2", "f2", (2,)),
        ("long3", "i8", (3,)),
        ("rgb_565", "u2", ()),
        (np.float64, "f8", ()),
        ("rs_matrix2x2", "f4", (4,)),
    ],
)
def test_zeros_has_element_dtype_and_lanes(element, dtype, lanes):
    allocation = Allocation.zeros((2, 3), element)
    assert (allocation.shape, allocation.element) == ((2, 3), Element(element))
    assert_array_equal(allocation.numpy(), np.zeros((2, 3, *lanes), dtype), strict=True)


@pytest.mark.parametrize(
    ("mode", "element"),
    [
        ("L", "uchar"),
        ("LA", "uchar2"),
        ("RGB", "uchar3"),
        ("RGBA", "uchar4"),
        ("I;16", "ushort"),
        ("F", "float"),
    ],
)
def test_image_round_trip_preserves_bytes(mode, element):
    image = Image.frombytes(mode, (3, 2), IMAGE.tobytes())
    allocation = Allocation(image)
    assert (allocation.element.name, allocation.shape) == (element, (2, 3))
    assert (allocation.image().mode, allocation.image().tobytes()) == (mode, image.tobytes())


def test_list_is_converted_to_element_dtype():
    assert_array_equal(
        Allocation([[1, 2], [3, 4]], "short2").numpy(), np.int16([[1, 2], [3, 4]]), strict=True
    )
    assert Allocation([2**64 - 1, 1], "ulong").numpy().tolist() == [2**64 - 1, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Allocation(IMAGE, "float4"), TypeError, "data has dtype uint8, but needs float32"),
        (lambda: Allocation(IMAGE, "uchar2"), ValueError, "a last axis of 2"),
        (lambda: Allocation(IMAGE, "uint8"), ValueError, "there is no element 'uint8'"),
        (lambda: Allocation([1.5], "int"), ValueError, "data does not fit in cells of int"),
        (lambda: Allocation([256], "uchar"), ValueError, "data does not fit in cells of uchar"),
        (lambda: Allocation(np.zeros(2, complex)), TypeError, "no type for the dtype complex128"),
        (lambda: Allocation(IMAGE, faces=True), ValueError, "a first axis of 6 faces"),
        (lambda: Allocation.zeros((2, 2, 2), "int", mipmaps=True), ValueError, "not the shape (2, 2, 2)"),
        (lambda: Allocation.zeros((1 << 20, 1 << 20), "int"), MemoryError, "too large"),
        (
            lambda: Allocation.zeros((2, 2), "float3").image(),
            TypeError,
            "no kind of image for cells of float3",
        ),
        (lambda: Allocation(IMAGE).copy_from(IMAGE[1:]), ValueError, "data has (3, 6) cells"),
        (lambda: Allocation(IMAGE).numpy(level=1), ValueError, "there is no level 1"),
        (lambda: Allocation(IMAGE).__setitem__(0, IMAGE[0] / 2), TypeError, "has dtype float64"),
        (
            lambda: Allocation.yuv(bytes(5), (2, 2)),
            ValueError,
            "data has 5 bytes, but a frame of (2, 2) needs 6",
        ),
        (lambda: Allocation.yuv(bytes(6), (2, 2), "yuyv"), ValueError, "format is 'yuyv'"),
        (lambda: Sampler(wrap_s="mirror"), ValueError, "wrap_s is 'mirror'"),
    ],
)
def test_invalid_input_is_rejected(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()


@pytest.mark.parametrize("format", ["nv21", "nv12", "yv12", "i420"])
def test_yuv_formats_locate_chroma_planes(instance, format):
    y, u, v = IMAGE[:3, :5, 0], IMAGE[:2, :3, 1], IMAGE[:2, :3, 2]
    chroma = {
        "nv21": np.dstack([v, u]),
        "nv12": np.dstack([u, v]),
        "yv12": np.stack([v, u]),
        "i420": np.stack([u, v]),
    }
    instance.cells = Allocation.yuv(y.tobytes() + chroma[format].tobytes(), (3, 5), format)
    upsampled = [plane.repeat(2, 0).repeat(2, 1)[:3, :5] for plane in (u, v)]
    assert_array_equal(instance.planes(shape=(3, 5)), np.dstack([y, *upsampled]))


def test_each_face_has_its_own_mipmaps():
    faces = np.stack([IMAGE + face for face in range(6)])
    cube = Allocation(faces, mipmaps=True, faces=True)
    assert [cube.numpy(level=level).shape[:2] for level in range(cube.levels)] == [(4, 6), (2, 3), (1, 1)]
    for face, image in enumerate(faces):
        assert_array_equal(cube.numpy(face=face), image)
        assert_array_equal(cube.numpy(level=1, face=face), image.reshape(2, 2, 3, 2, 4).sum((1, 3)) // 4)


def test_sampler_selects_filter_and_wrap_mode(instance):
    instance.cells = Allocation(np.uint8([[0, 100], [40, 60]]), mipmaps=True)
    coordinates = np.float32([[0.375, 0.25], [1.25, 0.25]])
    for sampler, lod, expected in [
        (Sampler(), 0, [0, 100]),
        (Sampler(magnification="linear", wrap_s="wrap"), 0, [25, 0]),
        (Sampler(minification="linear_mip_nearest"), 1, [50, 50]),
    ]:
        instance.sampler, instance.lod = sampler, lod
        assert instance.sampler == sampler
        assert_allclose(instance.sample(coordinates), expected, atol=1e-3)
