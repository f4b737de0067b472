"""Pickling and copying of scripts."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront
from rsfront import pickling
from rsfront.runtime.script import snapshot
from rsfront.version import PICKLE_FORMAT

TEST_DIRECTORY = Path(__file__).parent
EXPECTED_ANSWERS = [105, ord("s"), ord("z") + ord("b"), 15, 101, 8]


def create_script_with_state(device=None):
    instance = rsfront.load(TEST_DIRECTORY / "state.rs", device, defines={"EXTRA": 1}, bounds="clamp", seed=7)
    instance.gain, instance.image = 2, np.arange(6, dtype=np.float32).reshape(2, 3)
    instance.numbers = instance.type = rsfront.Allocation([10, 20], "int")
    instance.other, instance.sampler, instance.element = instance, rsfront.Sampler(wrap_s="wrap"), "rgb_565"
    instance.advance()
    return instance


def assert_state_restored(instance):
    instance.report()
    assert instance.answers.tolist() == EXPECTED_ANSWERS
    assert instance.mixed(shape=3).tolist() == [12, 28, 28]
    assert (instance.inits, instance.other, instance.sampler.wrap_s, instance.element.name) == (
        1,
        instance,
        "wrap",
        "rgb_565",
    )
    assert instance.type.shape == (2,)


def test_unpickled_script_has_an_independent_copy_of_the_state(device):
    instance = create_script_with_state(device)
    restored = pickle.loads(pickle.dumps(instance))
    assert type(restored) is type(instance)
    assert_state_restored(restored)
    restored.advance()
    restored.image[:] = 0
    assert_state_restored(instance)
    assert_array_equal(restored.noise(shape=9), instance.noise(shape=9))


def test_kernel_is_pickled_with_its_script_state():
    assert pickle.loads(pickle.dumps(create_script_with_state().mixed))(shape=3).tolist() == [12, 28, 28]


def test_deepcopy_preserves_shared_references():
    first, second = create_script_with_state(), create_script_with_state()
    first.other, second.other, second.numbers = second, first, first.numbers
    first, second = copy.deepcopy([first, second])
    assert first.other is second
    assert second.other is first
    assert second.numbers is first.numbers


def test_unpickling_needs_no_source_file(tmp_path):
    code = "import pickle, sys; s = pickle.load(sys.stdin.buffer); s.report(); print(s.answers.tolist())"
    environment = os.environ | {"RSFRONT_CACHE_DIR": str(tmp_path)}
    data = pickle.dumps(create_script_with_state("cpu"))
    assert os.fsencode(TEST_DIRECTORY) not in data
    process = subprocess.run(
        [sys.executable, "-c", code],
        input=data,
        stdout=subprocess.PIPE,
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    assert process.stdout.decode().strip() == str(EXPECTED_ANSWERS)


@pytest.mark.parametrize("format_number", range(1, PICKLE_FORMAT + 1))
def test_pickle_of_every_format_loads(format_number):
    """Each file is `pickle.dumps(create_script_with_state())` in that format. Never rewrite one."""
    assert_state_restored(pickle.loads((TEST_DIRECTORY / f"format{format_number}.pickle").read_bytes()))


def test_snapshot_is_independent_of_static_layout(tmp_path):
    source = (TEST_DIRECTORY / "state.rs").read_text()
    extra = (
        'static int spare[9];\nstatic void idle() {}\nvoid more() { void (*f)() = idle; spare[0] = *"x"; }\n'
    )
    (tmp_path / "moved.rs").write_text(source.replace("float gain", extra + "float gain"))
    moved = rsfront.load(
        tmp_path / "moved.rs", defines={"EXTRA": 1}, include_dirs=[TEST_DIRECTORY], bounds="clamp"
    )
    snapshot.restore_snapshot(
        moved._instance_, snapshot.capture_snapshot(create_script_with_state()._instance_)[0]
    )
    moved.other = moved
    assert_state_restored(moved)


def test_newer_format_error_suggests_upgrade():
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        pickling.restore(99, "whatever", "it may hold")
