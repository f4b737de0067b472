"""`format1_objects.pickle` holds each kind of picklable object, as release 0.1 wrote it. Never rewrite it."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront

POINT = np.dtype({"names": ["x", "at"], "formats": ["i4", "2f4"], "offsets": [0, 8], "itemsize": 16})


@pytest.fixture
def objects(device, monkeypatch):
    monkeypatch.setenv("RSFRONT_DEVICE", device)
    return pickle.loads(Path(__file__).with_name("format1_objects.pickle").read_bytes())


def test_script_keeps_its_globals(objects):
    script = objects["script"]
    assert (script.gain, script.origin["x"], script.origin["at"].tolist()) == (0.5, 4, [0.5, 1.5])
    assert script.table is objects["shared_allocation"]
    assert script.look(shape=(2, 3)).tolist() == [[3, 4, 5], [-3, -4, -5]]


def test_kernel_reduction_and_fused_function_run(objects):
    pixels = np.arange(8, dtype=np.uint8).reshape(2, 4)
    assert objects["kernel"](pixels).tolist() == [0.5, 2.5]
    assert objects["fused"](pixels).tolist() == [0.5, 2.5]
    assert objects["reduction"](np.int32([3, 4, 5])) == 12


def test_allocations_keep_their_elements_and_data(objects):
    expected_arrays = {
        "uchar4": np.arange(24, dtype=np.uint8).reshape(2, 3, 4),
        "float3": np.arange(6, dtype=np.float32).reshape(2, 3),
        "half": np.float16([0.5, -2]),
        "long": np.arange(8, dtype=np.int64).reshape(2, 2, 2) << 40,
        "rgb_565": np.uint16([0xF800, 0x1F]),
    }
    for name, expected in expected_arrays.items():
        assert objects["allocations"][name].element == rsfront.Element(name)
        assert_array_equal(objects["allocations"][name].numpy(), expected, strict=True)
    points = objects["allocations"]["struct"].numpy()
    assert (points.dtype, points["x"].tolist(), points["at"].tolist()) == (POINT, [7, 8], [[1, 2], [3, 4]])


def test_allocations_keep_mipmaps_faces_and_yuv_format(objects):
    allocations = objects["allocations"]
    assert (allocations["mipmaps"].levels, allocations["mipmaps"].numpy(level=1).tolist()) == (2, [[4]])
    assert allocations["faces"].numpy(face=5).tolist() == [[20, 21], [22, 23]]
    expected = rsfront.Allocation.yuv(np.uint8([16, 235, 235, 16, 90, 200]), (2, 2), "nv12")
    convert = rsfront.intrinsics.yuv_to_rgb
    assert_array_equal(convert(allocations["yuv"]).numpy(), convert(expected).numpy())


def test_sampler_and_elements_keep_their_fields(objects):
    assert objects["sampler"] == rsfront.Sampler("linear_mip_nearest", "linear", "wrap", "mirrored_repeat", 4)
    vector, pixel, struct = objects["elements"]
    assert (vector, pixel, struct.dtype) == (rsfront.Element("double2"), rsfront.Element("rgb_565"), POINT)
