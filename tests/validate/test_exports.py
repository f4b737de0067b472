import pytest
from validate.scripts import assert_diagnostics, check_source, fix_source, get_codes, validate_source

from rsfront.validate.one_definition_rule import collect_definitions, find_conflicts


def test_exports_are_collected_in_slot_order():
    script = validate_source("""
        struct Inner { int i; };
        struct Outer { struct Inner inner[2]; rs_matrix2x2 m; rs_allocation a; };
        struct Cell { float f; };
        struct Unused { float f; };
        typedef struct Named { char c; } Alias;
        #pragma rs export_type(Alias)
        const int limit = 3;
        static int hidden;
        struct Outer *outer;
        enum Mode { FAST } mode;
        void declared(void);
        void second(struct Cell cell) {}
        void init(void) {}
        static void helper(void) {}
        void __attribute__((overloadable)) set(int i) {}
        void __attribute__((overloadable)) set(float f) {}
    """)
    assert [variable.name for variable in script.variables] == ["limit", "outer", "mode"]
    assert [function.name for function in script.invokables] == ["second", "set", "set"]
    assert [record.name for record in script.structs] == ["Inner", "Outer", "Cell", "Named"]
    assert script.init.name == "init"


@pytest.mark.parametrize(
    ("declaration", "code"),
    [
        ("void *v;", "exported-pointer"),
        ("int **v;", "exported-pointer"),
        ("int (*v)[2];", "exported-pointer"),
        ("int (*v)(void);", "exported-pointer"),
        ("int v[2][2];", "exported-array"),
        ("int *v[2];", "exported-array"),
        ("uchar3 v[2];", "exported-array"),
        ("struct S { float3 f[2]; } v;", "exported-array"),
        ("struct S { int n; int rest[]; } v;", "exported-array"),
        ("union U { int i; } v;", "exported-union"),
        ("struct S { union U { int i; } u; } v[2];", "exported-union"),
        ("struct { int i; } v;", "untagged-struct"),
        ("struct S { int i : 2; } v;", "exported-bit-field"),
        ("struct S { struct S *next; } v;", "pointer-in-struct"),
        ("struct S { struct T { int *p[2]; } t; } *v;", "pointer-in-struct"),
        ("struct S *v;", "unexportable-type"),
        ("long double v;", "unexportable-type"),
        ("const int v;", "constant-without-value"),
        ("struct S { int i; } v = {1};", "struct-initializer"),
        ("rs_matrix2x2 v = {{1}};", "struct-initializer"),
    ],
)
def test_only_exported_variables_are_restricted(declaration, code):
    assert get_codes(declaration) == [code]
    assert get_codes("static " + declaration) == []


def test_exportable_variable_types_are_accepted():
    assert_diagnostics("""
        bool b; char c; ulong u; half h; double d; long4 l; rs_matrix4x4 m; rs_sampler s;
        float3 one[1]; float3 *many; const float table[] = {1, 2}; int2 pair = {1, 2}; int *null = 0;
    """)


def test_invalid_struct_is_reported_once_at_definition():
    assert_diagnostics("""
        typedef struct { int i; } Cell; // untagged-struct
        Cell a, b[2], *c;
        Cell RS_KERNEL k(Cell in) { return in; }
        void f(Cell cell) {}
    """)


def test_clang_error_suppresses_further_diagnostics():
    for source in (
        "Missing f(Missing *v) { return 0; }",
        "const Missing v;",
        "void RS_KERNEL k(Missing context) {}",
    ):
        result = check_source(source)
        assert {diagnostic.span.text for diagnostic in result.diagnostics} == {"Missing"}
        assert result.script is None


def test_invalid_function_signatures_are_rejected():
    assert_diagnostics("""
        struct Link { int *next; };
        float a(float v, int *p) { return v; } // invokable-result
        void b(int n, int *p) {} // invokable-pointer
        void c(int n, float v[2]) {} // array-parameter
        void d(float v[]); // array-parameter
        void e(struct Link link) {} // pointer-in-struct
        void f(int *out, const struct Link *link) {} // pointer-in-struct
        struct Link g(void); // pointer-in-struct
        static struct Link h(struct Link link, float v[2]) { return link; }
        int init(int seed) { return 0; } // init-signature
        void root() {} // graphics-root
        static void rsMine(void) {} // reserved-prefix
    """)
    assert get_codes("void rsMine(void) {}", allow_rs_prefix=True) == []


def test_general_rules_apply_to_static_code():
    assert_diagnostics("""
        struct Many { struct Inner { rs_type types[2]; } inner; };
        struct One { rs_type type; };
        static char fits[4294967295u];
        static int large[1073741824]; // variable-too-large
        static void f(int4 i, struct Many *many, struct One *one) {
            union Shared { struct One one; int i; } shared[2]; // handle-in-union
            many[0] = many[1]; // handle-array-copy
            one[0] = one[1];
            uint4 u = (uint4)i; // vector-cast
            long2 l = (long2)i; // vector-cast
            int4 same = (int4)i;
            float4 splat = (float4)1;
        }
    """)


def test_calling_an_undeclared_function_is_an_error():
    assert (
        check_source(
            "void f(void) { missing(); }", warnings=("no-error", "no-everything"), silent=True
        ).script
        is None
    )


def test_filterscript_rejects_pointers_and_wide_types():
    assert_diagnostics(
        """
        struct Unused { double d; int *p; };
        int *cells; // filterscript-pointer
        static struct Wide { long2 l; } wide; // filterscript-width
        ulong allowed;
        void old(int *out) {} // filterscript-pointer
        static double twice(float v); // filterscript-width
        float RS_KERNEL k(float in) {
            double d = 1.0; // filterscript-width
            in = in * 2.0 + 1.0; // filterscript-width
            in += 1L; // filterscript-width
            int now = rsUptimeMillis();
            return *&in;
        }
        """,
        name="script.fs",
    )
    assert validate_source("", name="script.fs").relaxed
    assert fix_source("float f = 0.5;", name="script.fs") == "float f = 0.5f;"


@pytest.mark.parametrize(
    ("other", "conflicting"),
    [
        ("struct I { int i; }; struct S { float a[2]; struct I b; } *other;", []),
        ("struct I { int i; }; static struct S { char c; } hidden;", []),
        ("struct I { int i; }; struct S { float a[3]; struct I b; } s;", ["S"]),
        ("struct I { int i; }; struct S { int a[2]; struct I b; } s;", ["S"]),
        ("struct I { int i; }; struct S { float c[2]; struct I b; } s;", ["S"]),
        ("struct I { int i; }; struct S { float a[2]; } s;", ["S"]),
        ("struct J { int i; }; struct S { float a[2]; struct J b; } s;", ["S"]),
        ("struct I { uint i; }; struct S { float a[2]; struct I b; } s;", ["I"]),
    ],
)
def test_conflicting_struct_definitions_are_reported(other, conflicting):
    first = validate_source("struct I { int i; }; struct S { float a[2]; struct I b; } s;")
    diagnostics = find_conflicts(
        collect_definitions(first) + collect_definitions(validate_source(other, name="other.rs"))
    )
    assert [(d.span.file.name, d.span.text) for d in diagnostics] == [
        ("other.rs", name) for name in conflicting
    ]


def test_deeply_nested_structs_are_exported():
    chain = "".join(f"struct S{n + 1} {{ struct S{n} inner; }};" for n in range(600))
    assert len(validate_source(f"struct S0 {{ int i; }}; {chain} struct S600 v;").structs) == 601


def test_compound_assignment_rejects_pointer_operand():
    for store in ("*p += p", "p -= p"):
        assert "invalid-operands" in get_codes(f"static void f(int *p) {{ {store}; }}")
