"""rsSample, against a NumPy model that pads each level and weighs every texel."""

import itertools

import numpy as np
import pytest

import rsfront
from rsfront import Allocation, Sampler

SOURCE = """
rs_allocation texture; rs_sampler sampler; int form;
float4 RS_KERNEL sample(float3 p) {
    if (form == 1) return rsSample(texture, sampler, p.xy, p.z);
    if (form == 2) return rsSample(texture, sampler, p.xy);
    return form == 3 ? rsSample(texture, sampler, p.x, p.z) : rsSample(texture, sampler, p.x);
}
"""
PADDING = {"clamp": "edge", "wrap": "wrap", "mirrored_repeat": "symmetric"}
MARGIN = 40
rng = np.random.default_rng(0)
POINTS = rng.uniform([-1.5, -1.5, -1], [2.5, 2.5, 4.5], (300, 3)).astype(np.float32)
PIXELS = rng.integers(256, size=(6, 10, 4), dtype=np.uint8)


def sample_level(level, sampler, u, v, linear):
    height, width = level.shape[:2]
    level = np.pad(level, [(MARGIN, MARGIN), (0, 0), (0, 0)], PADDING[sampler.wrap_t])
    level = np.pad(level, [(0, 0), (MARGIN, MARGIN), (0, 0)], PADDING[sampler.wrap_s])
    x, y = u * width + MARGIN, v * height + MARGIN
    if not linear:
        return level[int(y), int(x)]
    x_weights, y_weights = (
        (1 - abs(np.arange(size) + 0.5 - position)).clip(0)
        for size, position in zip(level.shape[1::-1], (x, y))
    )
    return np.einsum("y,x,yxc->c", y_weights, x_weights, level)


def sample_mipmaps(levels, sampler, u, v, lod):
    filter = sampler.minification if lod > 0 else sampler.magnification
    lod = min(lod, len(levels) - 1) if "mip" in filter else 0
    weights = (1 - abs(np.arange(len(levels)) - (round(lod) if filter.endswith("nearest") else lod))).clip(0)
    return sum(
        w * sample_level(level, sampler, u, v, filter != "nearest") for w, level in zip(weights, levels) if w
    )


def check_samples(instance, points, with_lod):
    levels = [
        instance.texture.numpy(level=level).reshape(-1, max(10 >> level, 1), 4) / 255 for level in range(4)
    ]
    expected = [
        sample_mipmaps(levels, instance.sampler, u, v, lod * with_lod) for u, v, lod in points.tolist()
    ]
    np.testing.assert_allclose(instance.sample(points), expected, atol=1e-5, err_msg=str(instance.sampler))


def test_filter_and_wrap_modes_match_reference(load_script):
    instance = load_script(SOURCE)
    filters = ["nearest", "linear", "linear_mip_nearest", "linear_mip_linear"]
    wraps = itertools.cycle(itertools.permutations(PADDING, 2))
    for form, minification in itertools.product((1, 2, 3, 4), filters):
        instance.form, instance.sampler = (
            form,
            Sampler(minification, filters[minification in filters[::3]], *next(wraps)),
        )
        instance.texture = Allocation(PIXELS if form < 3 else PIXELS[0], "uchar4", mipmaps=True)
        check_samples(instance, POINTS[:60], with_lod=form % 2)


def test_every_pixel_format_is_decoded(load_script):
    instance = load_script(SOURCE)
    instance.form, instance.sampler = 4, Sampler()
    r, g, b, a = PIXELS[0].T.astype(np.uint16)
    formats = {
        "a_8": (a, [0, 0, 0, a / 255]),
        "l_8": (r, [r / 255] * 3 + [1]),
        "la_88": (np.stack([r, a], 1), [r / 255] * 3 + [a / 255]),
        "rgb_888": (PIXELS[0, :, :3], [r / 255, g / 255, b / 255, 1]),
        "rgb_565": (r % 32 << 11 | g % 64 << 5 | b % 32, [r % 32 / 31, g % 64 / 63, b % 32 / 31, 1]),
        "rgba_5551": (
            r % 32 << 11 | g % 32 << 6 | b % 32 << 1 | a % 2,
            [*(c % 32 / 31 for c in (r, g, b)), a % 2],
        ),
        "rgba_4444": (r % 16 << 12 | g % 16 << 8 | b % 16 << 4 | a % 16, [c % 16 / 15 for c in (r, g, b, a)]),
    }
    centers = np.float32([[(x + 0.5) / 10, 0, 0] for x in range(10)])
    for name, (texels, channels) in formats.items():
        instance.texture = Allocation(texels.astype(rsfront.Element(name).dtype), name)
        expected = np.stack(np.broadcast_arrays(*channels), 1)
        np.testing.assert_allclose(instance.sample(centers), expected, atol=1e-6, err_msg=name)


def test_cube_map_samples_first_face_and_invalid_input_faults(load_script):
    instance = load_script(SOURCE)
    instance.form, instance.texture = (
        1,
        Allocation(np.stack([PIXELS + face for face in range(6)]), "uchar4", mipmaps=True, faces=True),
    )
    with pytest.raises(rsfront.KernelError, match=r"null handle.*'sampler'"):
        instance.sample(POINTS)
    instance.sampler = Sampler("linear_mip_linear", "linear", "wrap", "mirrored_repeat")
    check_samples(instance, POINTS, with_lod=True)
    instance.sample(np.float32([[np.nan, np.inf, np.nan], [-1e30, 1e30, np.inf]]))  # any colour, but no fault
    instance.texture = Allocation.zeros(4, "float")
    with pytest.raises(rsfront.KernelError, match="8-bit or packed 16-bit pixels"):
        instance.sample(POINTS)
