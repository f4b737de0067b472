import pytest
from validate.scripts import assert_diagnostics, check_source, fix_source, get_codes, validate_source


@pytest.mark.parametrize(
    ("declaration", "signature"),
    [
        ("void k(const int *in)", 0x01),
        ("void k(int *out)", 0x02),
        ("void k(const int *in, int *out)", 0x03),
        ("void k(const int *in, const float *data)", 0x05),
        ("void k(int *out, const void *data)", 0x06),
        ("void k(const void *in, void *out, const void *data, uint32_t x, uint32_t y)", 0x1F),
        ("void k(int *out, int y)", 0x12),
        ("void k(int *out, rs_kernel_context context, int z)", 0xC2),
        ("void RS_KERNEL k(void)", 0x20),
        ("void RS_KERNEL k(int a, float b)", 0x21),
        ("int RS_KERNEL k(const uint32_t x, uint32_t y)", 0x3A),
        ("int RS_KERNEL k(int a, const rs_kernel_context context)", 0xA3),
        ("int __attribute__((kernel)) k(int a, rs_kernel_context ctxt, int x, int y, int z)", 0xFB),
    ],
)
def test_signature_bits_match_parameters(declaration, signature):
    (kernel,) = validate_source(declaration + " {}").kernels
    assert kernel.signature == signature


def test_old_style_parameter_roles_are_assigned():
    (kernel,) = validate_source("void k(int *a, const float *b, int x) {}").kernels
    assert (kernel.inputs, kernel.output.name, kernel.user_data.name) == ((), "a", "b")
    assert kernel.specials.x.name == "x"


def get_slots(source):
    return {kernel.function.name: kernel.slot for kernel in validate_source(source).kernels}


def test_slot_order_is_root_then_attribute_then_reversed_old_style():
    source = """
        void old_a(int *out) {}
        void RS_KERNEL new_a(int in) {}
        void old_b(int *out) {}
        void root(int *out) {}
        void RS_KERNEL new_b(int in) {}
    """
    assert get_slots(source) == {"root": 0, "new_a": 1, "new_b": 2, "old_b": 3, "old_a": 4}


def test_slot_zero_is_reserved_for_root():
    assert get_slots("void RS_KERNEL k(int in) {}") == {"k": 1}
    assert get_slots("int root(void) { return 1; } void k(int *out) {}") == {"k": 1}
    assert get_slots("void f(void) {}") == {}


def test_prototype_does_not_affect_slot():
    source = "void RS_KERNEL b(int in); void RS_KERNEL a(int in) {} void RS_KERNEL b(int in) {}"
    assert get_slots(source) == {"a": 1, "b": 2}


def test_invalid_special_parameters_are_rejected():
    assert_diagnostics("""
        void RS_KERNEL a(int y, int x) {} // special-order
        void RS_KERNEL b(int x, int in) {} // special-order
        void RS_KERNEL c(int x, rs_kernel_context ctxt) {} // special-order
        void RS_KERNEL d(short x) {} // special-type
        void RS_KERNEL e(int x, float y) {} // special-type
        void RS_KERNEL f(int ctxt) {} // special-type
        void RS_KERNEL g(rs_kernel_context *context) {} // special-type
        void RS_KERNEL h(rs_kernel_context c) {} // context-name
        void RS_KERNEL i(rs_kernel_context ctxt, rs_kernel_context context) {} // duplicate-context
        void RS_KERNEL j(int x, uint32_t y) {} // coordinate-mismatch
        void RS_KERNEL k(int x, int32_t z) {} // coordinate-mismatch
        void RS_KERNEL l(unsigned x, const unsigned int y) {}
        void m(int *out, int x, int extra) {} // special-order
    """)


def test_invalid_attribute_kernels_are_rejected():
    assert_diagnostics("""
        static int RS_KERNEL a(int in) { return in; } // static-kernel
        int *RS_KERNEL b(int in) { return 0; } // kernel-pointer
        void RS_KERNEL c(const int *in) {} // kernel-pointer
        void RS_KERNEL d(int in) { static int n; } // static-in-kernel
        void RS_KERNEL e(int in) { static const int n = 1; }
        static void helper(void) { static int n; }
        void old(int *out) { static int n; } // static-in-kernel
    """)


@pytest.mark.parametrize(
    ("count", "expected"), [(8, []), (9, ["too-many-inputs"]), (12, ["too-many-inputs"])]
)
def test_more_than_eight_inputs_are_rejected(count, expected):
    inputs = ", ".join(f"int in{index}" for index in range(count))
    assert get_codes(f"void RS_KERNEL k({inputs}, rs_kernel_context context, int x) {{}}") == expected


def test_invalid_old_style_kernels_are_rejected():
    assert_diagnostics("""
        int a(const int *in, int scale) { return 0; } // old-kernel-result
        void b(int *out, int *again) {} // old-kernel-pointers
        void c(const int *in, const int *data, const int *more) {} // old-kernel-pointers
        void d(int *out, float gain, float bias) {} // old-kernel-value
        void e(const int **in) {} // exported-pointer
        void root(uint32_t x) {} // old-kernel-cells
    """)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "void RS_KERNEL k(int y, const float4 in,\n  int x, rs_kernel_context ctxt) {}",
            "void RS_KERNEL k(const float4 in, rs_kernel_context ctxt,\n  int x, int y) {}",
        ),
        (
            "#define TWICE(v) (v + v)\nvoid k(int *out, int col, int row) { *out = TWICE(col) + row; }",
            "#define TWICE(v) (v + v)\nvoid k(int *out, int x, int y) { *out = TWICE(x) + y; }",
        ),
        (
            "void k(int *out, int col, int row) { *out = col + 'x' + row; /* col */ }",
            "void k(int *out, int x, int y) { *out = x + 'x' + y; /* col */ }",
        ),
        ("void RS_KERNEL k(uint x, const uint32_t y) {}", "void RS_KERNEL k(uint x, const uint y) {}"),
    ],
)
def test_fixes_rewrite_parameter_list(before, after):
    assert fix_source(before) == after


@pytest.mark.parametrize(
    "source",
    [
        "void k(int *out, int col, int row) { int x = 1; *out = col + x; }",
        "int y; void k(int *out, int col, int row) { *out = row + y; }",
        "#define AT (col + 1)\nvoid k(int *out, int col, int row) { *out = AT; }",
        "void k(int *out, int col, int row) { *out = sizeof(col); }",
        "void k(int *out, int col, int row) {\n#ifdef FAST\n*out = col;\n#endif\n}",
        "int RS_KERNEL k(int y, int x) { return x - y; } int RS_KERNEL j(int in) { return k(1, 2); }",
        "#define AXES int y, int x\nvoid RS_KERNEL k(AXES) {}",
        "void RS_KERNEL k(uint x, int y) {}",
    ],
)
def test_unsafe_fix_is_not_offered(source):
    assert get_codes(source)
    assert fix_source(source) == source


def test_positional_coordinates_require_unset_target_api():
    source = "void root(const int *in, int *out, const void *data, uint32_t i, uint32_t j) {}"
    (kernel,) = validate_source(source, level=None).kernels
    assert (kernel.signature, kernel.specials.x.name, kernel.specials.y.name) == (0x1F, "i", "j")
    assert get_codes(source, level=None) == ["positional-coordinate"]
    assert get_codes(source, level=18) == ["old-kernel-value"]
    for parameters in (
        "int i",
        "uint32_t row, uint32_t col",
        "uint32_t i, uint32_t x",
        "uint i, const int *data",
    ):
        assert get_codes(f"void root(int *out, {parameters}) {{}}", level=None) == ["old-kernel-value"]


def test_invalid_launches_are_rejected():
    assert_diagnostics("""
        int RS_KERNEL two(int a, int b, int x) { return a + b; }
        void RS_KERNEL sink(int a) {}
        int RS_KERNEL later(int a);
        void old(int *out) {}
        rs_allocation a;
        void RS_KERNEL nested(int in) { rsForEach(sink, a); } // launch-in-kernel
        void run(void) {
            rs_script_call_t range = {0};
            rsForEach(two, a, a, a);
            rsForEach((sink), a);
            rsForEachWithOptions(two, &range, a, a, a);
            rsForEach(two, a, a); // launch-allocations
            rsForEachWithOptions(sink, &range, a, a); // launch-allocations
            rsForEach(sink, 1); // launch-allocations
            rsForEach(old, a); // launch-target
            rsForEach(&sink, a); // launch-target
            rsForEach(later, a, a); // launch-target
        }
        int RS_KERNEL later(int a) { return a; }
    """)


def test_unparsed_parameter_has_source_location():
    diagnostics = check_source("void root(const . *in, uchar4 *out) {}").diagnostics
    assert {diagnostic.span.file.name for diagnostic in diagnostics} == {"script.rs"}


@pytest.mark.parametrize("handle", ["rs_allocation", "rs_element", "rs_sampler", "rs_script", "rs_type"])
@pytest.mark.parametrize(
    "kernel",
    [
        "void RS_KERNEL k(int in, {} handle) {{}}",
        "{} RS_KERNEL k(int in) {{ return global; }}",
        "void k(const {} *in) {{}}",
        "void k(const int *in, {} *out) {{}}",
    ],
)
def test_handle_cell_type_is_rejected(handle, kernel):
    (diagnostic,) = check_source(f"{handle} global; {kernel.format(handle)}").diagnostics
    assert diagnostic.code == "kernel-handle"
    assert f"declare a global of type `{handle}`" in diagnostic.help


def test_handle_user_data_is_accepted():
    assert_diagnostics("void k(const int *in, int *out, const rs_allocation *user_data) {}")
