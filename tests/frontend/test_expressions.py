"""Each form of expression. The expected trees follow from C99's rules."""

import pytest
from frontend.trees import format_body, get_text, parse_valid

from rsfront.syntax import tree
from rsfront.syntax.walk import walk_tree

TEMPLATE = """
#define PASTE(a, b) a##b
#define LANES(v, names) v.names
#define RED(v) v.PASTE(r, g)
enum { MINUS = -2, NEXT };
enum { HUGE = 0xFFFFFFFFFFFFFFFFul };
struct S { char c; struct { int i; union { float f; short h; }; }; };
static int twice(int a) { return 2 * a; }
void f(int i, uint u, uchar c, float x, half h, float4 v, float3 t, float4 *p, struct S *s, int (*g)(int),
       int row[3]) { %s; }
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("1", "1:int"),
        ("0xFFFFFFFF", "4294967295:uint"),
        ("18446744073709551615ul", "18446744073709551615:ulong"),
        ("1ll", "1:long"),
        ("0.1", "0.1:double"),
        ("0.1f", "0.10000000149011612:float"),
        (r"'\xff'", "-1:int"),
        ("NEXT", "-1:int"),
        ("HUGE", "18446744073709551615:ulong"),
        ("RS_KIND_PIXEL_A", "8:int"),
        ("true", "1:int"),
        ("NULL", "(void *)0:int"),
        (
            r'"a\0" "\n\\\"é\x7f1"[0]'.replace(r"\x7f1", r"\1771"),
            r"""<char *>b'a\x00\n\\"\xc3\xa9\x7f1':char[10][0:int]""",
        ),
        ('"??/n"', "<char *>b'??/n':char[5]"),
        ("__func__", "<const char *>b'f':char[2]"),
        ("sizeof t + _Alignof(double4)", "(16:ulong + 32:ulong)"),
        ("sizeof row", "8:ulong"),
        ("__builtin_offsetof(struct S, h)", "8:ulong"),
        ("i + u", "(<uint>i + u)"),
        ("c << c", "(<int>c << <int>c)"),
        ("x * 2.0", "(<double>x * 2.0:double)"),
        ("h + h", "(h + h)"),
        ("v * 2", "(v * <float4><float>2:int)"),
        ("c += 1.5f", "(c += 1.5:float)"),
        ("i PASTE(>>, =) 1", "(i >>= 1:int)"),
        ("(i, -x) || !~i", "((i , (-x)) || (!(~i)))"),
        ("i++ - --u", "(<uint>i++ - --u)"),
        ("i ? c : x", "(i ? <float><int>c : x)"),
        ("(float)x", "(float)x"),
        ("(int4)1", "(int4)1:int"),
        ("v.wzyx", "v.3210"),
        ("v.bgr.S20", "v.210.20"),
        ("v.lo + v.odd", "(v.01 + v.13)"),
        ("t.hi + t.even", "(t.23 + t.02)"),
        ("LANES(v, zy) = RED(v)", "(v.21 = v.01)"),
        ("p->y", "(*p).1"),
        ("v[i]", "v[i]"),
        ("i[row]", "row[i]"),
        ("*(row + 1)", "(*(row + 1:int))"),
        ("s->i + (*s).h", "((*s).i@4 + <int>(*s).h@8)"),
        ("twice(c)", "twice(<int>c)"),
        ("(twice)(i) + (&twice)(i) + (**twice)(i)", "((twice(i) + twice(i)) + twice(i))"),
        ("g(i) + (*g)(i)", "(g(i) + g(i))"),
        ("(*&g)(i)", "(*(&g))(i)"),
        ("g = twice", "(g = <int (int) *>twice)"),
        ('printf("", x, c)', "printf(<const char *><char *>b'':char[1], <double>x, <int>c)"),
        ("(float2){x, 1}", "(float2){0=x, 4=<float>1:int}"),
        ("({ int k = i; k; })", "({int k = i; k;})"),
        ("__extension__ i", "i"),
        ("_Generic(i, int: 1)", "unsupported(`_Generic`)"),
        ('L"a"', "<uint *>unsupported(a wide string)"),
    ],
)
def test_expression_decodes_to_expected_tree(source, expected):
    assert format_body(TEMPLATE % source) == f"{expected};"


@pytest.mark.parametrize("op", ["*", "/", "%", "+", "-", "<<", ">>", "&", "^", "|"])
def test_arithmetic_and_compound_assignment_operators_are_decoded(op):
    assert format_body(f"void f(int a) {{ a {op}= a {op} a; }}") == f"(a {op}= (a {op} a));"


@pytest.mark.parametrize("op", ["<", ">", "<=", ">=", "==", "!=", "&&", "||"])
def test_comparison_operators_are_decoded(op):
    assert format_body(f"int f(int a) {{ return a {op} a; }}") == f"return (a {op} a);"


def test_callee_is_the_resolved_overload():
    unit = parse_valid("float4 f(float4 v) { return fmax(v, 0.f); }")
    callee = unit.functions[0].body.statements[0].value.callee.function
    assert (str(callee.type), callee.builtin, callee.body) == ("float4 (float4, float)", True, None)


def test_prelude_constant_is_a_variable():
    unit = parse_valid("float f(void) { return M_PI; }")
    pi = unit.functions[0].body.statements[0].value.variable
    assert (pi.has_static_storage, pi.const, pi.initializer.value) == (True, True, 13176795 / 2**22)
    assert unit.variables == []


def test_macro_spans_map_to_argument_or_expansion():
    unit = parse_valid("#define SUB(a, b) (b - a * 2)\nint f(int one, int two) { return SUB(one, two) + 1; }")
    spans = [
        get_text(n.span) for n in walk_tree(unit.functions[0].body) if isinstance(n, tree.Name | tree.Literal)
    ]
    assert spans == ["two", "one", "SUB(one, two)", "1"]
    assert all(n.span.start <= n.span.end for n in walk_tree(unit.functions[0].body))


def test_unprototyped_call_converts_arguments():
    source = "static g(); int f(void) { return g(1.5f); } static g(a) float a; { return a; }"
    call = parse_valid(source).functions[0].body.statements[0].value
    assert [str(argument.type) for argument in call.arguments] == ["float"]
