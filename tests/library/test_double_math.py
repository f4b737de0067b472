"""Every `double` overload of the elementwise and vector builtins, against mpmath."""

import math

import pytest
from library import double_references, overloads
from library.test_math import check_exact_values

SAMPLE_COUNT = 1280
CALLS = overloads.list_double_calls()
BATCHES = [
    pytest.param(part, id=f"{part[0].name}-{part[-1].name}") for part in overloads.split_into_batches(CALLS)
]


def check_errors(batch):
    failures = []
    for call, inputs, actual in batch.run(SAMPLE_COUNT):
        errors = double_references.measure_errors(call, inputs, actual).max(axis=1)
        if not errors.max() <= (0 if call.output.lane == "int" else double_references.get_limit(call.name)):
            row = errors.argmax()
            arguments = [array[row].tolist() for array in inputs]
            failures.append(
                f"{call}: {arguments} returned {actual[row].tolist()}, an error of {errors[row]:.2f} ULP"
            )
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("calls", BATCHES)
def test_full_precision_errors_are_within_limits(calls, device, tmp_path):
    check_errors(overloads.Batch(calls, tmp_path / "full.rs", device))


def test_relaxed_precision_has_the_same_limits(device, tmp_path):
    names = ("exp", "log2", "pow", "atan", "atan2", "normalize", "dot", "mad", "mix", "sqrt", "rsqrt")
    calls = [call for call in CALLS if call.name in names and call.is_distinct]
    check_errors(overloads.Batch(calls, tmp_path / "relaxed.rs", device, relaxed=True))


# Within the limits these could be inexact, but scripts compare and truncate them.
EXACT = {
    "exp(v)": [(0, 1)],
    "exp2(v)": [(n, 2.0**n) for n in range(-1074, 1024)],
    "exp10(v)": [(n, float(10**n)) for n in range(23)],
    "log2(v)": [(2.0**n, n) for n in range(-1074, 1024)],
    "log10(v)": [(float(10**n), n) for n in range(23)],
    "pow(2, v)": [(n, 2.0**n) for n in range(-1074, 1024)],
    "pow(10, v)": [(n, float(10**n)) for n in range(23)],
    "pow(-3, v)": [(n, (-3) ** n) for n in range(34)],
    "pow(v, 0.5)": [(n * n, n) for n in range(300)],
    "pow(v, 1.5)": [(n * n, n**3) for n in range(300)],
    "cbrt(v)": [(n**3, n) for n in range(-200_000, 200_000, 97)],
    "sin(v)": [(math.pi / 2, 1), (math.pi, 1.2246467991473532e-16)],
    # The last is the double that is nearest to a multiple of pi / 2.
    "cos(v)": [(0, 1), (1e-9, 1), (math.pi, -1), (6381956970095103 * 2.0**797, -4.687165924254628e-19)],
    "cospi(v)": [(0, 1), (0.5, 0), (1, -1)],
    "atan(v)": [(1, math.pi / 4)],
    "acos(v)": [(-1, math.pi), (0, math.pi / 2), (1, 0)],
    "tanpi(v)": [(0.25, 1), (0.75, -1), (1.25, 1)],
    "tanh(v)": [(20, 1), (-1e300, -1)],
    "tgamma(v)": [(n + 1, float(math.factorial(n))) for n in range(23)],
    "round(v)": [(0.49999999999999994, 0), (2.0**52 + 1, 2.0**52 + 1), (-2.5, -3)],
    "fract(v, (double *)0) + frexp(v, (int *)0)": [(1.5, 1.25)],
}


def test_representable_results_are_exact(device, tmp_path):
    check_exact_values(EXACT, "double", "full", device, tmp_path)


def test_every_float_overload_has_a_double_form():
    def list_shapes(calls, lane):
        return {
            str(call).replace(lane, "real") for call in calls if call.precision == lane and call.name != "nan"
        }

    assert list_shapes(CALLS, "double") == list_shapes(overloads.list_android_calls(), "float")
