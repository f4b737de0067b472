"""No intrinsic wraps around on the inputs that maximise its intermediate values."""

import numpy as np
import pytest
from intrinsics import models
from intrinsics.models import assert_close
from numpy.testing import assert_array_equal

from rsfront import intrinsics


def make_extreme_image():
    """Black, white and checkerboards of period 2 and 4, which maximise a cubic filter's overshoot."""
    y, x = np.indices((24, 64))
    return np.uint8(255 * np.dstack([x * 0, x * 0 + 1, (x + y) % 2, (x // 2 + y // 2) % 2]))


IMAGE = make_extreme_image()


@pytest.mark.parametrize("radius", [0.01, 1, 7.5, 25, 40])
def test_blur_does_not_overflow(device, radius):
    assert_close(intrinsics.blur(IMAGE, radius, device=device), models.apply_blur(IMAGE, radius))


@pytest.mark.parametrize("shape", [(12, 32), (48, 128), (23, 63)])
def test_resize_does_not_overflow(device, shape):
    assert_close(intrinsics.resize(IMAGE, shape, device=device), models.resize_image(IMAGE, shape))


@pytest.mark.parametrize("gain", [3, -3, 1e12, -1e12])
def test_convolve_and_color_matrix_saturate(device, gain):
    weights, columns = np.full((3, 3), gain), np.full(16, gain)
    assert_close(intrinsics.convolve(IMAGE, weights, device=device), models.apply_convolution(IMAGE, weights))
    assert_array_equal(intrinsics.color_matrix(IMAGE, columns, device=device), 255 * (gain > 0))


def test_lut3d_does_not_overflow(device):
    table = np.full((3, 3, 3, 3), 255, np.uint8)
    image = models.make_image((24, 64), 3)
    assert_array_equal(intrinsics.lut3d(image, table, device=device), 255)


def test_yuv_to_rgb_saturates(device):
    luma = np.tile(np.uint8([0, 255]), (4, 16))
    u, v = np.uint8(255 * (np.indices((2, 16)) % 2))
    assert_array_equal(intrinsics.yuv_to_rgb((luma, u, v), device=device), models.yuv_to_rgb(luma, u, v))
