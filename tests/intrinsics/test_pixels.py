"""Colour matrices, blending, tables, histograms and YUV."""

import numpy as np
import pytest
from intrinsics import models
from intrinsics.models import assert_close, make_image
from numpy.testing import assert_array_equal
from PIL import Image

import rsfront
from rsfront import intrinsics

SHAPE = (13, 37)
IMAGE = make_image(SHAPE)
RNG = np.random.default_rng(2)
COLUMNS, ADD = RNG.uniform(-0.5, 0.9, 16), RNG.uniform(-0.2, 0.2, 4)
TABLES = RNG.integers(0, 256, (256, 4), np.uint8)


@pytest.mark.parametrize(
    ("input_element", "output_element"),
    [("uchar4", "uchar4"), ("uchar3", "float2"), ("float4", "uchar"), ("float", "float3")],
)
def test_color_matrix_converts_between_elements(device, input_element, output_element):
    (dtype, channels), result = (
        (element.dtype, (*element.lanes, 1)[0])
        for element in map(rsfront.Element, (input_element, output_element))
    )
    image = make_image(SHAPE, channels, dtype)
    expected = models.apply_color_matrix(image, COLUMNS, ADD, *result)
    assert_close(
        intrinsics.color_matrix(image, COLUMNS, ADD, element=output_element, device=device), expected
    )
    out = np.empty(expected.shape, result[0])
    assert_close(
        intrinsics.color_matrix(image, COLUMNS.reshape(4, 4).T, ADD, out=out, device=device), expected
    )


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("greyscale", [0.299] * 3 + [0] + [0.587] * 3 + [0] + [0.114] * 3),
        ("rgb_to_yuv", [0.299, -0.14713, 0.615, 0, 0.587, -0.28886, -0.51499, 0, 0.114, 0.436, -0.10001]),
        ("yuv_to_rgb", [1, 1, 1, 0, 0, -0.39465, 2.03211, 0, 1.13983, -0.5806, 0]),
    ],
)
def test_presets_keep_alpha(device, name, columns):
    result = intrinsics.color_matrix(IMAGE, name, device=device)
    assert_close(result, models.apply_color_matrix(IMAGE, [*columns, 0, 0, 0, 0, 1], [0] * 4, np.uint8, 4))
    assert_array_equal(result[..., 3], IMAGE[..., 3])


def test_grayscale_preset_preserves_gray(device):
    ramp = np.arange(256, dtype=np.uint8).repeat(4).reshape(1, 256, 4)
    assert_array_equal(intrinsics.color_matrix(ramp, "greyscale", device=device), ramp)


@pytest.mark.parametrize("mode", intrinsics.BLEND_MODES)
def test_blend_is_exact(device, mode):
    dst = make_image(SHAPE, seed=5)
    expected = models.blend_images(IMAGE, dst, mode)
    assert intrinsics.blend(IMAGE, dst, mode, out=dst, device=device) is dst
    assert_array_equal(dst, expected)


@pytest.mark.parametrize(
    ("mode", "src", "dst", "expected"),
    [
        ("src_over", (200, 10, 255, 128), (200, 10, 255, 255), (255, 14, 255, 254)),
        ("dst_over", (200, 10, 255, 255), (200, 10, 255, 128), (255, 14, 255, 254)),
        ("src_atop", (200, 10, 255, 0), (200, 10, 255, 255), (255, 19, 255, 255)),
        ("dst_atop", (200, 10, 255, 255), (200, 10, 255, 0), (255, 19, 255, 255)),
    ],
)
def test_blend_saturates_colors_that_exceed_alpha(device, mode, src, dst, expected):
    src, dst = (np.full((*SHAPE, 4), pixel, np.uint8) for pixel in (src, dst))
    assert_array_equal(intrinsics.blend(src, dst, mode, device=device), np.full(src.shape, expected))


def premultiply_alpha(image):
    return np.asarray(image.convert("RGBA").convert("RGBa"))


@pytest.mark.parametrize("image_mode", ["RGBA", "LA"])
@pytest.mark.parametrize("name", ["src", "dst"])
@pytest.mark.parametrize("mode", ["src_over", "dst_over", "src_atop", "dst_atop", "{}_in", "{}_out"])
def test_blend_rejects_pil_image_with_straight_alpha(mode, name, image_mode):
    operands = {"src": IMAGE, "dst": IMAGE, name: Image.fromarray(IMAGE).convert(image_mode)}
    with pytest.raises(TypeError, match=rf"{name} is a PIL image of mode {image_mode} .*convert\('RGBa'\)"):
        intrinsics.blend(**operands, mode=mode.format(name))


def test_blend_after_suggested_conversion_matches_alpha_composite(device):
    background = make_image(SHAPE, seed=5)
    background[..., 3] |= 128  # dividing by a small alpha would amplify the rounding error
    src, dst = Image.fromarray(IMAGE), Image.fromarray(background)
    result = intrinsics.blend(premultiply_alpha(src), premultiply_alpha(dst), device=device)
    actual = Image.frombytes("RGBa", src.size, result).convert("RGBA")
    np.testing.assert_allclose(np.asarray(actual, int), np.asarray(Image.alpha_composite(dst, src)), atol=4)


def test_blend_accepts_pil_image_where_premultiplication_is_irrelevant(device):
    translucent, opaque = Image.fromarray(IMAGE), Image.fromarray(IMAGE[..., :3]).convert("RGBA")
    for src, mode in ((opaque, "dst_over"), (translucent, "dst_in"), (translucent, "add")):
        expected = models.blend_images(np.asarray(src), IMAGE, mode)
        assert_array_equal(intrinsics.blend(src, IMAGE, mode, device=device), expected)


def test_lut_maps_selected_channels(device):
    expected = TABLES[IMAGE, np.arange(4)]
    assert_array_equal(intrinsics.lut(IMAGE, TABLES, device=device), expected)
    assert_array_equal(intrinsics.lut(IMAGE, TABLES[:, 0].tolist(), device=device), TABLES[IMAGE, 0])
    assert_array_equal(intrinsics.lut(IMAGE[..., 0], TABLES[:, 0], device=device), expected[..., 0])
    expected[..., 3] = IMAGE[..., 3]
    assert_array_equal(intrinsics.lut(IMAGE, TABLES[:, :3], device=device), expected)


@pytest.mark.parametrize("shape", [(2, 2, 2, 4), (5, 17, 8, 3), (1, 3, 1, 4)])
def test_lut3d_matches_trilinear_reference(device, shape):
    table = np.random.default_rng(3).integers(0, 256, shape, np.uint8)
    result = intrinsics.lut3d(IMAGE, table, device=device)
    assert_close(result, models.apply_lut3d(IMAGE, table))
    assert_array_equal(result[..., 3], IMAGE[..., 3])
    assert_array_equal(intrinsics.lut3d(IMAGE, rsfront.Allocation(table), device=device), result)


def count_values(values):
    return np.bincount(values.ravel(), minlength=256)


def test_histogram_matches_bincount(device):
    expected = np.stack([count_values(IMAGE[..., c]) for c in range(4)], 1)
    assert_array_equal(intrinsics.histogram(IMAGE, device=device), expected)
    assert_array_equal(intrinsics.histogram(rsfront.Allocation(IMAGE), device=device).numpy(), expected)
    assert_array_equal(
        intrinsics.histogram(IMAGE[..., 1], x=(3, 20), device=device), count_values(IMAGE[:, 3:20, 1])
    )
    narrower = np.ones((256, 2), np.int32)
    assert intrinsics.histogram(IMAGE, out=narrower, device=device) is narrower
    assert_array_equal(narrower, expected[:, :2])


def test_histogram_dot_counts_weighted_sums(device):
    assert_array_equal(
        intrinsics.histogram_dot(IMAGE, device=device), count_values(IMAGE @ [77, 150, 29, 0] + 127 >> 8)
    )
    # These round to 65, 65, 65 and 63, which would put white beyond the last bin.
    white, weights = np.full((2, 2, 4), 255, np.uint8), np.array([64.5, 64.5, 64.5, 62.5]) / 256
    assert intrinsics.histogram_dot(white, weights, device=device)[255] == 4


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_histograms_fill_a_64_bit_output(device, dtype):
    out = np.ones((256, 4), dtype)
    intrinsics.histogram(IMAGE, out=out, device=device)
    assert_array_equal(out, np.stack([count_values(IMAGE[..., c]) for c in range(4)], 1))
    allocation = rsfront.Allocation(np.ones(256, dtype))
    intrinsics.histogram_dot(IMAGE, (0, 1), out=allocation, device=device)
    assert_array_equal(allocation.numpy(), count_values(IMAGE[..., 1]))


# These run on the CPU only, where an image of zeros occupies no physical memory.


def test_histogram_counts_past_32_bits_are_exact():
    result = intrinsics.histogram(np.zeros((2**16, 2**16), np.uint8), device="cpu")
    assert_array_equal(result, np.uint64([2**32] + [0] * 255), strict=True)


def test_histogram_rejects_an_output_that_a_count_overflows():
    out = np.ones(256, np.int32)
    with pytest.raises(OverflowError, match="int32, which cannot hold the count 2147483648"):
        intrinsics.histogram_dot(np.zeros((2**15, 2**16), np.uint8), out=out, device="cpu")
    assert_array_equal(out, 1)


def make_yuv_planes(shape):
    half = tuple((size + 1) // 2 for size in shape)
    return make_image(shape, 1), make_image(half, 1, seed=1), make_image(half, 1, seed=2)


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (6, 70)])
def test_every_yuv_format_matches_reference(device, shape):
    y, u, v = make_yuv_planes(shape)
    expected = models.yuv_to_rgb(y, u, v)
    chroma = {"nv21": np.dstack([v, u]), "nv12": np.dstack([u, v]), "yv12": [v, u], "i420": [u, v]}
    for format, samples in chroma.items():
        frame = y.tobytes() + np.array(samples).tobytes()
        assert_array_equal(intrinsics.yuv_to_rgb(frame, shape, format, device=device), expected)
        allocation = rsfront.Allocation.yuv(frame, shape, format)
        assert_array_equal(intrinsics.yuv_to_rgb(allocation, device=device).numpy(), expected)


def test_yuv_shape_is_inferred_from_2d_frame(device):
    y, u, v = make_yuv_planes((6, 70))
    frame, expected = np.vstack([y, np.dstack([v, u]).reshape(3, 70)]), models.yuv_to_rgb(y, u, v)
    assert_array_equal(intrinsics.yuv_to_rgb(frame, device=device), expected)
    for start in (3, 4):
        part = intrinsics.yuv_to_rgb(frame, x=(start, 70), device=device)
        assert_array_equal(part[:, start:], expected[:, start:])
        assert not part[:, :start].any()


@pytest.mark.parametrize("step", [1, 2, 3, -1])
def test_yuv_accepts_strided_planes(device, step):
    def make_strided_copy(plane, step):
        view = np.zeros((len(plane), 256), np.uint8)[:, ::step][:, : plane.shape[1]]
        view[...] = plane
        return view

    y, u, v = make_yuv_planes((7, 70))
    frame = make_strided_copy(y, 1), make_strided_copy(u, step), make_strided_copy(v, step)
    assert_array_equal(intrinsics.yuv_to_rgb(frame, device=device), models.yuv_to_rgb(y, u, v))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: intrinsics.color_matrix(IMAGE, "sepia"), ValueError, "the presets are greyscale"),
        (lambda: intrinsics.color_matrix(IMAGE, np.eye(5)), ValueError, r"matrix has shape \(5, 5\)"),
        (lambda: intrinsics.color_matrix(IMAGE, np.eye(4), element="int"), ValueError, "element is 'int'"),
        (lambda: intrinsics.blend(IMAGE, IMAGE, "screen"), ValueError, "mode is 'screen'"),
        (lambda: intrinsics.blend(IMAGE, IMAGE[1:]), ValueError, "argument 'dst' has"),
        (lambda: intrinsics.lut(IMAGE, range(1, 257)), ValueError, "table has values from 1 to 256"),
        (lambda: intrinsics.lut(IMAGE, np.linspace(0, 1, 256)), TypeError, "table has dtype float64"),
        (lambda: intrinsics.lut(IMAGE, TABLES.T), ValueError, r"table has shape \(4, 256\)"),
        (lambda: intrinsics.lut3d(IMAGE, IMAGE), ValueError, "needs 3 axes"),
        (
            lambda: intrinsics.histogram(IMAGE[..., 0], out=np.zeros((256, 2), "i4")),
            ValueError,
            r"needs \(256,\)",
        ),
        (lambda: intrinsics.histogram_dot(IMAGE, (0.6, 0.6)), ValueError, "at most 1"),
        (lambda: intrinsics.yuv_to_rgb(bytes(20), (4, 4)), ValueError, "has 20 bytes, but .* needs 24"),
        (
            lambda: intrinsics.yuv_to_rgb(np.empty((3 << 15, 1 << 15), np.uint8)),
            ValueError,
            "spans 3,221,225,472 bytes",
        ),
        (lambda: intrinsics.yuv_to_rgb(bytes(24)), TypeError, "needs shape="),
        (lambda: intrinsics.yuv_to_rgb([IMAGE[..., 0]] * 3), ValueError, "plane U has shape"),
    ],
)
def test_error_names_invalid_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()
