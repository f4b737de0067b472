"""Every overload of the elementwise and vector builtins, against its reference."""

import itertools

import numpy as np
import pytest
from library import overloads, references

import rsfront

SAMPLE_COUNT = 2048


def list_batches(predicate):
    parts = overloads.split_into_batches(filter(predicate, overloads.list_android_calls()))
    return [pytest.param(part, id=f"{part[0].name}-{part[-1].name}") for part in parts]


def check_errors(batch, relaxed):
    failures = []
    for call, inputs, actual in batch.run(SAMPLE_COUNT):
        error = overloads.measure_errors(call, inputs, actual).max(axis=1)
        if not error.max() <= overloads.get_error_limit(call, relaxed):
            row = error.argmax()
            arguments = [array[row].tolist() for array in inputs]
            failures.append(
                f"{call}: {arguments} returned {actual[row].tolist()}, an error of {error[row]:.2f} ULP"
            )
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("calls", list_batches(lambda call: call.precision))
def test_full_precision_errors_are_within_limits(calls, device, tmp_path):
    batch = overloads.Batch(calls, tmp_path / "full.rs", device)
    check_errors(batch, relaxed=False)


@pytest.mark.parametrize("calls", list_batches(lambda call: call.precision == "float" and call.is_distinct))
def test_relaxed_precision_errors_are_within_limits(calls, device, tmp_path):
    batch = overloads.Batch(calls, tmp_path / "relaxed.rs", device, relaxed=True)
    check_errors(batch, relaxed=True)


@pytest.mark.parametrize("calls", list_batches(lambda call: not call.precision))
def test_integer_builtins_match_references(calls, device, tmp_path):
    for call, inputs, actual in overloads.Batch(calls, tmp_path / "integers.rs", device).run(256):
        dtype = overloads.DTYPES[call.inputs[0].lane]
        expected = references.get_integer_references(dtype)[call.name](
            *(array.astype(dtype) for array in inputs)
        )
        np.testing.assert_array_equal(actual, expected.astype(np.int64), err_msg=str(call))


# Within the limits these could be inexact, but scripts compare and truncate them.
EXACT = {
    "exp(v)": [(0, 1)],
    "exp2(v)": [(n, 2.0**n) for n in range(-149, 128)],
    "exp10(v)": [(n, 10**n) for n in range(11)],
    "log2(v)": [(2.0**n, n) for n in range(-149, 128)],
    "log10(v)": [(10**n, n) for n in range(11)],
    "pow(2.0f, v)": [(n, 2.0**n) for n in range(-149, 128)],
    "pow(-7.0f, v)": [(n, (-7) ** n) for n in range(9)],
    "pow(v, 2.0f)": [(n, n * n) for n in range(-300, 300)],
    "pow(v, 0.5f)": [(n * n, n) for n in range(300)],
    "pow(v, 2.2f)": [(0, 0), (1, 1)],
    "cbrt(v)": [(n**3, n) for n in range(-255, 256)],
    "cos(v)": [(0, 1), (np.pi, -1)],
    "cospi(v)": [(0, 1), (0.5, 0), (1, -1)],
    "atan(v)": [(1, np.pi / 4)],
    "tanpi(v)": [(0.25, 1)],
    "tanh(v)": [(20, 1), (-1e30, -1)],
    "tgamma(v)": [(1, 1), (5, 24), (11, 3628800)],
    "fmax(sin(v), 1.0f)": [(np.pi / 2 + n * 2.0**-23, 1) for n in range(-4096, 4096)],
    "fract(v, (float *)0) + frexp(v, (int *)0)": [(1.5, 1.25)],
    "fract((float4)v, (float4 *)0).w": [(1.5, 0.5)],
}


def check_exact_values(table, type, precision, device, directory):
    """`table` maps each formula in `v` to pairs of an argument and the expected result."""
    cases = "".join(f"case {row}: return {formula};\n" for row, formula in enumerate(table))
    path = directory / "exact.rs"
    path.write_text(
        f"#pragma version(1)\n#pragma rs_fp_{precision}\n"
        f"{type} RS_KERNEL apply({type} v, int row) {{ switch (row) {{ {cases} }} return 0; }}"
    )
    arguments, expected = np.array(list(itertools.chain(*table.values())), overloads.DTYPES[type]).T
    rows = np.repeat(np.arange(len(table), dtype=np.int32), [len(pairs) for pairs in table.values()])
    actual = rsfront.load(path, device=device).apply(arguments, rows)
    assert [(list(table)[rows[i]], arguments[i], actual[i]) for i in np.flatnonzero(actual != expected)] == []


@pytest.mark.parametrize("precision", ["full", "relaxed"])
def test_representable_results_are_exact(precision, device, tmp_path):
    check_exact_values(EXACT, "float", precision, device, tmp_path)
