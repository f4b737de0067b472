import pytest
from validate.scripts import assert_diagnostics, check_source, fix_source


def test_comma_vector_is_reported():
    assert_diagnostics("""
        static float4 f(float a, float b) {
            float4 v = (float4)(a, b, 0, 1); // comma-vector
            int2 w = (1, 2); // comma-vector
            v = (float4){a, b, 0, 1};
            v = (0, 0, 0, 0);
            v = (a++, v);
            return (float4)(a);
        }
    """)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(float2) ( a, (a + 1) )", "(float2) { a, (a + 1) }"),
        ("(a, 2)", "(float2){a, 2}"),
        ("(a, 2, 3)", "(a, 2, 3)"),
    ],
)
def test_comma_vector_fix_inserts_braces(before, after):
    script = "static float2 f(float a) {{ return {}; }}"
    assert fix_source(script.format(before)) == script.format(after)


def test_unsigned_comparison_with_zero_is_reported():
    assert_diagnostics("""
        static void f(uint x, int dx, int signed_x, uchar c) {
            if (x - 1 < 0) return; // unsigned-below-zero
            if (x + dx >= 0) return; // unsigned-below-zero
            if (0 > x - 1) return; // unsigned-below-zero
            if (x - 1 < 0.0f) return; // unsigned-below-zero
            if ((int)x - 1 < 0 || signed_x - 1 < 0 || c - 1 < 0 || x - 1 > 0 || x < 0) return;
        }
    """)


def test_double_promotion_is_reported_once_per_function():
    source = """
        static float a(float v) { v *= 0.5; // double
            return v * -0.25 + 1.0; }
        static double meant(double v, int i) { return v * 0.5 + i * 0.5; }
        static float4 lanes(float4 v) { float stored = 0.5; return v * 0.5 * stored; }
    """
    assert_diagnostics(source, warnings=("double",))
    assert check_source(source).diagnostics == []


def test_missing_return_and_untyped_store_are_reported():
    assert_diagnostics("""
        struct Cell { int i; };
        static int f(rs_allocation a, uchar4 pixel, struct Cell cell) {
            rsSetElementAt(a, &pixel, 0); // untyped-store
            rsSetElementAt(a, &cell, 0);
        } // return-type
    """)


@pytest.mark.parametrize(
    ("flags", "severities"),
    [
        ("", ["warning", None]),
        ("no-comma-vector", [None, None]),
        ("no-comma-vector comma-vector", ["warning", None]),
        ("all", ["warning", None]),
        ("extra", ["warning", "warning"]),
        ("no-double extra", ["warning", None]),
        ("error", ["error", None]),
        ("error no-error", ["warning", None]),
        ("error=double", ["warning", "error"]),
        ("no-error=comma-vector error double", ["warning", "error"]),
    ],
)
def test_warning_flags_set_severity(flags, severities):
    source = "float2 RS_KERNEL k(float in) { in *= 0.1; return (in, in); }"
    result = check_source(source, warnings=tuple(flags.split()))
    actual = {diagnostic.code: diagnostic.severity for diagnostic in result.diagnostics}
    assert [actual.pop("comma-vector", None), actual.pop("double", None)] == severities
    assert not actual
    assert (result.script is None) == ("error" in severities)
    assert check_source(source, warnings=tuple(flags.split()), silent=True).diagnostics == []
