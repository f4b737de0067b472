"""Modules that earlier releases wrote must keep working. Never edit or regenerate those in `frozen/`."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import rsfront
from rsfront.version import MODULE_FORMAT

FROZEN_DIRECTORY = Path(__file__).with_name("frozen")


def test_each_format_has_a_module():
    for number in range(1, MODULE_FORMAT + 1):
        assert f"format={number}," in (FROZEN_DIRECTORY / f"format{number}_rs.py").read_text()


def test_format_1_module_runs(device):
    messages = []
    script_class = runpy.run_path(FROZEN_DIRECTORY / "format1_rs.py")["Script"]
    script = script_class(device, on_message=lambda id, _: messages.append(id))
    assert (script.gain, script.limit, script.origin["x"], script.Point.itemsize) == (2, 9, 1, 16)
    script.moveTo(4, (0.5, 1.5))
    assert (script.origin["x"], script.origin["at"].tolist()) == (4, [0.5, 1.5])

    script.gain = 0.5
    pixels = np.arange(8, dtype=np.uint8).reshape(2, 4)
    assert script.scale(pixels).tolist() == [0.5, 2.5]
    assert script.scale(pixels, out=np.float32([7, 7]), x=(1, 2)).tolist() == [7, 2.5]
    assert (script.scale.slot, script.scale.signature) == (1, 0x23)

    values = np.int32([3, 4, 5])
    assert script.root(values, user_data=10).tolist() == [3, 14, 25]
    assert script.total(values) == 12
    script.announce(values[:1])
    assert messages == [3]
    script.table, script.weights = rsfront.Allocation(values), np.int32([1, -1])
    assert script.look(shape=(2, 3)).tolist() == [[3, 4, 5], [-3, -4, -5]]
    with pytest.raises(rsfront.KernelError, match=r"format1\.rs:16"):
        script.look(shape=(2, 4))


def test_format_1_with_handles_and_source_options(device):
    script = runpy.run_path(FROZEN_DIRECTORY / "format1_handles_rs.py")["Script"](device)
    assert script.add(np.int32([1, 2]), np.int32([10, 20])).tolist() == [132, 164]
    assert script.add.block_size == (16, 4)
    assert script.root(np.int16([5, -6]), out=np.int16([0, 0])).tolist() == [-5, 6]

    pixels = rsfront.Allocation(np.int32([7, 8]))
    script.layer, script.planes = {"pixels": pixels, "weight": 3}, (None, pixels)
    script.other, script.type = script, pixels
    script.sampler, script.element = rsfront.Sampler(wrap_t="wrap"), rsfront.Element("uchar4")
    script.matrix = [[1, 2], [3, 4]]
    script.collect()
    assert script.results.tolist() == [21, 8, 2, 4]
    assert (script.layer["weight"], script.planes[0], script.is_enabled) == (3, None, True)
    assert (script.sampler.wrap_t, script.element.name) == ("wrap", "uchar4")


@pytest.fixture
def cu_script(cuda):
    return runpy.run_path(FROZEN_DIRECTORY / "format1_cu.py")["Script"]()


def test_format_1_cu_kernels_and_variables(cu_script):
    cu_script.gain = 3
    x, y = np.float32([1, 2]), np.float32([10, 20])
    cu_script.saxpy(2, 2.0, x, y, threads=2)
    assert y.tolist() == [16.5, 32.5]
    cu_script.saxpy(2, 1.0, x, y, bias=0, grid=1, block=(2, 1))
    assert (y.tolist(), cu_script.launch_count, cu_script.gain) == ([19.5, 38.5], 2, 3)


def test_format_1_cu_overloads_and_templates(cu_script):
    integers, floats = np.zeros(2, np.int32), np.zeros(2, np.float32)
    cu_script.table = np.int32([4, 5])
    cu_script.fill(integers, grid=1, block=2)
    cu_script.fill(floats, 1.5, grid=1, block=2)
    cu_script.multiply["int", 3](integers, grid=1, block=2)
    cu_script.multiply(floats, grid=1, block=2)
    assert (integers.tolist(), floats.tolist()) == ([15, 18], [3, 3])
    cu_script.store_mode[cu_script.Mode.Subtract](integers, grid=1, block=1)
    assert integers.tolist() == [4, 18]


def test_format_1_cu_structs(cu_script):
    particles = np.zeros(2, cu_script.Particle)
    assert particles.itemsize == type(cu_script).Particle.itemsize == 16
    cu_script.origin = {"position": (0, 0), "charge": 6}
    cu_script.move(particles, (1.5, 0), cu_script.Mode.Subtract, grid=1, block=2)
    assert particles["position"].tolist() == [[-1.5, 0], [-1.5, 0]]
    assert particles["charge"].tolist() == [6, 6]
    output = np.zeros(3, np.int32)
    cu_script.reverse({"data": np.int32([1, 2, 3]), "length": 3}, output, grid=1, block=3, shared=12)
    assert output.tolist() == [3, 2, 1]


def test_format_1_cu_foreach(cu_script):
    assert cu_script.ramp(np.ones(3, np.float32)).tolist() == [1, 3, 5]
    assert cu_script.linear_index(shape=(2, 2)).tolist() == [[0, 1], [10, 11]]


@pytest.mark.parametrize("path", sorted(FROZEN_DIRECTORY.glob("*.py")), ids=lambda path: path.name)
def test_every_name_in_a_module_exists(path):
    """Needs no GPU, and covers annotations, which Python evaluates lazily."""
    namespace = runpy.run_path(path)
    for module_name, name in set(re.findall(r"\b(generated|generated_cu|rsfront)\.(\w+)", path.read_text())):
        assert hasattr(namespace[module_name], name), f"{module_name}.{name}"


@pytest.mark.parametrize("replacement", [f"format={MODULE_FORMAT + 1},", "format=1, novelty=True,"])
def test_newer_format_raises_upgrade_error(replacement):
    """The format check runs before the module uses any name that this release lacks."""
    text = (FROZEN_DIRECTORY / "format1_rs.py").read_text().replace("format=1,", replacement)
    with pytest.raises(ImportError, match="pip install --upgrade rsfront"):
        exec(text.replace("generated.Kernel", "generated.Novelty"), {})
