"""Blur, convolve and resize."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from intrinsics import models
from intrinsics.models import assert_close, make_image
from PIL import Image

import rsfront
from rsfront.intrinsics import blur, convolve, multipass, resize

SHAPES = [(1, 1), (2, 3), (9, 1), (1, 70), (23, 67)]
WEIGHTS = np.random.default_rng(1).uniform(-0.3, 0.5, (5, 5)).astype(np.float32)
OPERATIONS = {
    "blur": (lambda image, **options: blur(image, 3, **options), lambda image: models.apply_blur(image, 3)),
    "convolve": (
        lambda image, **options: convolve(image, WEIGHTS[:3, :3], **options),
        lambda image: models.apply_convolution(image, WEIGHTS[:3, :3]),
    ),
    "resize": (
        lambda image, **options: resize(image, (23, 67), **options),
        lambda image: models.resize_image(image, (23, 67)),
    ),
}
parametrize_operations = pytest.mark.parametrize(("run", "model"), OPERATIONS.values(), ids=OPERATIONS)


@pytest.mark.parametrize(
    ("channels", "dtype"), [(1, np.uint8), (3, np.uint8), (4, np.uint8), (2, np.float32)]
)
@parametrize_operations
def test_every_shape_matches_reference(device, run, model, channels, dtype):
    for shape in SHAPES:
        image = make_image(shape, channels, dtype)
        assert_close(run(image, device=device), model(image))


@pytest.mark.parametrize("radius", [0.01, 1, 7.3, 25, 25.5, 90])
def test_blur_matches_reference_at_any_radius(device, radius):
    image = make_image((31, 45))
    assert_close(blur(image, radius, device=device), models.apply_blur(image, radius))
    flat = np.broadcast_to(np.array([255, 254, 1, 77], np.uint8), image.shape)
    np.testing.assert_array_equal(blur(flat, radius, device=device), flat)


def test_convolve_accepts_flat_5x5_weights(device):
    for shape in SHAPES:
        image = make_image(shape)
        assert_close(
            convolve(image, WEIGHTS.ravel(), device=device), models.apply_convolution(image, WEIGHTS)
        )


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (40, 50), (97, 133), (3, 120)])
def test_upsampling_and_downsampling_match_reference(device, shape):
    image = make_image((40, 50))
    assert_close(resize(image, shape, device=device), models.resize_image(image, shape))


def test_result_is_independent_of_band_size(device, monkeypatch):
    image = make_image((41, 30))
    unbanded = [blur(image, 4, device=device), *(resize(image, (n, 35), device=device) for n in (9, 90))]
    monkeypatch.setattr(multipass, "_BAND_BYTES", {False: 1500, True: 1500})
    banded = [blur(image, 4, device=device), *(resize(image, (n, 35), device=device) for n in (9, 90))]
    for expected, actual in zip(unbanded, banded):
        np.testing.assert_array_equal(expected, actual)


@parametrize_operations
def test_pixels_outside_range_are_unchanged(device, run, model):
    image, region = make_image((23, 67)), np.s_[4:11, 5:66]
    full_result = run(image, device=device)
    for out, fill_value in (
        (None, 0),
        (np.full_like(image, 9), 9),
        (np.full((23, 134, 4), 9, np.uint8)[:, ::2], 9),
    ):
        expected = np.full_like(image, fill_value)
        expected[region] = full_result[region]
        np.testing.assert_array_equal(run(image, out=out, x=(5, 66), y=(4, 11), device=device), expected)
    assert not run(image, x=(3, 3), device=device).any()


@pytest.mark.parametrize("channels", [3, 4])
@parametrize_operations
def test_result_is_independent_of_array_type(device, run, model, channels):
    image = make_image((23, 67), channels)
    expected = run(image, device=device)
    allocation, destination = rsfront.Allocation(image), rsfront.Allocation(image * 0)
    results = [
        run(allocation, device=device).numpy(),
        run(allocation, out=np.empty_like(image), device=device),
        run(image, out=destination, device=device).numpy(),
        run(Image.fromarray(image), device=device),
        run(np.asfortranarray(image), device=device),
        run(allocation, out=allocation, device=device).numpy(),
        run(image, out=image, device=device),
    ]
    for result in results:
        np.testing.assert_array_equal(result, expected)


def test_only_first_mipmap_level_is_accessed(device):
    image = make_image((8, 8))
    allocation = rsfront.Allocation(image, mipmaps=True)
    second_level = allocation.numpy(level=1)
    convolve(allocation, WEIGHTS[:3, :3], out=allocation, device=device)
    assert_close(allocation, models.apply_convolution(image, WEIGHTS[:3, :3]))
    np.testing.assert_array_equal(allocation.numpy(level=1), second_level)


def test_input_image_is_not_retained():
    image = make_image((8, 8))
    reference = weakref.ref(image if image.base is None else image.base)
    blur(image, 2)
    del image
    gc.collect()
    assert reference() is None


def test_threads_do_not_share_arguments():
    image, radii = make_image((40, 50)), [1, 4, 9, 16] * 8
    with ThreadPoolExecutor(4) as pool:
        for radius, result in zip(radii, pool.map(lambda radius: blur(image, radius), radii)):
            assert_close(result, models.apply_blur(image, radius))


IMAGE = make_image((4, 5))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: blur(IMAGE, 0), ValueError, "radius is 0, but needs"),
        (lambda: blur(IMAGE, float("nan")), ValueError, "radius is nan"),
        (lambda: blur(IMAGE, "3"), TypeError, "radius is a str"),
        (
            lambda: blur(IMAGE.astype(float)),
            TypeError,
            "double4, but needs 1 to 4 channels of uint8 or float32",
        ),
        (lambda: blur(IMAGE.ravel()), ValueError, "needs 2 axes"),
        (lambda: blur([[1]]), TypeError, "image is a list"),
        (lambda: blur(IMAGE, out=IMAGE[1:]), ValueError, r"out has \(3, 5\) cells, but needs \(4, 5\)"),
        (lambda: blur(IMAGE, out=IMAGE[..., 0]), TypeError, "out has cells of uchar, but needs uchar4"),
        (lambda: blur(IMAGE, out=np.broadcast_to(IMAGE, IMAGE.shape)), ValueError, "read-only"),
        (lambda: blur(IMAGE, x=(0, 6)), ValueError, r"x is \(0, 6\)"),
        (lambda: convolve(IMAGE, np.ones((4, 4))), ValueError, "needs 3x3 or 5x5"),
        (lambda: resize(IMAGE), TypeError, "needs shape="),
        (lambda: resize(IMAGE[:0], (2, 2)), ValueError, "needs at least one"),
    ],
)
def test_error_names_invalid_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()
