import random
import re

import pytest
from frontend.trees import format_body, get_text, parse_snippet

from rsfront.syntax.walk import walk_tree

TEMPLATE = "void f(float x, float4 v, int4 i, uchar4 c, rs_script s, rs_allocation a) { %s; }"


def get_only_diagnostic(source, level=24, **options):
    [diagnostic] = parse_snippet(source, level, **options).diagnostics
    return diagnostic


@pytest.mark.parametrize(
    ("statement", "code", "span_text", "expected_message", "expected_help"),
    [
        ("x = dot(v, i)", "no-overload", "dot", "`dot(float4, int4)`", "convert_float4"),
        ("rsUnpackColor8888(v)", "no-overload", "rsUnpackColor8888", "(float4)", "convert_uchar4"),
        ("x = sin(1.0)", "ambiguous-call", "sin", "`sin(double)`", "1.0f"),
        ("v = v + c", "invalid-operands", "+", "`float4` and `uchar4`", "convert_float4"),
        ("c += v", "invalid-operands", "+=", "`uchar4` and `float4`", "convert_uchar4"),
        ("v = i * x", "invalid-operands", "*", "`int4` and `float`", "convert_float4"),
        ("v = c", "incompatible-types", "c", "`float4` from incompatible type `uchar4`", "convert_float4"),
        ("float3 t = v", "incompatible-types", "v", "`float3`", "`.xyz`"),
        ("x = sqrtf(x)", "undeclared", "sqrtf", "function", "`sqrt`"),
        ("flaot y, z; y = z", "undeclared", "flaot", "type", "`float`"),
        ("a = missing(); a = missing()", "undeclared", "missing", "function", "declare"),
        ("rsForEach(s, a, a)", "api-level", "rsForEach", "API levels 14 to 23", "--target-api 23"),
        ("rsForEach(s, a, a, 0, 0)", "api-level", "rsForEach", "API levels 14 to 20", "--target-api 20"),
    ],
)
def test_error_has_code_span_and_help(statement, code, span_text, expected_message, expected_help):
    error = get_only_diagnostic(TEMPLATE % statement)
    assert (error.severity, error.code, get_text(error.span)) == ("error", code, span_text)
    assert expected_message in error.message
    assert expected_help in error.help
    assert all(label.span.file is error.span.file for label in error.labels)


def test_only_the_nearest_candidates_are_named():
    assert get_only_diagnostic(TEMPLATE % "clamp(v, i, v)").help.count("`clamp(") == 3


@pytest.mark.parametrize(
    ("source", "level", "expected_levels"),
    [
        ("void f(void) { half h; h = 1; }", 22, "23 or later"),
        ("int a = RS_YUV_NV21;", 23, "24 or later"),
        ("float f(float x) { return native_exp(x); }", 17, "18 or later"),
        ("int4 f(int4 v) { return clamp(v, 0, 1); }", 18, "19 or later"),
    ],
)
def test_api_level_error_names_required_levels(source, level, expected_levels):
    error = get_only_diagnostic(source, level)
    assert error.code == "api-level"
    assert expected_levels in error.message


@pytest.mark.parametrize(
    ("original", "corrected"),
    [
        ("x = fmax(-.5, 1e3);", "x = fmax(-.5f, 1e3f);"),
        ("x = clamp(x, 0, 1);", "x = clamp(x, 0.0f, 1.0f);"),
        ("x = 1 // one\nx++", "x = 1; // one\nx++"),
    ],
)
def test_fix_produces_corrected_source(original, corrected):
    source = TEMPLATE % original
    for edit in reversed(get_only_diagnostic(source).fix.edits):
        source = source[: edit.span.start] + edit.text + source[edit.span.end :]
    assert source == TEMPLATE % corrected


def test_no_fix_is_offered_inside_a_macro():
    assert get_only_diagnostic("#define HALF 0.5\nfloat f(void) { return sin(HALF); }").fix is None


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ('#include "gone.rsh"\nThing t; int f(void) { return helper(LIMIT); }', "include-not-found"),
        ("float f(void) { return g(); } static float g(void) { return 1; }", "undeclared"),
        ("int a[2] = {[0 ... 1] = 1};", "syntax"),
        ("int f(int a) { return a ?: 1; }", "syntax"),
        ("int min;", "c-error"),
    ],
)
def test_cascading_errors_are_dropped(source, code):
    assert get_only_diagnostic(source).code == code


def test_invalid_define_is_reported_in_main_file():
    assert get_only_diagnostic("int a;", defines=("1x",)).span.file.name == "script.rs"


def test_messages_contain_no_paths_or_attributes():
    for error in parse_snippet(
        "struct { int a; } s; void f(uchar4 c) { int k = s; k = c.xy < c.zw; }"
    ).diagnostics:
        assert not re.search("script.rs|attribute|vector of|aka", error.message)


def test_warning_flags_reach_clang():
    source = "void f(void) { int idle; }"
    assert parse_snippet(source).diagnostics == []
    warning = get_only_diagnostic(
        source, warnings=("all", "error", "no-double", "error=unused-variable", "p,-x")
    )
    assert (warning.severity, warning.code) == ("warning", "unused-variable")


def test_functions_of_a_reduction_are_not_unused():
    source = "#pragma rs reduce(r) accumulator(add)\nstatic void add(int *sum, int in) { *sum += in; }"
    assert parse_snippet(source, warnings=("all",)).diagnostics == []


def test_store_to_const_lanes_warns_and_is_kept():
    source = "void f(const float4 v) { v.yz += 1.f; }"
    warning = get_only_diagnostic(source)
    assert (warning.severity, warning.code, get_text(warning.labels[0].span)) == (
        "warning",
        "const-lane-store",
        "const",
    )
    assert format_body(source) == "(v.12 += <float2>1.0:float);"


@pytest.mark.parametrize(
    "source",
    [
        "typedef const float4 C; void f(C v) { v.x = 1; }",
        "typedef float4 const B; typedef B C; void f(void) { C v = 0; v[1] = 1; }",
        "#define C const\nvoid f(void) { C float4 v = 0; v.x = 1; }",
        "#define C const float4\nvoid f(const int *p, C v) { v.x += 1; }",
        "#define LOAD(name) const float4 name = 0\nvoid f(void) { LOAD(v); v.x = 1; }",
        "#define LOAD const float4 v = 0\nvoid f(void) { LOAD; v.x = 1; }",
        "#define SET(v) v.x = 1\nvoid f(const float4 v) { SET(v); }",
        "#define SET v.x = 1\nvoid f(const float4 v) { SET; }",
        "void f(void) { const float4 u = sin(1.f), /* ; */ v = 0; v.xy.x = 1; }",
        "void f(void) { const float4 v[2] = {0}; v[1].x = 1; }",
        "void f(const float4 v) { v.x++; }",
    ],
)
def test_const_is_found_through_typedefs_and_macros(source):
    warning = get_only_diagnostic(source)
    assert (warning.code, get_text(warning.labels[0].span)) == ("const-lane-store", "const")


def test_shared_const_is_restored_on_other_declarations():
    unit = parse_snippet("typedef const float4 C; C limit = 1; void root(C *in) { C v = *in; v.x = 1; }")
    assert unit.variables[0].const
    assert unit.functions[0].parameters[0].type.const


@pytest.mark.parametrize(
    "source",
    [
        "void f(const float4 v) { v.x = 1; v = 2; }",
        "void f(void) { const int a[1] = {0}; a[0] = 1; }",
        "struct S { int x; }; void f(const struct S s) { s.x = 1; }",
        "typedef const float4 C; void f(C v, C *p) { v.x = 1; *p = 2; }",
        "#define C const\nvoid f(C float4 v, C int n) { v.x = 1; n = 2; }",
    ],
)
def test_other_stores_to_const_stay_errors(source):
    assert [d.code for d in parse_snippet(source).diagnostics if d.severity == "error"] == ["c-error"]


SAMPLE = """
#pragma rs reduce(r) accumulator(f)
typedef struct P { int x : 3; union { float4 v; char s[4]; }; } P;
enum { N = 2 }; static const P table[N] = {[1] = {.v = {1, 2}}, [0].s = "ab"};
static int g(int n, int a[n][n]) { return sizeof(*a) + a[0][1]; }
float RS_KERNEL f(const uchar4 in, uint x) {
    P p = {1, 2.f}, *q = &p; int b[x][2];
    for (int i = 0; i < N; i++) switch (i) { case 0 ... 1: q->v.xy += sin(1.f); default: goto out; }
    do x = x ? g(2, b) : ({ 1; }); while (0);
    out: return dot(convert_float4(in), (float4){p.x, table[x].v[1]});
}
"""


def test_mutated_source_yields_valid_spans():
    tokens = re.findall(r"\w+|\n|\.\.\.|->|\+[+=]|\S", SAMPLE.replace('"ab"', "{1}").replace(".f", ""))
    rng = random.Random(1)
    for _ in range(150):
        mutant = list(tokens)
        for _ in range(2):
            mutant[rng.randrange(len(mutant))] = rng.choice(["", rng.choice(tokens)])
        unit = parse_snippet(" ".join(mutant))
        spans = [d.span for d in unit.diagnostics] + [
            n.span for f in unit.functions for n in walk_tree(f.body)
        ]
        assert all(0 <= span.start <= span.end <= len(span.file.data) for span in spans)
