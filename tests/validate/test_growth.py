import pytest
from validate.scripts import check_source, get_codes

KERNEL = "int RS_KERNEL entry(int n) { return top(n); }"
INVOKABLE = "int result; void entry(int n) { result = top(n); }"
REDUCTION = "#pragma rs reduce(r) accumulator(entry)\nstatic void entry(int *sum, int n) { *sum += top(n); }"


def generate_call_chain(levels, call_count):
    """Generate `levels` functions that each call the previous one `call_count` times. The last is `top`."""
    lines = ["static int f0(int n) { return n * n; }"]
    lines += [
        f"static int f{i + 1}(int n) {{ {f'n = f{i}(n); ' * call_count}return n; }}" for i in range(levels)
    ]
    return "\n".join([*lines, f"#define top f{levels}", ""])


def get_error(source):
    [error] = check_source(source).diagnostics
    return error.code, error.span.text


@pytest.mark.parametrize("entry", [KERNEL, REDUCTION])
def test_inlined_size_over_limit_is_rejected(entry):
    assert get_codes(generate_call_chain(10, 2) + entry) == []
    assert get_error(generate_call_chain(60, 2) + entry) == ("too-large", "entry")


def test_host_code_and_recursion_are_not_inlined():
    assert get_codes(generate_call_chain(60, 2) + INVOKABLE) == []
    assert get_codes("static int top(int n) { return n < 2 ? n : top(n - 1) + top(n - 2); }" + KERNEL) == []


@pytest.mark.parametrize("entry", [KERNEL, INVOKABLE])
@pytest.mark.parametrize("levels", [400, 3000])
def test_depth_is_counted_through_calls(entry, levels):
    assert get_codes(generate_call_chain(100, 1) + entry) == []
    assert get_error(generate_call_chain(levels, 1) + entry) == ("too-deep", "entry")


def test_early_exits_add_depth_but_cases_do_not():
    exits = "".join(f"if (n == {i}) return {i};" for i in range(1200))
    assert get_error(f"static int top(int n) {{ {exits} return 0; }}" + KERNEL) == ("too-deep", "entry")
    cases = "".join(f"case {i}: return {i};" for i in range(1200))
    assert get_codes(f"static int top(int n) {{ switch (n) {{ {cases} }} return 0; }}" + KERNEL) == []


@pytest.mark.parametrize(
    ("declaration", "span_text"),
    [
        ("char last;", "last"),
        ("void f(void) { static char last; }", "last"),
        ("static const char *p = (char[9]){1};", "p"),
    ],
)
def test_static_data_over_limit_is_rejected(declaration, span_text):
    assert get_codes("static char all[1 << 30];") == []
    assert get_error("static char all[1 << 30];" + declaration) == ("too-large", span_text)


def test_file_scope_literal_counts_as_static_data():
    assert get_error("static const char *p = (char[1 << 30]){1};") == ("too-large", "(char[1 << 30]){1}")
