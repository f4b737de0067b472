"""Scalar and vector arithmetic."""

import itertools

import numpy as np
import pytest
from language.cases import LanguageCase, divide_truncating, pack_digits, parametrize_cases, wrap_signed

half = np.float16

CASES = {
    "promotion": LanguageCase(
        "uchar a = 200; char b = v; return DIGITS(a + a, -a >> 4, b < 1u, (ushort)b > b) + (b < 1L) + ~a;",
        lambda v: pack_digits(400, -13, v == 0, v < 0) + (v < 1) - 201,
    ),
    "compound assignment works in the wider type": LanguageCase(
        """uchar a = 200; char b = v; int c = v; short d = -v;
        a /= -3; b *= 9; c *= 1.5; d >>= 1L; c %= 1L << 32;
        return DIGITS(a, b, c, d);""",
        lambda v: pack_digits(-66 % 256, wrap_signed(9 * v, 8), int(1.5 * v), -v >> 1),
    ),
    "increment and decrement": LanguageCase(
        """uchar a = v; float x = v; half h = v; bool b = v; a--; x++; --h; b--;
        return DIGITS(a++, x--, h, b);""",
        lambda v: pack_digits((v - 1) % 256, v + 1, v - 1, v == 0),
    ),
    "bool": LanguageCase(
        "bool a = v * 256, b = v / 100.0f, c = (long)v << 32, d = 1; d += v; return DIGITS(a, b, c, d);",
        lambda v: pack_digits(v != 0, v != 0, v != 0, v != -1),
    ),
    "64-bit integers": LanguageCase(
        """ulong a = v * 0x9e3779b97f4a7c15ul; long b = a;
        return (a / 1000003 ^ b % (v | 1)) + (a >> 40) + (b >> 50);""",
        lambda v: (
            lambda a, b: (a // 1000003 ^ b - divide_truncating(b, v | 1) * (v | 1)) + (a >> 40) + (b >> 50)
        )(v * 0x9E3779B97F4A7C15 % 2**64, wrap_signed(v * 0x9E3779B97F4A7C15, 64)),
    ),
    "a literal without f is a double": LanguageCase(
        "float x = v; return (long)(x * 0.1 * 1e16) - (long)(x * 0.1f * 1e16);",
        lambda v: int(v * 0.1 * 1e16) - int(float(np.float32(v) * np.float32(0.1)) * 1e16),
    ),
    "half rounds at each step": LanguageCase(
        "half a = v, b = 0.1f; return (a * b + (half)3) / (half)7 * 1e6f;",
        lambda v: np.float32((half(v) * half(0.1) + half(3)) / half(7)) * np.float32(1e6),
    ),
    "NaN is unordered and true": LanguageCase(
        "float n = (v - v * 1.0f) / 0; return DIGITS(n < v || n >= v || n == n, n != n, !n, n ? 1 : 0);",
        lambda v: pack_digits(0, 1, 0, 1),
    ),
    "the data model": LanguageCase(
        "char c = 128 + (v & 1); return DIGITS(sizeof(long), sizeof(size_t), sizeof(void *), c);",
        lambda v: pack_digits(8, 8, 8, v % 2 - 128),
    ),
    "GNU builtins": LanguageCase(
        """int a[2] = {v, 1}, b[2];
        __builtin_memcpy(b, a, sizeof a); __builtin_memset(a, 1, 4);
        if (__builtin_expect(v > 1000, 0)) __builtin_unreachable();
        return DIGITS(b[0], a[0] == 0x01010101, huge > v && odd != odd, __builtin_popcount(v));""",
        lambda v: pack_digits(v, 1, 1, (v % 2**32).bit_count()),
        'static const float huge = __builtin_inff(), odd = __builtin_nanf("");',
    ),
    "lanes are not promoted": LanguageCase(
        "uchar4 a = {200, 100, v, 255}; a = (a + a) / (uchar)2; a += (uchar4)1; return LANES(a);",
        lambda v: pack_digits(73, 101, 2 * v % 256 // 2 + 1, 128),
    ),
    "signed lanes": LanguageCase(
        "char4 a = {v, -128, 127, -7}; a = -a; a.zw = a.zw / (char)2 >> 1; return LANES(~a);",
        lambda v: pack_digits(v - 1, 127, 31, -2),
    ),
    "scalar operand converts to the lane type": LanguageCase(
        """float4 a = 2; a = 1 - a * 0.25 + v; a /= 0.5; int4 b = 7 % (int4){1, 2, 4, 5} << (v & 1);
        return LANES(a) + LANES(b);""",
        lambda v: pack_digits(*(2 * v + 1 + (rest << v % 2) for rest in (0, 1, 3, 2))),
    ),
    "vector comparison": LanguageCase(
        """float4 a = {0, 5, 10, v}; uchar4 b = {0, 200, 3, v}; double4 c = v;
        int4 p = a < (float4)v; char4 q = b >= (uchar4)3; long4 r = c == (double4){1, 2, 3, v};
        return LANES(p) + 2 * LANES(q) + 4 * LANES(r);""",
        lambda v: (
            -pack_digits(v > 0, v > 5, v > 10)
            - 2 * pack_digits(0, 1, 1, v % 256 >= 3)
            - 4 * pack_digits(v == 1, v == 2, v == 3, 1)
        ),
    ),
    "vector literals": LanguageCase(
        """int4 a = {v, 2}, b = (int4)(1, 2, 3, v), c = (int4){1, 2, 3, 4} * v, d = {0};
        return LANES(a) + LANES(b) + LANES(c) + LANES(d);""",
        lambda v: pack_digits(3 * v, 2 + 3 * v, 4 * v, 5 * v),
    ),
    "swizzles of swizzles": LanguageCase(
        """int4 a = {1, 2, 3, v};
        a.wzyx.xy = a.rg; a.hi.lo += 10; a.even = a.odd.yx * 2; a.s1++; a.S03.y -= v;
        return LANES(a);""",
        lambda v: pack_digits(2, 3, 4, 1 - v),
    ),
    "swizzles in macros and memory": LanguageCase(
        """struct { char pad; short4 at[2]; } s = {0, {{1, 2, 3, 4}, {5, 6, 7, 8}}};
        short4 *p = s.at + (v & 1);
        FLIP(*p, x, w); p->yz *= (short)2; FLIP(s.at[0], g, b);
        return LANES(*p);""",
        lambda v: pack_digits(8, 12, 14, 5) if v & 1 else pack_digits(4, 6, 4, 1),
        "#define FLIP(vector, a, b) (vector).a##b = (vector).b##a",
    ),
    "a target is evaluated once": LanguageCase(
        "int4 a[2] = {0}; int i = 0; a[i++].zx += (int2){v, 5}; return LANES(a[0]) + 100 * i;",
        lambda v: pack_digits(105, 0, v),
    ),
    "lanes by index": LanguageCase(
        "int4 a = {1, 2, 3, 4}; a[v & 3] += 10; ((int *)&a)[3] += a.wzyx[v & 1]; return LANES(a);",
        lambda v: pack_digits(1, 2, 3, 4) + 10 * 1000 ** (v & 3) + pack_digits(0, 0, 0, 3 if v & 1 else 4),
    ),
    "3-vectors are padded to four lanes": LanguageCase(
        """int3 a[2] = {{1, 2, 3}, {4, 5, v}}; a[0].hi = (int2){7, 8};
        return DIGITS(sizeof a, ((int *)a)[6], a[0].z, a[0].zzyx.w);""",
        lambda v: pack_digits(32, v, 7, 1),
    ),
    "stores to lanes of a const vector": LanguageCase(
        "const int4 a = {1, 2, 3, 4}; a.x = v; a.zw += 10; return LANES(a) + raised(a);",
        lambda v: pack_digits(v + 3, 2, 13, 14),
        "static int raised(const int4 p) { p.y++; return p.y; }",
    ),
    "bit counts": LanguageCase(
        """return DIGITS(__builtin_clz(v | 1), __builtin_ctz(v | 256), __builtin_popcountl(v),
        __builtin_bswap32(v) >> 24);""",
        lambda v: pack_digits(
            32 - ((v | 1) % 2**32).bit_length(),
            ((v | 256) & -(v | 256)).bit_length() - 1,
            (v % 2**64).bit_count(),
            v % 256,
        ),
    ),
}


@parametrize_cases(CASES)
def test_arithmetic_matches_reference(case, load_script, device):
    case.assert_results(load_script, device)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_every_swizzle_works_as_rvalue_and_lvalue(width, load_script):
    values = [lanes for count in (1, 2, 3, 4) for lanes in itertools.product(range(width), repeat=count)]
    targets = [lanes for lanes in values if len(set(lanes)) == len(lanes)]

    def format_swizzle(lanes):
        letters = ["xyzw", "rgba", "0123"][sum(lanes) % 3]
        return "s" * letters.isdigit() + "".join(letters[lane] for lane in lanes)

    vector = np.array([1, 2, 3, 4], np.int32)
    lines, expected = [], []
    for lanes in values:
        lines.append(f"b = 0; b.{'xyzw'[: len(lanes)]} = a.{format_swizzle(lanes)};")
        expected.append([*vector[list(lanes)], 0, 0, 0][:4])
    for lanes in targets:
        lines.append(
            f"c = a; c.{format_swizzle(lanes)} = -in.{'xyzw'[: len(lanes)]}; b = 0; b.{'xyzw'[:width]} = c;"
        )
        expected.append(
            [-vector[lanes.index(i)] if i in lanes else vector[i] * (i < width) for i in range(4)]
        )
    instance = load_script(
        f"""int *results;
        #define KEEP(i) results[i] = b.x + 10 * b.y + 100 * b.z + 1000 * b.w;
        void RS_KERNEL swizzle(int4 in) {{
            int{width} a = in.{"xyzw"[:width]}, c; int4 b;
            {" ".join(f"{line} KEEP({i})" for i, line in enumerate(lines))}
        }}"""
    )
    instance.results = np.zeros(len(lines), np.int32)
    instance.swizzle(vector[None])
    np.testing.assert_array_equal(instance.results, np.array(expected) @ [1, 10, 100, 1000])
