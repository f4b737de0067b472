"""The samples against NumPy, and the mistakes that an unchecked launch lets through."""

from pathlib import Path

import numpy as np
import pytest

import rsfront

SAMPLES = Path(__file__).parents[3] / "samples"
rng = np.random.default_rng(7)


@pytest.fixture
def load_sample(cuda):
    return lambda name, **options: rsfront.load(SAMPLES / f"{name}.cu", "cuda", **options)


def test_saxpy(load_sample):
    x, y = rng.random((2, 1000), np.float32)
    expected = 2.5 * x + y
    load_sample("saxpy").saxpy(1000, 2.5, x, y, grid=4, block=256)
    np.testing.assert_allclose(y, expected, rtol=1e-6)


@pytest.mark.parametrize("defines", [{}, {"TILE": 8}])
def test_matmul(load_sample, defines):
    a, b, c = (
        rng.random((37, 21), np.float32),
        rng.random((21, 50), np.float32),
        np.zeros((37, 50), "f"),
    )
    load_sample("matmul", defines=defines).matmul(a, b, c, 37, 21, 50, threads=(50, 37))
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


def test_reduce(load_sample):
    module = load_sample("reduce")
    for kernel, dtype in [
        (module.reduce, "f4"),
        (module.reduce["int", 64], "i4"),
        (module.reduce[np.float64, 128], "f8"),
    ]:
        values, total = rng.integers(-99, 99, 5000).astype(dtype), np.zeros(1, dtype)
        kernel(values, values.size, total, threads=1000)
        assert total[0] == values.sum()


def test_particles(load_sample):
    module = load_sample("particles")
    before = np.zeros(300, module.Particle)
    before["position"], before["velocity"] = rng.random((2, 300, 3))
    before["pinned"][::7] = True
    module.gravity = (1, -4, 0.5)
    after = before.copy()
    module.advance(after, 300, {"floor": module.Floor.Bounce, "seconds": 0.5}, threads=300)

    velocity = before["velocity"] + np.float32([0.5, -2, 0.25])
    position = before["position"] + velocity * 0.5
    below = (position[:, 1] < 0) & ~before["pinned"]
    position[below, 1] *= -1
    velocity[below, 1] *= -1
    for field, moved in [("position", position), ("velocity", velocity)]:
        np.testing.assert_allclose(
            after[field], np.where(before["pinned"][:, None], before[field], moved), atol=1e-6
        )
    assert (after["age"] == 0.5).all()
    assert 0 < module.bounces == below.sum()


def test_ramp(load_sample):
    module, values = load_sample("ramp"), rng.random((5, 333), np.float32)
    module.slope = 0.25
    np.testing.assert_allclose(module.ramp(values), values + 0.25 * np.arange(333), rtol=1e-6)


def test_python_float_is_converted_to_float32(load_sample):
    y = np.zeros(1, np.float32)
    load_sample("saxpy").saxpy(1, 0.1, np.ones(1, np.float32), y, threads=1)
    assert y[0] == np.float32(0.1)


def test_float64_array_is_rejected(load_sample):
    with pytest.raises(
        TypeError, match=r"argument 'x' has dtype float64, but needs float32: .* const float \*"
    ):
        load_sample("saxpy").saxpy(4, 1, np.ones(4), np.ones(4, np.float32), threads=4)


def test_strided_views_are_accessed_in_c_order(load_sample):
    x, base = np.arange(12, dtype=np.float32).reshape(3, 4).T, np.zeros(24, np.float32)
    load_sample("saxpy").saxpy(12, 1, x, base[::-2], threads=12)
    assert base[::-2].tolist() == x.ravel().tolist()
    assert not base[::2].any()


def test_struct_with_wrong_padding_is_rejected_or_repacked(load_sample):
    module = load_sample("particles")
    unpadded = np.dtype([("position", "f4", 3), ("velocity", "f4", 3), ("pinned", "?"), ("age", "f8")])
    with pytest.raises(TypeError, match=r"argument 'particles' has dtype .*, but needs .*'itemsize': 40"):
        module.advance(np.zeros(2, unpadded), 2, (0, 1.0), threads=2)
    particles = np.zeros(2, module.Particle)
    module.advance(particles, 2, np.array((0, 1.5), [("floor", "i4"), ("seconds", "f8")]), threads=2)
    assert particles["age"].tolist() == [1.5, 1.5]
