"""The precision that a maths call resolves to, and the retyping of the enclosing expression."""

import math

import numpy as np
import pytest

from rsfront.driver.check import check_script
from rsfront.language.options import Options

D, F, I = 2.000000001, float(np.float32(1.7)), 3  # noqa: E741 (the script's `d`, `f` and `i`)
ROOT = math.sqrt(D)
PREAMBLE = """
#pragma rs java_package_name(test)
#include <float.h>
#define ROOT_OF(v) sqrt(v)
static float __attribute__((overloadable)) twice(float v) { return 2 * v; }
static double __attribute__((overloadable)) twice(double v) { return 2 * v; }
static double identity(double v) { return v; }
static double get_pi(void) { return M_PI; }
static const double table[] = {M_E, 2 * M_PI};
"""


def round_to_float(value):
    return float(np.float32(value))


def format_kernel(formulas):
    cases = "".join(f"case {row}: return {formula};\n" for row, formula in enumerate(formulas))
    body = f"switch (x) {{ {cases} }} return 0;"
    return f"double RS_KERNEL apply(double d, float f, int i, uint32_t x) {{ {body} }}"


def evaluate_formulas(script, formulas, preamble=PREAMBLE, **options):
    inputs = [np.full(len(formulas), value, dtype) for value, dtype in ((D, "f8"), (F, "f4"), (I, "i4"))]
    return dict(zip(formulas, script(preamble + format_kernel(formulas), **options).apply(*inputs).tolist()))


def list_codes(tmp_path, source, **options):
    path = tmp_path / "test.rs"
    path.write_text(f"#pragma version(1)\n{source}")
    return [diagnostic.code for diagnostic in check_script(path, Options(**options)).diagnostics]


IN_DOUBLE = {
    "floor(d * 0 + 123456789.5)": 123456789,
    "sqrt(d * 0 + 0x1p-200)": 2.0**-100,
    "sqrt((double)2.0)": math.sqrt(2),
    "sqrt(DBL_MIN)": 2.0**-511,
    "ROOT_OF(d)": ROOT,
    "pow(d, 2)": D * D,
    "pow(d, i - 1.0f)": D * D,
    "pow(f, d - d + 2)": F * F,
    "max(d, 0)": D,
    "max(i - 3, d)": D,
    "max(d, d)": D,
    "min(d, 3.0)": D,
    "max(f, d)": D,
    "max((half)f, d)": D,
    "clamp(d, 0, 3)": D,
    "clamp(d, 0, 0.1)": 0.1,
    "clamp(d, 0.0, 3.0)": D,
    "max((double2)d, 0).y": D,
    "mix((double3)0, (double3)d, 0.5f).z": D / 2,
    "step(d, (double4)2).w": 0,
    "half_sqrt(d)": ROOT,
    "native_recip(d)": 1 / D,
    "fast_length((double2){0, d})": D,
    "ilogb(d * 1e300) / 2": 498,
    "({ double whole; modf(sqrt(d), &whole) + whole; })": ROOT,
    "({ double whole; modf(1e10 + 0.1, &whole); })": math.modf(1e10 + 0.1)[0],
    "({ int exponent; frexp(d, &exponent); })": D / 4,
    "fract(d, NULL)": D - 2,
    # The enclosing expression is in double too.
    "sqrt(sqrt(d))": math.sqrt(ROOT),
    "sqrt(d) * f + i": ROOT * F + I,
    "-sqrt(d)": -ROOT,
    "max(d, 0) / 4": D / 4,
    "max(d, 0) * 0.5f": D / 2,
    "fabs(d) > 2.0f": 1,
    "i ? sqrt(d) : f": ROOT,
    "(i++, sqrt(d))": ROOT,
    "({ sqrt(d); })": ROOT,
    "(long)floor(d * 1e15)": math.floor(D * 1e15),
    "fabs(d * 1e-200) ? 1 : 0": 1,
    "!fabs(d * 1e-200) + (fabs(d * 1e-200) && i)": 1,
    "(double2){sqrt(d), 0}.x": ROOT,
    "((double4)1 * sqrt(d)).z": ROOT,
    "({ double sum = 0; sum += sqrt(d); sum; })": ROOT,
    "({ int count = 16777217; count += floor(d); count; })": 16777219,
    "identity(sqrt(d))": ROOT,
    "twice(sqrt(d))": 2 * ROOT,
    "sizeof(sqrt(d))": 8,
    # So are the builtin constants.
    "M_PI * d": math.pi * D,
    "d / (2 * M_PI * i)": D / (2 * math.pi * I),
    "((double2)d * M_SQRT2).y": D * math.sqrt(2),
    "fmin(d + 2, M_PI)": math.pi,
    "(double)M_LN2": math.log(2),
    "({ double angle = M_PI / 2; angle; })": math.pi / 2,
    "({ d = -M_PI; d; })": -math.pi,
    "identity(M_PI)": math.pi,
    "get_pi()": math.pi,
    "table[i - 2]": 2 * math.pi,
}


def test_true_doubles_are_computed_in_double(load_script):
    assert evaluate_formulas(load_script, IN_DOUBLE) == IN_DOUBLE


def test_redirected_calls_produce_no_warning(tmp_path):
    assert list_codes(tmp_path, PREAMBLE + format_kernel(IN_DOUBLE)) == []


AS_ON_ANDROID = [
    "sin(1.0)",
    "sqrt(2.0)",
    "sqrt(1e-50)",
    "ROOT_OF(2.0) * f",
    "pow(f, 2.0)",
    "pow(f, 2)",
    "pow(2.0, f) / 3",
    "sqrt(i)",
    "sqrt(f * 2.0)",
    "sqrt(-(i ? 0.1 : f) + 1)",
    "exp(sin(0.3) * 0.1)",
    "max(f, 0.0)",
    "max(i, 3.5) / 2",
    "clamp(f, 0.0, 1.1)",
    "clamp((float4)f, 0.0, 1.1).w",
    "pown(1.1f, (int2)i).y",
    "({ float whole; fract(f * 1.1, &whole); })",
    "fract(f, NULL) * f",
    "twice(sin(1.0))",
    "M_PI * f",
    "M_PI * 2.0 * f",
    "sin(M_PI / 7)",
    "sizeof(sin(1.0))",
]


@pytest.mark.filterwarnings("ignore:(?s).*-Wliteral-conversion", "ignore:(?s).*this constant is 0.0")
def test_literals_keep_the_float_overloads(load_script):
    results = evaluate_formulas(load_script, AS_ON_ANDROID)
    assert results == evaluate_formulas(load_script, AS_ON_ANDROID, target_api=23)
    assert results["sqrt(2.0)"] == round_to_float(math.sqrt(2))
    assert results["sqrt(f * 2.0)"] == round_to_float(math.sqrt(F * 2))
    assert results["M_PI * f"] == round_to_float(round_to_float(math.pi) * F)
    assert results["max(i, 3.5) / 2"] == 1


@pytest.mark.filterwarnings("ignore:(?s).*-Wdouble-narrowed")
def test_explicit_level_keeps_the_float_overloads(load_script):
    results = evaluate_formulas(load_script, ["sqrt(d)", "M_PI * d"], target_api=23)
    assert list(results.values()) == [round_to_float(math.sqrt(2)), round_to_float(math.pi) * D]


@pytest.mark.parametrize(
    ("statement", "target_api", "expected"),
    [
        ("d = floor(d);", 23, ["double-narrowed"]),
        ("d = pow(f, d);", 24, ["double-narrowed"]),
        ('rsDebug("", d, d);', 24, ["double-narrowed"]),
        ("d = sin(1.0) + pow(f, 2.0) + pown(f, d);", 23, []),
        ("sqrt((double2)d);", 24, ["no-overload"]),
        ("clamp((float4)f, 0, d);", None, ["double-narrowed"]),
        ("max((int4)1, d);", None, ["double-narrowed"]),
        ("modf(d, &f);", None, ["double-narrowed"]),
        ("pown(d, (int2)1);", None, ["double-narrowed"]),
        ("__typeof__(sqrt(d)) root = sqrt(d);", None, ["double-narrowed"]),
        ("__auto_type root = sqrt(d);", None, ["double-narrowed"]),
        ("float root = sqrt(d); __typeof__(f) other = sqrt(d);", None, []),
        ('rsDebug("", &d);', None, []),
        ('printf("%f", max(d, 0));', None, []),
        ("pow((double2)d, (float2)f);", None, ["no-overload"]),
        ("max(1ll, 2ll) + rsGetDimX(NULL);", None, ["ambiguous-call"]),
    ],
)
def test_narrowing_is_never_silent(tmp_path, statement, target_api, expected):
    source = f"#pragma rs java_package_name(test)\nvoid run(double d, float f) {{ {statement} }}"
    assert list_codes(tmp_path, source, target_api=target_api, warnings=("no-unused-value",)) == expected


LOSSY_CONSTANTS = {
    "sqrt(1e-50)": "0.0",
    "sqrt(TINY)": "0.0",
    "sqrt(1e-30 * 1e-30)": "0.0",
    "sqrt(1 / 1e300)": "0.0",
    "sqrt(f > 0 ? f : TINY)": "0.0",
    "fabs(-1e39)": "-inf",
    "log(f * 1e300)": "inf",
    "max((float4)f, TINY).x": "0.0",
    "floor(123456789.5)": "123456792.0",
    "floor(0.99999999999)": "1.0",
    "ceil(1 + 1e-9)": "1.0",
    "round(-0.49999999999)": "-0.5",
}
ACCEPTED_CONSTANTS = [
    "sqrt(0.0) + sin(0.1) + floor(2.7) + round(2.5) + floor(f * 0.99999999999)",
    "clamp(f, 1e-38, 3.4028235e38)",
    "sqrt(1e300 / 1e299) + sqrt(1.0 / 0) + floor(1e300 * 1e300)",
    "sqrt((float)1e-50)",
]


@pytest.mark.parametrize("target_api", [None, 23])
@pytest.mark.parametrize("result_type", ["float", "double"])
def test_lossy_constant_produces_a_warning(tmp_path, result_type, target_api):
    formulas = [*LOSSY_CONSTANTS, *ACCEPTED_CONSTANTS]
    path = tmp_path / "test.rs"
    path.write_text(
        "#pragma version(1)\n#pragma rs java_package_name(test)\n#define TINY 1e-50\n"
        + "".join(
            f"{result_type} RS_KERNEL apply{index}(float f) {{ return {formula}; }}\n"
            for index, formula in enumerate(formulas)
        )
    )
    diagnostics = check_script(path, Options(target_api=target_api)).diagnostics
    assert [(diagnostic.code, diagnostic.message.split()[-1]) for diagnostic in diagnostics] == [
        ("double-narrowed", narrowed) for narrowed in LOSSY_CONSTANTS.values()
    ]


def test_constant_cast_to_double_keeps_its_value(load_script):
    expected = {"sqrt((double)0x1p-200)": 2.0**-100, "floor((double)123456789.5)": 123456789}
    assert evaluate_formulas(load_script, expected) == expected


def test_double_may_come_from_a_header_or_a_define(load_script, tmp_path):
    (tmp_path / "real.rsh").write_text("typedef double real;")
    kernel = "real RS_KERNEL apply(real in) { return sqrt(in); }"
    for loaded in (
        load_script(f'#include "real.rsh"\n{kernel}'),
        load_script(kernel, defines={"real": "double"}),
    ):
        assert loaded.apply(np.array([D])).tolist() == [ROOT]


def test_double_maths_in_a_reduction(load_script):
    source = """#pragma rs reduce(total) accumulator(add_root) combiner(add)
    static void add_root(double *sum, double in) { *sum += sqrt(in); }
    static void add(double *sum, const double *other) { *sum += *other; }"""
    assert load_script(source).total(np.array([D, D])) == 2 * ROOT


def test_user_overloads_take_precedence(load_script):
    preamble = """
    static double __attribute__((overloadable)) floor(double v) { return 7; }
    static double2 __attribute__((overloadable)) ceil(double2 v) { return 8; }
    """
    expected = {"floor(d)": 7, "floor(fabs(d))": 7, "floor(f)": 1, "ceil((double2)d).x": 8, "ceil(d)": 3}
    assert evaluate_formulas(load_script, expected, preamble) == expected


def test_debug_prints_every_digit(load_script, capfd):
    load_script('void show(double d) { rsDebug("one", sqrt(d)); rsDebug("two", d, 1.5f); }').show(D)
    output = "".join(capfd.readouterr())
    assert repr(ROOT) in output
    assert repr(D) in output


def test_random_doubles_have_more_than_float_precision(load_script):
    samples = load_script("double RS_KERNEL draw(double high) { return rsRand(high); }").draw(
        np.full(4096, 1e100)
    )
    assert ((samples >= 0) & (samples < 1e100)).all()
    assert abs(samples.mean() / 1e100 - 0.5) < 0.05
    assert np.count_nonzero(np.modf(samples / 1e100 * 2**24)[0] > 1e-3) > 4000
