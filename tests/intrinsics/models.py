"""Reference implementations of Android's intrinsics, in float64 or exact integers."""

import math

import numpy as np


def make_image(shape, channels=4, dtype=np.uint8, seed=0):
    """Random pixels, with extra black and white values to maximise filter overshoot."""
    rng = np.random.default_rng(seed)
    array_shape = shape if channels == 1 else (*shape, channels)
    values = np.where(
        rng.random(array_shape) < 0.3,
        255 * rng.integers(0, 2, array_shape),
        rng.integers(0, 256, array_shape),
    )
    return values.astype(np.uint8) if dtype == np.uint8 else (values / 255).astype(dtype)


def _shift_image(image, axis, offset):
    size = image.shape[axis]
    return image.take(np.clip(np.arange(size) + offset, 0, size - 1), axis)


def _round_to_dtype(values, dtype):
    return np.clip(values + 0.5, 0, 255).astype(np.uint8) if dtype == np.uint8 else values


def apply_blur(image, radius):
    sigma, pixel_radius = 0.4 * radius + 0.6, math.ceil(radius)
    taps = {
        offset: math.exp(-offset * offset / (2 * sigma * sigma))
        for offset in range(-pixel_radius, pixel_radius + 1)
    }
    total, values = sum(taps.values()), image.astype(float)
    for axis in (0, 1):
        values = sum(_shift_image(values, axis, offset) * (weight / total) for offset, weight in taps.items())
    return values.astype(np.uint8) if image.dtype == np.uint8 else values


def apply_convolution(image, weights):
    radius, values = len(weights) // 2, image.astype(float)
    taps = np.ndenumerate(weights)
    return _round_to_dtype(
        sum(_shift_image(_shift_image(values, 0, i - radius), 1, j - radius) * w for (i, j), w in taps),
        image.dtype,
    )


def resize_image(image, shape):
    def evaluate_cubic(distance):
        d = abs(distance)
        return 1.5 * d**3 - 2.5 * d**2 + 1 if d < 1 else -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2

    values = image.astype(float)
    for axis in (1, 0):
        old_size, lines = values.shape[axis], []
        for index in range(shape[axis]):
            position = (index + 0.5) * old_size / shape[axis] - 0.5
            taps = range(math.floor(position) - 1, math.floor(position) + 3)
            lines.append(
                sum(
                    values.take(min(max(i, 0), old_size - 1), axis) * evaluate_cubic(position - i)
                    for i in taps
                )
            )
        values = np.stack(lines, axis)
    return _round_to_dtype(values, image.dtype)


def apply_color_matrix(image, columns, add, dtype, channels):
    """`columns` is a 4x4 matrix as 16 numbers in column-major order."""
    pixels = np.zeros((*image.shape[:2], 4))
    source = np.atleast_3d(image)
    pixels[..., : source.shape[2]] = source / 255 if image.dtype == np.uint8 else source
    mixed = [sum(pixels[..., i] * columns[4 * i + j] for i in range(4)) + add[j] for j in range(channels)]
    values = np.stack(mixed, -1) if channels > 1 else mixed[0]
    if dtype == np.uint8:
        return np.clip(values * 255 + 0.5 * (image.dtype != np.uint8), 0, 255).astype(np.uint8)
    return values


def blend_images(src, dst, mode):
    s, d = src.astype(int), dst.astype(int)
    sa, da = s[..., 3:], d[..., 3:]
    result = {
        "clear": s * 0,
        "src": s,
        "dst": d,
        "src_over": s + d * (255 - sa) // 256,
        "dst_over": d + s * (255 - da) // 256,
        "src_in": s * da // 256,
        "dst_in": d * sa // 256,
        "src_out": s * (255 - da) // 256,
        "dst_out": d * (255 - sa) // 256,
        "src_atop": np.dstack([((s * da + d * (255 - sa)) // 256)[..., :3], da]),
        "dst_atop": np.dstack([((d * sa + s * (255 - da)) // 256)[..., :3], sa]),
        "xor": s ^ d,
        "multiply": s * d // 256,
        "add": np.minimum(s + d, 255),
        "subtract": np.maximum(d - s, 0),
    }[mode]
    return np.clip(result, 0, 255).astype(np.uint8)


def apply_lut3d(image, table):
    """Weights every table entry by a triangle function of its distance along each axis."""
    weights = [
        np.maximum(1 - abs(image[..., channel, None] / 255 * (size - 1) - np.arange(size)), 0)
        for channel, size in zip((2, 1, 0), table.shape)
    ]
    result = image.copy()
    result[..., :3] = np.einsum("hwb,hwg,hwr,bgrc->hwc", *weights, table[..., :3].astype(float)) + 0.5
    return result


def yuv_to_rgb(y, u, v):
    height, width = y.shape
    luma = 298 * (y.astype(int) - 16) + 128
    u, v = (plane.astype(int).repeat(2, 0).repeat(2, 1)[:height, :width] - 128 for plane in (u, v))
    rgb = np.dstack([luma + 409 * v, luma - 100 * u - 208 * v, luma + 516 * u]) >> 8
    return np.dstack([np.clip(rgb, 0, 255), np.full_like(y, 255)]).astype(np.uint8)


def assert_close(actual, expected):
    """The tolerance is 1 for bytes and 2e-5 for floats."""
    actual = np.asarray(actual)
    assert actual.shape == expected.shape
    assert actual.dtype == (np.uint8 if expected.dtype == np.uint8 else np.float32)
    np.testing.assert_allclose(actual.astype(float), expected, 0, 1 if actual.dtype == np.uint8 else 2e-5)
