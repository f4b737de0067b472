"""Strided arrays are accessed in place once a kernel has been specialized for their strides."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront.runtime.memory import storage
from rsfront.runtime.script import specialization_policy

SOURCE = """#pragma version(1)
rs_allocation other;
uchar4 RS_KERNEL mix4(uchar4 a, uchar4 b, int x, int y) { return a - b + (uchar)(x + 3 * y); }
uchar3 RS_KERNEL halve(uchar3 a) { return a / (uchar)2; }
short RS_KERNEL negate(short a) { return -a; }
void RS_KERNEL smear(short a, int x) { rsSetElementAt_short(other, a, min(x + 1, 98)); }
#pragma rs reduce(total) accumulator(add)
static void add(short *sum, short in) { *sum += in; }
#pragma rs reduce(mass) accumulator(weigh)
static void weigh(float *sum, float in) { *sum += in; }
"""
CALLER = """#pragma version(1)
int RS_KERNEL root(int word) { return word; }
rs_script callee;
rs_allocation colours, words;
uchar4 RS_KERNEL colour(int x) { return rsGetElementAt_uchar4(colours, x); }
void reinterpret() { rsForEach(callee, colours, words); }
"""
RANDOM = np.random.default_rng(0)


@pytest.fixture
def instance(tmp_path, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 0)
    (tmp_path / "views.rs").write_text(f"{SOURCE}// {tmp_path}")
    return rsfront.load(tmp_path / "views.rs", "cpu")


@pytest.fixture
def forbid_copies(monkeypatch):
    monkeypatch.delattr(storage, "copy_cells")


def make_pixels(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def compute_mix(a, b):
    y, x = np.indices(a.shape[:2])
    return a - b + (x + 3 * y).astype(np.uint8)[..., None]


VIEWS = {
    "a crop": lambda a: a[3:9, 5:106],
    "a narrow crop": lambda a: a[1:, 7:10],
    "a flip": lambda a: a[::-1, ::-1],
    "every other pixel": lambda a: a[::2, 1::2],
    "the channels backwards": lambda a: a[..., ::-1],
    "planes": lambda a: np.ascontiguousarray(a.transpose(2, 0, 1)).transpose(1, 2, 0),
    "one column repeated": lambda a: np.broadcast_to(a[:, :1], a.shape),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_strided_input_is_not_copied(instance, view, forbid_copies):
    for _ in range(4):  # the last two use native dispatch
        a = view(make_pixels(11, 203, 4))
        b = make_pixels(*a.shape)
        assert_array_equal(instance.mix4(a, b), compute_mix(a, b))


def test_channel_subset_and_volume_are_not_copied(instance, forbid_copies):
    rgb = make_pixels(5, 99, 4)[..., :3]
    assert_array_equal(instance.halve(rgb), rgb // 2)
    volume = RANDOM.integers(-99, 99, (5, 6, 170), np.int16)[::-2, 1:, 3::2]
    for _ in range(4):
        assert_array_equal(instance.negate(volume), -volume)
        assert instance.total(volume) == volume.sum()


@pytest.mark.parametrize("step", [1, -1])
def test_in_place_crop_preserves_other_cells(instance, step, forbid_copies):
    image, crop = make_pixels(9, 150, 4), np.s_[2:7, 30:130]
    expected, b = image.copy(), make_pixels(5, 100, 4)
    for _ in range(4):
        instance.mix4(view := image[crop][:, ::step], b, out=view, x=(3, 90))
        expected[crop][:, ::step][:, 3:90] = compute_mix(expected[crop][:, ::step], b)[:, 3:90]
        assert_array_equal(image, expected)


def test_cached_launch_guards_strides_and_overlap(instance):
    array, out = RANDOM.integers(-99, 99, (2, 4, 200), np.int16)
    for _ in range(3):
        instance.negate(array[::-1], out=out)
    assert_array_equal(instance.negate(array[:, ::-1], out=out), -array[:, ::-1])
    for _ in range(3):
        instance.negate(array[::-1], out=out)
    expected = -array[::-1]
    assert_array_equal(instance.negate(array[::-1], out=array), expected)


@pytest.mark.parametrize("earlier_launches", [0, 3])
def test_overwritten_input_is_copied(instance, earlier_launches):
    instance.other = array = np.arange(198, dtype=np.int16)
    for _ in range(earlier_launches):
        instance.smear(np.zeros_like(array)[::-2])
    array[:] = range(198)
    instance.smear(array[::-2])
    assert array[1:98].tolist() == list(range(197, 3, -2))


def test_nested_launch_can_reinterpret_strided_array(tmp_path, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 0)
    (tmp_path / "caller.rs").write_text(CALLER)
    instance, callee = (rsfront.load(tmp_path / "caller.rs", "cpu") for _ in range(2))
    instance.callee, instance.words = callee, np.zeros(50, np.int32)
    instance.colours = colors = make_pixels(50, 4)[:, ::-1]
    instance.reinterpret()
    assert instance.words.tobytes() == colors.tobytes()


def test_float_reduction_is_independent_of_threshold(instance, monkeypatch):
    array = RANDOM.uniform(-1, 1, (300, 1001)).astype(np.float32)[:, 3:900]
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 1e9)
    first = instance.mass(array)
    assert first == pytest.approx(array.sum(dtype=np.float64), abs=0.01)
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 0)
    assert [instance.mass(array) for _ in range(4)] == [first] * 4


def test_strided_array_is_copied_before_threshold(instance, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 1e9)
    array = np.arange(200, dtype=np.int16)[::2]
    assert_array_equal(instance.negate(array), -array)
    assert not any(profile.variants for profile in instance._instance_.program.launch_profiles.values())
