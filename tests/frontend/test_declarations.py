import pytest
from frontend.trees import format_node, get_text, parse_snippet, parse_valid

from rsfront.frontend.renderscript.parse import parse_library
from rsfront.language import types
from rsfront.syntax import tree
from rsfront.syntax.walk import walk_tree


def test_redeclarations_are_one_variable():
    unit = parse_valid(
        "extern int a[]; int b; int f(void) { extern int b; return a[0] + b; } int a[2] = {1}; int b;"
    )
    a, b = unit.variables
    assert (str(a.type), format_node(a.initializer), a.defined, b.defined) == (
        "int[2]",
        "{0=1:int}",
        True,
        True,
    )
    assert [n.variable for n in walk_tree(unit.functions[0].body) if isinstance(n, tree.Name)] == [a, b]


def test_storage_class_and_constness_are_decoded():
    unit = parse_valid("static int a; const int b[1] = {1}; extern int c; const int *d; int e[];")
    actual = [(str(v.type), v.external, v.const, v.defined) for v in unit.variables]
    assert actual == [
        ("int", False, False, True),
        ("int[1]", True, True, True),
        ("int", True, False, False),
        ("const int *", True, False, True),
        ("int[1]", True, False, True),
    ]


def test_functions_are_ordered_by_definition():
    unit = parse_valid(
        "static void late(int); void never(void); void early() { late(1); } void late(int n) {}"
    )
    assert [(f.name, f.external, f.body is not None) for f in unit.functions] == [
        ("never", True, False),
        ("early", True, True),
        ("late", False, True),
    ]
    assert unit.functions[2].parameters[0].name == "n"


def test_parameters_decay():
    function = parse_valid("static void f(const int a[3], int g(void), const uint32_t x) {}").functions[0]
    assert str(function.type) == "void (const int *, int () *, uint)"
    assert [(p.const, p.written_as_array) for p in function.parameters] == [(0, 1), (0, 0), (1, 0)]
    assert (function.parameters[2].type_spelling, get_text(function.parameters[2].extent)) == (
        "const uint32_t",
        "const uint32_t x",
    )


@pytest.mark.parametrize(
    "attribute",
    [
        "RS_KERNEL",
        "__attribute((kernel))",
        "__attribute__((__kernel__))",
        "__attribute__((unused, noinline, used, PASTE(ker, nel)))",
        '__attribute__((kernel("x")))',
    ],
)
def test_kernel_attribute_spellings_are_recognized(attribute):
    source = f"#define PASTE(a, b) a##b\nint {attribute} k(int kernel); int k(int in) {{ return in; }}"
    source += "int __attribute__((overloadable)) other(int kernel) { return kernel; }"
    assert [f.has_kernel_attribute for f in parse_snippet(source).functions] == [True, False]


@pytest.mark.parametrize(
    ("declaration", "size", "align", "fields"),
    [
        ("struct S { char c; float3 v; char d; }", 48, 16, [0, 16, 32]),
        ("struct S { char c; double3 v[1]; }", 64, 32, [0, 32]),
        ("struct __attribute__((packed)) S { char c; long n; }", 9, 1, [0, 1]),
        ("struct S { bool b; rs_allocation a; rs_matrix3x3 m; }", 80, 8, [0, 8, 40]),
        ("union S { half h; char c[3]; }", 4, 2, [0, 0]),
        ("struct S { struct S *next; int rest[]; }", 8, 8, [0, 8]),
    ],
)
def test_record_layout_matches_the_abi(declaration, size, align, fields):
    [record] = parse_valid(f"{declaration};").records
    assert (record.size, record.align, [f.offset for f in record.fields]) == (size, align, fields)


def test_records_take_tag_or_typedef_name():
    unit = parse_valid(
        "typedef struct A {int a;} A_t; typedef struct {int b;} B; struct {int c;} c; struct D *d;"
    )
    assert [(r.name, r.tagged, r.complete) for r in unit.records] == [
        ("A", True, True),
        ("B", False, True),
        ("", False, True),
        ("D", True, False),
    ]
    assert unit.typedefs == {"A_t": unit.records[0], "B": unit.records[1]}


def test_handles_are_assignable_and_the_same_in_every_unit():
    first = parse_valid("rs_allocation a; void f(rs_allocation b) { a = b; }").variables[0].type
    assert first is parse_valid("rs_allocation c;", level=11).variables[0].type
    assert (types.is_handle(first), str(first), first.fields[0].name) == (True, "rs_allocation", "p")


@pytest.mark.parametrize(
    ("source", "doc"),
    [
        ("// One.\n//   Two.\nint a;", "One.\n  Two."),
        ("/**\r\n * One.\r\n *\r\n * Two.\r\n */\r\nint a;", "One.\n\nTwo."),
        ("/* One.\n   Two. */\nvoid a(void) {}", "One.\nTwo."),
        ("//////\n/// One.\n//////\nint a;", "One."),
        ("int a; // One.", "One."),
        ("int a = 1; /**< One. */", "One."),
        ("/* Licence. */\n\nint a;", ""),
        ("int b; // Of b.\nint a;", ""),
        ("\ufeff// Größe.\nint a;", "Größe."),
        (b"// Gr\xf6\xdfe.\nint a;", "Gr\ufffd\ufffde."),
    ],
)
def test_adjacent_comment_is_the_doc_comment(source, doc):
    unit = parse_valid(source)
    assert next(entity.doc for entity in unit.variables + unit.functions if entity.name == "a") == doc


def list_pragmas(source, **options):
    return [
        " ".join(token.text for token in pragma.tokens) for pragma in parse_valid(source, **options).pragmas
    ]


def test_active_pragmas_are_recorded_unexpanded():
    source = """#define f g
#pragma version (1); // why
#if 0
#pragma dead
#endif
/* #pragma dead */
#  pragma rs reduce(r) /* a
  b */ \\\r
   accumulator(f)
#pragma rs set_reflect_license("a // \\"b")
#define DO(x) _Pragma(#x)
DO(rs java_package_name(a.b)) _Pragma("rs_fp_relaxed") int a;
"""
    assert list_pragmas(source) == [
        "version ( 1 ) ;",
        "rs reduce ( r ) accumulator ( f )",
        'rs set_reflect_license ( "a // \\"b" )',
        "rs java_package_name ( a . b )",
        "rs_fp_relaxed",
    ]


def test_pragmas_cannot_be_hidden_by_warning_controls():
    source = '#pragma clang diagnostic ignored "-Wunknown-pragmas"\n#pragma version(1)\n'
    assert list_pragmas(source, warnings=("no-unknown-pragmas", "no-all")) == ["version ( 1 )"]


def test_library_functions_are_builtins(tmp_path):
    path = tmp_path / "library.rs"
    path.write_text("float __attribute__((overloadable)) exp(float v) { return exp2(v * M_LOG2E); }")
    [exp] = parse_library(path).functions
    inner = exp.body.statements[0].value.callee.function
    assert (exp.builtin, format_node(exp.body), inner.builtin, inner.body) == (
        True,
        "{return exp2((v * M_LOG2E));}",
        True,
        None,
    )
