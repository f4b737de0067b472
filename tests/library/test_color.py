"""The colour builtins, against their formulas in integers and float64."""

import numpy as np
import pytest

import rsfront

SOURCE = """
#pragma version(1)
uchar4 RS_KERNEL pack(float4 c, uint32_t y) {
    if (y == 0) return rsPackColorTo8888(c);
    if (y == 1) return rsPackColorTo8888(c.r, c.g, c.b, c.a);
    if (y == 2) return rsPackColorTo8888(c.rgb);
    return rsPackColorTo8888(c.r, c.g, c.b);
}
float4 RS_KERNEL unpack(uchar4 c) { return rsUnpackColor8888(c); }
uchar4 RS_KERNEL yuv_bytes(uchar4 c) { return rsYuvToRGBA_uchar4(c.x, c.y, c.z); }
float4 RS_KERNEL yuv_floats(uchar4 c) { return rsYuvToRGBA_float4(c.x, c.y, c.z); }
"""
PIXELS = np.random.default_rng(0).integers(0, 256, (8192, 4), np.uint8)


@pytest.fixture
def script(device, tmp_path):
    (tmp_path / "color.rs").write_text(SOURCE)
    return rsfront.load(tmp_path / "color.rs", device=device)


def test_pack_rounds_and_saturates(script):
    # In 1024ths, 255c + 0.5 is exact.
    values = np.append(np.arange(-200, 1300) / 1024, [np.inf, -np.inf, np.nan, 1e30])
    colors = np.tile(np.stack([np.roll(values, 100 * lane) for lane in range(4)], axis=1), (4, 1, 1))
    expected = np.nan_to_num((255 * colors + 0.5).clip(0, 255)).astype(np.uint8)
    expected[2:, :, 3] = 255
    np.testing.assert_array_equal(script.pack(colors.astype(np.float32)), expected)


def test_unpack_normalizes_and_round_trips(script):
    colors = script.unpack(PIXELS)
    np.testing.assert_array_equal(colors, PIXELS * np.float32(0.003921569))
    np.testing.assert_array_equal(script.pack(colors[None])[0], PIXELS)


def test_yuv_to_uchar4_matches_formula(script):
    weights = np.array([[298, 298, 298], [0, -100, 516], [409, -208, 0]])
    expected = ((PIXELS[:, :3] - np.array([16, 128, 128])) @ weights + 128) >> 8
    actual = script.yuv_bytes(PIXELS)
    np.testing.assert_array_equal(actual[:, :3], expected.clip(0, 255))
    assert (actual[:, 3] == 255).all()


def test_yuv_to_float4_matches_formula(script):
    weights = np.array([[1, 1, 1, 1], [0, -0.392, 2.02, 0], [1.603, -0.815, 0, 0]])
    expected = (PIXELS[:, :3] - np.array([0, 128, 128])) @ weights / 255
    np.testing.assert_allclose(script.yuv_floats(PIXELS), expected.clip(0, 1), atol=3e-7)
