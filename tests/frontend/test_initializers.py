"""Offsets and values are worked out from C99 6.7.8."""

import pytest
from frontend.trees import format_node, parse_valid

from rsfront.syntax import tree

TYPES = """
struct P { int x, y; };
struct Q { struct P p; int a[2]; char s[4]; };
struct B { int a : 3, : 2, b : 6; char c; };
struct A { int k; struct { int i; union { short h; int w; }; }; int z; };
union U { char c[4]; int i; };
"""


def decode_initializer(declaration):
    unit = parse_valid(f"{TYPES} void f(struct P given, float4 v) {{ {declaration}; }}")
    return unit.functions[0].body.statements[-1].variable.initializer


def get_leaf_value(value):
    while isinstance(value, tree.Cast):
        value = value.operand
    return value.variable.name if isinstance(value, tree.Name) else value.value


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("int a[] = {1, 2}", [(0, 1), (4, 2)]),
        ("int a[2] = {}", []),
        ("int a[2] = {1, 2, 3}", [(0, 1), (4, 2)]),
        ("int a[2][2] = {{1}, {2, 3}}", [(0, 1), (8, 2), (12, 3)]),
        ("int a[2][2] = {1, 2, 3}", [(0, 1), (4, 2), (8, 3)]),
        ("int a[2][2] = {1, {2}, {3}}", [(0, 1), (4, 2), (8, 3)]),
        ("int a[] = {[2] = 1, 2, [0] = 3}", [(8, 1), (12, 2), (0, 3)]),
        ("int a[2][2] = {[1] = {1}}", [(8, 1)]),
        ("int a[2][2] = {[0][1] = 1, 2}", [(4, 1), (8, 2)]),
        ("int a[2][2] = {1, 2, [0] = {3}}", [(0, 3)]),
        ("int a[2][2] = {1, 2, [0] = 3}", [(4, 2), (0, 3)]),
        ('struct Q q = {1, 2, 3, 4, "ab"}', [(0, 1), (4, 2), (8, 3), (12, 4), (16, b"ab")]),
        ("struct Q q = {given, 3}", [(0, "given"), (8, 3)]),
        ("struct Q q[1] = {given, 3}", [(0, "given"), (8, 3)]),
        ("struct Q q = {.a[1] = 1, 'x', .p.y = 2, 3}", [(12, 1), (16, 120), (4, 2), (8, 3)]),
        ("struct A a = {1, 2, 3, 4}", [(0, 1), (4, 2), (8, 3), (12, 4)]),
        ("struct A a = {.w = 1, 2, .i = 3}", [(8, 1), (12, 2), (4, 3)]),
        ("union U u = {1, 2}", [(0, 1), (1, 2)]),
        ("union U u[2] = {[0].i = 1, 2}", [(0, 1), (4, 2)]),
        ("union U u = {.i = 1, .c[3] = 2}", [(3, 2)]),
        ('char s[] = {"abc"}', [(0, b"abc")]),
        ('char s[2][3] = {"abc", {"d"}}', [(0, b"abc"), (3, b"d")]),
        ('const char *s[] = {"a", "b"}', [(0, b"a"), (8, b"b")]),
        ("float3 t[2] = {{1}, {2, 3, 4}}", [(0, 1), (16, 2), (20, 3), (24, 4)]),
        ("float4 w[2] = {v, {1}}", [(0, "v"), (16, 1)]),
    ],
)
def test_items_have_c99_offsets(declaration, expected):
    assert [
        (item.offset, get_leaf_value(item.value)) for item in decode_initializer(declaration).items
    ] == expected


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("float x = {1}", "<float>1:int"),
        ("float2 a[2] = {1, 2.f}", "{0=<float2><float>1:int, 8=<float2>2.0:float}"),
        ("struct B b = {1, 2, 3}", "{0(0, 3)=1:int, 0(5, 6)=2:int, 2=<char>3:int}"),
        ("struct B b = {.b = 1, .a = 2, .b = 3}", "{0(0, 3)=2:int, 0(5, 6)=3:int}"),
        ('char s[5] = "ab"', "b'ab':char[5]"),
        ('uchar s[2] = "abc"', "b'ab':uchar[2]"),
        ('struct Q q = {.s = "a"}', "{16=b'a':char[4]}"),
    ],
)
def test_items_are_converted_to_subobject_type(declaration, expected):
    assert format_node(decode_initializer(declaration)) == expected
