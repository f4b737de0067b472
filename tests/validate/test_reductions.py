import pytest
from validate.scripts import assert_diagnostics, get_codes, validate_source

from rsfront.language import types

ADD = "static void add(int *total, int in) {}\n"


def test_reductions_are_exported_with_types_and_functions():
    simple, full = validate_source(f"""
        {ADD}
        #pragma rs reduce(simple) accumulator(add)
        #pragma rs reduce(full) outconverter(finish) combiner(merge) \\
            accumulator(gather) initializer(start)
        typedef union State {{ int i; float *p; }} State;
        typedef float Pair[2];
        static void start(State *state) {{}}
        static void gather(State *const state, float a, uchar4 b, rs_kernel_context ctxt, int y) {{}}
        static void merge(State *state, const State *other) {{}}
        static void finish(Pair *result, const State *state) {{}}
    """).reductions
    assert (simple.slot, simple.signature, simple.state, simple.result) == (0, 0x01, types.INT, types.INT)
    assert (full.slot, full.signature, full.result) == (1, 0x91, types.Array(types.FLOAT, 2))
    assert [parameter.name for parameter in full.inputs] == ["a", "b"]
    assert (full.initializer.name, full.combiner.name, full.halter) == ("start", "merge", None)


def test_invalid_reduce_pragmas_are_rejected():
    assert_diagnostics(f"""
        {ADD}
        #define PLUS add
        #pragma rs reduce // pragma-syntax
        #pragma rs reduce(1) // pragma-syntax
        #pragma rs reduce(a) // pragma-syntax
        #pragma rs reduce(b) accumulator(add // pragma-syntax
        #pragma rs reduce(c) accumulator(add) accumulator(add) // pragma-syntax
        #pragma rs reduce(d) accumulator(add) finisher(add) // pragma-syntax
        #pragma rs reduce(e) accumulator(add); // pragma-syntax
        #pragma rs reduce(f) accumulator(PLUS) // reduce-function
        #pragma rs reduce(g) accumulator(add)
        #pragma rs reduce(g) accumulator(add) // duplicate-reduction
    """)


@pytest.mark.parametrize(
    ("role", "function", "code"),
    [
        ("initializer", "static void f(int *a);", "reduce-function"),
        ("initializer", "void f(int *a) {}", "reduce-not-static"),
        ("initializer", "static int f(int *a) { return 0; }", "reduce-signature"),
        ("initializer", "static void f(void) {}", "reduce-signature"),
        ("initializer", "static void f(int a) {}", "reduce-signature"),
        ("initializer", "static void f(const int *a) {}", "reduce-signature"),
        ("initializer", "static void f(int *z) {}", "reduce-signature"),
        ("initializer", "static void f(uint *a) {}", "reduce-signature"),
        ("combiner", "static void f(int *x, const int *y) {}", None),
        ("combiner", "static void f(int *a, int *b) {}", "reduce-signature"),
        ("combiner", "static void f(char *a, const char *b) {}", "reduce-signature"),
        ("outconverter", "static void f(double2 *r, const int *a) {}", None),
        ("outconverter", "static void f(int *r, const int *ctxt) {}", "reduce-signature"),
        ("outconverter", "static void f(void *r, const int *a) {}", "reduce-result"),
        ("outconverter", "static void f(int **r, const int *a) {}", "reduce-result"),
        ("outconverter", "static void f(rs_matrix3x3 (*r)[2], const int *a) {}", "reduce-result"),
        ("outconverter", "static void f(rs_type *r, const int *a) {}", "reduce-result"),
        ("outconverter", "static void f(int (*r)[2][2], const int *a) {}", "exported-array"),
        ("outconverter", "static void f(int *(*r)[2], const int *a) {}", "pointer-in-struct"),
        ("halter", "static bool f(const int *a) { return 0; }", None),
        ("halter", "static int f(const int *a) { return 0; }", "reduce-signature"),
        ("halter", "static bool f(int *a) { return 0; }", "reduce-signature"),
    ],
)
def test_optional_function_signatures_are_checked(role, function, code):
    source = f"#pragma rs reduce(r) accumulator(add) {role}(f)\n{ADD}{function}"
    assert get_codes(source, level=0) == ([code] if code else [])


@pytest.mark.parametrize(
    ("parameters", "code"),
    [
        ("int *a", "reduce-signature"),
        ("int a, int in", "reduce-signature"),
        ("void *a, int in", "reduce-state"),
        ("int (*a)[], int in", "reduce-state"),
        ("rs_element *a, int in", "reduce-state"),
        ("int *a, int x", "reduce-input"),
        ("int *a, int in[2]", "reduce-input"),
        ("int *a, rs_element in", "reduce-input"),
        ("int *a, long double in", "unexportable-type"),
        ("int *a, int in, int other", "reduce-needs-combiner"),
        ("int *a, int in, int x", "reduce-needs-combiner"),
        ("int *a, uint in", "reduce-needs-combiner"),
    ],
)
def test_invalid_accumulator_is_rejected(parameters, code):
    assert get_codes(f"#pragma rs reduce(r) accumulator(f)\nstatic void f({parameters}) {{}}") == [code]


def test_overloaded_and_shared_functions_are_reported_once():
    assert_diagnostics("""
        #pragma rs reduce(a) accumulator(twice) // reduce-function
        static __attribute__((overloadable)) void twice(int *total, int in) {}
        static __attribute__((overloadable)) void twice(float *total, float in) {}
        #pragma rs reduce(b) accumulator(shared)
        #pragma rs reduce(c) accumulator(shared)
        static void shared(int total, int in) {} // reduce-signature
    """)
