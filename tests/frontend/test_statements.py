import pytest
from frontend.trees import format_body, parse_snippet, parse_valid

from rsfront.syntax import tree
from rsfront.syntax.walk import walk_tree


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("int a, b = n;;", "int a; int b = n;"),
        ("int a[2]; static int b; extern int c; int g(int);", "int[2] a; static int b;"),
        ("struct T { int a[2]; } t; enum { A = 3 } e = A;", "struct T t; uint e = <uint>3:int;"),
        ("if (n) return; else { n++; }", "if n return -; else {n++;}"),
        ("if (n);", "if n {} else -"),
        ("while (n) break;", "loop(n; -) break;"),
        ("do continue; while (n);", "do(n; -) continue;"),
        ("for (;;);", "loop(-; -) {}"),
        ("for (n++;;);", "{n++; loop(-; -) {}}"),
        ("for (; n++;);", "loop(n++; -) {}"),
        ("for (;; n++);", "loop(-; n++) {}"),
        ("for (int i, j; i; j++) n;", "{int i; int j; loop(i; j++) n;}"),
        ("\n#pragma unroll\nwhile (n);", "loop(n; -) {}"),
        (
            "switch (n) { case 1: case 1 + 1: n++; case 5 ... 'a': break; default:; }",
            "switch n {case(1, 1): case(2, 2): n++; case(5, 97): break; default:}",
        ),
        ("switch ((uint)n) case -1: n++;", "switch (uint)n {case(4294967295, 4294967295): n++;}"),
        ("switch (n) while (n) case 1: n--;", "switch n {loop(n; -) {case(1, 1): n--;}}"),
        ("again: if (n) goto again;", "again: if n goto again; else -"),
        ('__asm__("nop");', "unsupported(inline assembly);"),
        ("int a[n][n + 1];", "lengths(n, (n + 1:int)); int[*][*] a;"),
        ("typedef int T[n++]; T a; const T b;", "lengths(n++); int[*] a; int[*] b;"),
        ("const int m = 3; int a[m];", "int m = 3:int; lengths(m); int[*] a;"),
        ("int (*p)[n] = 0;", "lengths(n); int[*] * p = <int[*] *>0:int;"),
        ("int a[n]; sizeof a;", "lengths(n); int[*] a; sizeof(int[*]);"),
        ("sizeof(float[n]);", "({lengths(n); sizeof(float[*]);});"),
        ("(int (*)[n])0;", "({lengths(n); (int[*] *)0:int;});"),
    ],
)
def test_statement_decodes_to_expected_tree(source, expected):
    assert format_body(f"void f(int n) {{ {source} }}") == expected


def test_variable_array_type_is_shared_by_all_uses():
    function = parse_valid("static int f(int n, const int a[n][n + 1]) { return a[1][2]; }").functions[0]
    array_bounds, result = function.body.statements
    row = function.parameters[1].type.target
    assert row in dict(array_bounds.bounds)
    assert result.value.base.operand.type is row


def test_consecutive_cases_do_not_count_as_nesting():
    cases = "".join(f"case {i}:" for i in range(1500))
    switch = (
        parse_valid(f"void f(int n) {{ switch (n) {{ {cases} break; }} }}").functions[0].body.statements[0]
    )
    assert [label.values[0] for label in switch.body.statements[:-1]] == list(range(1500))


@pytest.mark.parametrize(
    "source",
    ["return n" + " + n" * 900 + ";", "if (n) n++; else " * 900 + ";"],
    ids=["sum", "else-if"],
)
def test_nesting_within_limit_is_fully_decoded(source):
    nodes = list(walk_tree(parse_valid(f"int f(int n) {{ {source} }}").functions[0].body))
    assert sum(isinstance(node, tree.BinaryExpr | tree.If) for node in nodes) == 900


@pytest.mark.parametrize(
    "source",
    [
        "int f(int n) { return n" + " + n" * 9000 + "; }",
        "int f(int n) { return " + "(int)" * 4000 + "n; }",
        "void f(int n) { " + "if (n) n++; else " * 1200 + "; }",
        "int v = 1" + " + 1" * 2000 + ";",
        "int v = " + "(" * 3000 + "1" + ")" * 3000 + ";",
        "int " + "*" * 9000 + "v;",
        "int v = " + "!" * 300_000 + "1;",
    ],
    ids=["sum", "casts", "else-if", "global", "brackets", "pointers", "endless"],
)
def test_nesting_beyond_limit_is_reported_at_its_line(source):
    [error] = [d for d in parse_snippet(f"\n\n{source}").diagnostics if d.severity == "error"]
    assert (error.code, error.span.file.get_position(error.span.start)[0]) == ("too-deep", 3)


def test_long_comments_strings_and_tables_are_not_deep():
    ruler, macros = "-" * 20000, "".join(f"#define M{i} (-{i})\n" for i in range(6000))
    unit = parse_valid(
        f'/* {ruler} */ // {ruler}\n{macros} char s[] = "{ruler}"; int t[] = {{{"-1," * 11000}}};'
    )
    assert [variable.type.length for variable in unit.variables] == [20001, 11000]
