"""Compare the samples with NumPy models, using generated modules whose source files are deleted."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rsfront.cli.main import main

SAMPLES = Path(__file__).parents[2] / "samples"
SHAPES = pytest.mark.parametrize("shape", [(37, 131), (3, 17), (67, 1), (1, 1), (0, 5), (5, 0)], ids=str)
ROUNDING_TOLERANCE = 0.501  # rounding to a byte, plus single-precision error


@pytest.fixture(scope="module")
def script_classes(tmp_path_factory):
    sources, modules = tmp_path_factory.mktemp("sources"), tmp_path_factory.mktemp("modules")
    for name in "levels", "mandelbrot", "overlay", "ripples", "saturation", "sharpen":
        shutil.copy(SAMPLES / f"{name}.rs", sources)
    assert main(["compile", "-Werror", str(sources), "-o", str(modules)]) == 0
    shutil.rmtree(sources)
    return {path.stem.removesuffix("_rs"): runpy.run_path(path)["Script"] for path in modules.glob("*.py")}


def generate_image(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 4), np.uint8)


def assert_pixels_match(out, source, expected):
    assert (out.dtype, out.shape) == (source.dtype, source.shape)
    assert_allclose(out[..., :3], np.clip(expected, 0, 255), rtol=0, atol=ROUNDING_TOLERANCE)
    assert_array_equal(out[..., 3], source[..., 3])


@SHAPES
def test_saturation_matches_numpy(script_classes, device, shape):
    script, image = script_classes["saturation"](device), generate_image(shape)
    script.amount = 1.7
    gray = image[..., :3] @ [[0.299], [0.587], [0.114]]
    assert_pixels_match(script.saturate(image), image, gray + 1.7 * (image[..., :3] - gray))


@SHAPES
def test_levels_matches_numpy(script_classes, device, shape):
    script, image = script_classes["levels"](device), generate_image(shape)
    script.setLevels(20, 230, 1.4)
    assert_pixels_match(
        script.root(image), image, 255 * np.clip((image[..., :3] - 20.0) / 210, 0, 1) ** (1 / 1.4)
    )


@SHAPES
def test_overlay_matches_numpy(script_classes, device, shape):
    script, base, layer = script_classes["overlay"](device), generate_image(shape), generate_image(shape, 1)
    script.opacity = 0.8
    a, b = base[..., :3] / 255, layer / 255
    blended = np.where(a < 0.5, 2 * a * b[..., :3], 1 - 2 * (1 - a) * (1 - b[..., :3]))
    assert_pixels_match(script.overlay(base, layer), base, 255 * (a + (blended - a) * 0.8 * b[..., 3:]))


@SHAPES
def test_sharpen_matches_numpy(script_classes, device, shape):
    script = script_classes["sharpen"](device)
    script.image, script.strength = generate_image(shape), 1.5
    rows, columns = ([np.clip(np.arange(size) + step, 0, size - 1) for step in (-1, 0, 1)] for size in shape)
    mean = sum(script.image[y][:, x] / 9 for y in rows for x in columns)
    expected = np.clip(script.image + 1.5 * (script.image - mean), 0, 255)
    assert_allclose(script.sharpen(shape=shape), expected, rtol=0, atol=ROUNDING_TOLERANCE)


@SHAPES
def test_mandelbrot_matches_numpy(script_classes, device, shape):
    """The model rounds as full precision does, so even the counts at the set's boundary are equal."""
    script = script_classes["mandelbrot"](device)
    script.corner, script.spacing, script.limit = (-2, -0.4), 0.02, 40
    cy, cx = np.indices(shape, np.float32) * np.float32(0.02) + np.float32([-0.4, -2])[:, None, None]
    x, y, inside, steps = 0 * cx, 0 * cy, np.ones(shape, bool), np.zeros(shape, np.int32)
    for _ in range(40):
        inside &= x * x + y * y <= 4
        steps += inside
        x, y = (x * x - y * y + cx) * inside, (2 * x * y + cy) * inside
    assert_array_equal(script.escape(shape=shape), steps, strict=True)


@pytest.mark.parametrize("shape", [(5, 11, 67), (3, 17), (33,), (1, 1), (1, 1, 1), (2, 0, 3)], ids=str)
def test_ripples_matches_numpy(script_classes, device, shape):
    radius = np.sqrt(
        sum(((index + 0.5) / size * 2 - 1) ** 2 for index, size in zip(np.indices(shape), shape))
    )
    out = script_classes["ripples"](device).ripples(shape=shape)
    assert out.dtype == np.float32
    assert_allclose(out, np.cos(12 * np.pi * radius) * np.exp(-2 * radius), rtol=0, atol=1e-5)


def test_demo_filters_the_photograph(tmp_path, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setenv("RSFRONT_DEVICE", "cpu")
    else:
        monkeypatch.delenv("RSFRONT_DEVICE", raising=False)
    output = subprocess.check_output([sys.executable, SAMPLES / "demo.py", tmp_path], text=True)
    assert " on cpu," in output
    assert (" on cuda:0," in output) == (device == "cuda")
    path = tmp_path / ("demo.png" if device == "cpu" else "demo-cuda.png")
    assert str(path) in output
    with Image.open(path) as sheet, Image.open(SAMPLES / "astronaut.jpg") as photo:
        before, after = (np.asarray(sheet)[16 : 16 + 512, left : left + 512] for left in (16, 544))
        assert_array_equal(before, photo)
    assert 5 < np.abs(after - before.astype(int)).mean() < 40
