"""Half conversions and fma round once, whether or not the processor has instructions for them."""

import re
from fractions import Fraction

import numpy as np
import pytest

import rsfront
from rsfront.backends.cpu import jit, target
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.lowering import build_script_module
from rsfront.language.options import Options

SOURCE = """#pragma version(1)
half RS_KERNEL narrow(float v) { return v; }
half RS_KERNEL narrow_double(double v) { return v; }
float RS_KERNEL widen(half v) { return v; }
float RS_KERNEL fused(float a, float b, float c) { return fma(a, b, c); }
"""
HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.fixture
def source_path(tmp_path):
    (tmp_path / "rounding.rs").write_text(SOURCE)
    return tmp_path / "rounding.rs"


@pytest.fixture(params=["cuda", "host", "scalar", "sse4", "avx2"])
def rounding_script(request, source_path, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
        return rsfront.load(source_path, "cuda")
    monkeypatch.setenv("RSFRONT_CPU", request.param.replace("host", ""))
    try:
        target.select_target()
    except ValueError as error:
        pytest.skip(str(error))
    return rsfront.load(source_path, "cpu")


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(*(np.signbit(array[~np.isnan(array)]) for array in (actual, expected)))


@np.errstate(all="ignore")
def test_half_conversion_is_correctly_rounded_for_all_values_and_ties(rounding_script):
    assert_same_bits(rounding_script.widen(HALVES), HALVES.astype(np.float32))
    ties = (HALVES[:-1].astype(float) + HALVES[1:]) / 2
    for narrow, dtype in ((rounding_script.narrow, np.float32), (rounding_script.narrow_double, np.float64)):
        midpoints = np.append(ties, [65520, -65520, 1e30, 1e-30]).astype(dtype)
        inputs = np.concatenate(
            [HALVES, midpoints, *(np.nextafter(midpoints, dtype(direction)) for direction in (-1e9, 1e9))]
        )
        assert_same_bits(narrow(inputs), inputs.astype(np.float16))


def round_to_nearest_float(exact):
    estimate = np.float32(float(exact))
    candidates = [
        estimate,
        *(np.nextafter(estimate, np.float32(direction)) for direction in (-np.inf, np.inf)),
    ]
    return min(candidates, key=lambda candidate: abs(Fraction(float(candidate)) - exact))


def test_fma_rounds_once(rounding_script):
    # A 25-bit product is a tie between two floats, so summing in double loses the addend that breaks it.
    rng = np.random.default_rng(0)
    a, b = (2 * rng.integers(2048, 2896, (2, 500)) + 1).astype(np.float32)
    c = (rng.choice([-1, 1], 500) * 2.0 ** rng.integers(-80, 26, 500)).astype(np.float32)
    rows = zip(*(map(Fraction, array.tolist()) for array in (a, b, c)))
    assert_same_bits(
        rounding_script.fused(a, b, c), np.array([round_to_nearest_float(x * y + z) for x, y, z in rows])
    )
    special = np.float32(
        [[np.inf, 0, 1], [np.inf, 2, 1], [3e38, 2, -3e38], [-0.0, 1, -0.0], [1e-30, -1e-30, 0]]
    )
    assert_same_bits(rounding_script.fused(*special.T), np.float32([np.nan, np.inf, 3e38, -0.0, -0.0]))


@pytest.mark.parametrize("name", target.NAMED_TARGETS)
def test_no_runtime_library_is_called(name, source_path):
    module = build_script_module(check_script(source_path, Options()).require_script())
    for key in module.launch_keys:
        emitted = codegen.emit_for_cpu(module, key, target.NAMED_TARGETS[name])
        assembly = jit.compile_assembly(emitted.text, target.NAMED_TARGETS[name], emitted.code.lanes)
        assert not re.findall(r"\b(?:fmaf|__(?:extend|trunc|gnu)\w+)", assembly)
