"""External GPU arrays as arguments of intrinsics and fused functions."""

import numpy as np
import pytest
from intrinsics.models import make_image
from numpy.testing import assert_array_equal

import rsfront
from rsfront import intrinsics


class ExternalGpuArray:
    """A device copy of `array`, whose columns are `step` pixels apart."""

    def __init__(self, gpu, array, step=1):
        self._host_copy, self._step = array.repeat(step, 1), step
        self._memory, view = gpu.allocate_memory(self._host_copy.nbytes), self._host_copy[:, ::step]
        gpu.copy_to_device(self._memory.address, self._host_copy)
        self.__cuda_array_interface__ = {
            "shape": view.shape,
            "strides": view.strides,
            "typestr": view.dtype.str,
            "data": (self._memory.address, False),
            "version": 3,
        }

    def to_numpy(self):
        self._memory.gpu.copy_to_host(self._host_copy, self._memory.address)
        return self._host_copy[:, :: self._step]


@pytest.mark.parametrize(("channels", "step"), [(4, 1), (4, 2), (3, 1)])
def test_blur_reads_and_writes_external_arrays(cuda, channels, step):
    image = make_image((9, 21), channels)
    expected, external = intrinsics.blur(image, 2, device="cpu"), ExternalGpuArray(cuda, image, step)
    assert_array_equal(intrinsics.blur(external, 2, device="cuda").numpy(), expected)
    assert intrinsics.blur(external, 2, out=external, device="cuda") is external
    assert_array_equal(external.to_numpy(), expected)


def test_yuv_and_histogram_accept_external_arrays(cuda):
    frame = make_image((9, 20), 1)
    expected = intrinsics.yuv_to_rgb(frame, format="i420", device="cpu")
    planes = [frame[:6], *frame[6:].reshape(2, 3, 10)]
    for external in (
        ExternalGpuArray(cuda, frame),
        tuple(ExternalGpuArray(cuda, plane, 2) for plane in planes),
    ):
        assert_array_equal(intrinsics.yuv_to_rgb(external, format="i420", device="cuda").numpy(), expected)
    counts = ExternalGpuArray(cuda, np.zeros((256, 2), np.int32))
    intrinsics.histogram(ExternalGpuArray(cuda, expected), out=counts, device="cuda")
    assert_array_equal(counts.to_numpy()[:, 1], np.bincount(expected[..., 1].ravel(), minlength=256))


def test_fused_function_accepts_external_arrays(cuda):
    def process_image(image, device="cuda"):
        gray = intrinsics.color_matrix(image, "greyscale", device=device)
        return intrinsics.blend(intrinsics.blur(gray, 2, device=device), image, "xor", device=device)

    image = make_image((9, 21))
    assert_array_equal(
        rsfront.fuse(process_image)(ExternalGpuArray(cuda, image, 2)).numpy(), process_image(image, "cpu")
    )
