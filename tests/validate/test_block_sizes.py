import pytest
from validate.scripts import assert_diagnostics, check_source, get_codes, validate_source

KERNEL = "\nint RS_KERNEL k(int in) { return in; }\n"
ADD = "static void add(int *total, int in) { *total += in; }\n"


def format_pragma(arguments):
    return f"#pragma rsfront block_size({arguments})"


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ("32", (32, 1)),
        ("1024", (1024, 1)),
        ("32, 32", (32, 32)),
        ("24, 4", (24, 4)),
        ("1, 64", (1, 64)),
        ("0x40, 010u", (64, 8)),
    ],
)
def test_valid_block_sizes_are_parsed(arguments, size):
    result = check_source(format_pragma(f"k, {arguments}") + KERNEL)
    assert result.diagnostics == []
    assert result.script.kernels[0].block_size == size


def test_block_size_is_per_kernel_and_reduction():
    script = validate_source(f"""
        {KERNEL} {ADD}
        void old(int *out) {{}}
        #pragma rs reduce(sum) accumulator(add)
        #pragma rs reduce(other) accumulator(add)
        {format_pragma("sum, 128")};
        _Pragma("rsfront block_size(old, 16, 4)")
    """)
    assert {k.function.name: k.block_size for k in script.kernels} == {"k": None, "old": (16, 4)}
    assert [reduction.block_size for reduction in script.reductions] == [(128, 1), None]


@pytest.mark.parametrize(
    ("arguments", "code", "token", "message"),
    [
        ("k, 0", "block-size", "0", "positive integer"),
        ("k, 32, 0", "block-size", "0", "positive integer"),
        ("k, -32", "block-size", "-32", "positive integer"),
        ("k, 32.0", "block-size", "32.0", "positive integer"),
        ("k, SIZE", "block-size", "SIZE", "positive integer"),
        ("k, (8 * 4), 2", "block-size", "(8 * 4)", "positive integer"),
        ("k, 08", "block-size", "08", "positive integer"),
        pytest.param(f"k, {'9' * 5000}", "block-size", "9" * 5000, "positive integer", id="endless"),
        ("k, 2048", "block-size", "2048", "2048 threads"),
        ("k, 2000, 1", "block-size", "2000", "2000 x 1 = 2000"),
        ("k, 41, 25", "block-size", "25", "41 x 25 = 1025"),
        ("k, 4294967296, 4294967296", "block-size", "4294967296", "= 18446744073709551616"),
        ("k, 96", "block-size", "96", "power of two"),
        ("k, 8, 4, 1", "block-size", "1", "third dimension"),
        ("j, 32", "block-size-kernel", "j", "no kernel"),
        ("k, 16", "partial-warp", "16", "multiple of 32"),
        ("k, 10, 10", "partial-warp", "10, 10", "10 x 10 = 100"),
        ("k", "pragma-syntax", ")", "expected `,`"),
        ("k, 32,", "pragma-syntax", ")", "expected a size"),
        ("32, 8", "pragma-syntax", "32", "expected a name"),
    ],
)
def test_diagnostic_points_to_invalid_token(arguments, code, token, message):
    [diagnostic] = check_source(format_pragma(arguments) + KERNEL).diagnostics
    assert (diagnostic.code, diagnostic.span.text) == (code, token)
    assert message in diagnostic.message


def test_duplicate_helper_and_malformed_pragmas_are_rejected():
    assert_diagnostics(f"""
        {KERNEL} {ADD}
        {format_pragma("k, 32")}
        {format_pragma("k, 32")} // block-size-kernel
        {format_pragma("add, 32")} // block-size-kernel
        {format_pragma("k, 32")} more // pragma-syntax
        #pragma rsfront blocksize(k, 32) // pragma-syntax
        #pragma rsfront // pragma-syntax
    """)


def test_invalid_kernel_is_not_reported_as_unknown():
    assert get_codes(format_pragma("k, 32") + "\nstatic int RS_KERNEL k(int in) { return in; }") == [
        "static-kernel"
    ]
    assert get_codes(format_pragma("sum, 32") + "\n#pragma rs reduce(sum)") == ["pragma-syntax"]
