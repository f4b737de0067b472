"""Pointers, arrays, structs and their initializers."""

import struct

import numpy as np
from language.cases import LanguageCase, pack_digits, parametrize_cases, wrap_signed

CASES = {
    "pointers to locals": LanguageCase(
        """int a = v, b = 7, *p = v & 1 ? &a : &b, **pp = &p;
        **pp += 100; swap(&a, &b);
        return DIGITS(a, b, p == &a, !p);""",
        lambda v: pack_digits(7, v + 100, 1) if v & 1 else pack_digits(107, v),
        "static void swap(int *a, int *b) { int t = *a; *a = *b; *b = t; }",
    ),
    "pointers to globals or locals": LanguageCase(
        "int own[2] = {v, 2 * v}; const int *p = v & 2 ? own : v & 4 ? shared : last - 1; return p[v & 1];",
        lambda v: ([v, 2 * v] if v & 2 else [5, 6] if v & 4 else [6, 7])[v & 1],
        "int shared[3] = {5, 6, 7}; static int *last = &shared[2];",
    ),
    "pointer arithmetic": LanguageCase(
        """short a[8], *p = a, *end = a + 8;
        while (p < end) { *p = v + (p - a); p++; }
        p -= 3; --p;
        return DIGITS(*p--, (v & 3)[a], (char *)end - (char *)a, *(short *)((void *)a + 2));""",
        lambda v: pack_digits(v + 4, v + (v & 3), 16, v + 1),
    ),
    "pointers through integers": LanguageCase(
        "int a[4] = {1, 2, 3, 4}; size_t at = (size_t)a + 4 * (v & 3); return *(int *)at + 10 * (at % 4);",
        lambda v: (v & 3) + 1,
    ),
    "bytes of a value": LanguageCase(
        "float x = v; uchar *p = (uchar *)&x; p[v & 1] = 0x55; return *(uint *)&x;",
        lambda v: struct.unpack("<I", struct.pack("<f", v))[0] | 0x55 << 8 * (v & 1),
    ),
    "arrays of arrays": LanguageCase(
        """int a[3][4], (*row)[4] = a + (v & 1);
        for (int i = 0; i < 12; i++) a[i / 4][i % 4] = i * v;
        return row[1][v & 3] + 1000 * sizeof *row;""",
        lambda v: (4 * (v % 2 + 1) + v % 4) * v + 16000,
    ),
    "insertion sort": LanguageCase(
        """int a[9];
        for (int i = 0; i < 9; i++) {
            int j = i, item = (v * i * i + 7 * i) & 63;
            for (; j > 0 && a[j - 1] > item; j--) a[j] = a[j - 1];
            a[j] = item;
        }
        return DIGITS(a[0], a[3], a[5], a[8]);""",
        lambda v: pack_digits(*np.sort([(v * i * i + 7 * i) & 63 for i in range(9)])[[0, 3, 5, 8]]),
    ),
    "a large local": LanguageCase(
        "int a[6000]; a[(v + 9) * 80] = v; a[5999] = 3; return a[(v + 9) * 80] + a[5999 - (v & 1)];",
        lambda v: v + 3 * (v % 2 == 0),
    ),
    "variable-length arrays": LanguageCase(
        """int n = (v & 7) + 1, a[n], b[n++][3];
        for (int i = 0; i < n - 1; i++) { a[i] = i; b[i][2] = v; }
        return DIGITS(a[n - 2], b[n - 2][2], sizeof a, sizeof b);""",
        lambda v: pack_digits(v & 7, v, 4 * (v % 8 + 1), 12 * (v % 8 + 1)),
    ),
    "variable-length parameters and typedefs": LanguageCase(
        """int n = (v & 3) + 1;
        typedef int Row[n];
        Row m[n];
        for (int i = 0; i < n * n; i++) m[i / n][i % n] = i;
        return trace(n, m) + 1000 * sizeof(Row);""",
        lambda v: np.trace(np.arange((v % 4 + 1) ** 2).reshape(v % 4 + 1, -1)) + 4000 * (v % 4 + 1),
        "static int trace(int n, int m[n][n]) { int sum = 0; while (n--) sum += m[n][n]; return sum; }",
    ),
    "variable-length arrays are freed at block exit": LanguageCase(
        "long sum = 0; for (int i = 0; i < 40; i++) { int a[1000 + v]; a[i] = i; sum += a[i]; } return sum;",
        lambda v: 780,
    ),
    "variable-length arrays are freed by a backward goto": LanguageCase(
        """long sum = 0; int i = 0; again: { int a[1000 + v]; a[i] = i; sum += a[i];
        } if (++i < 40) goto again; return sum;""",
        lambda v: 780,
    ),
    "lengths from constants": LanguageCase(
        "const int n = 2 * SIDE + 1; int a[n]; a[v & 3] = v; return a[v & 3] + sizeof a + sizeof wide;",
        lambda v: v + 20 + 8,
        "static const int SIDE = 2; static int wide[SIDE];",
    ),
    "structs are copied": LanguageCase(
        """Outer a = {1, {{2, 3}, 4.5}}, b = a, c;
        b.inner.at[v & 1] = v;
        c = a = changed(b);
        return DIGITS(c.tag + b.tag, c.inner.at[0], (v & 2 ? a : b).tag, changed(a).inner.at[1]);""",
        lambda v: pack_digits(3, 2 if v & 1 else v, 2 if v & 2 else 1, v if v & 1 else 3),
        """typedef struct { char tag; struct { short at[2]; double weight; } inner; } Outer;
        static Outer changed(Outer o) { o.tag++; return o; }""",
    ),
    "self-referential struct assignment": LanguageCase(
        "P p = {v, 1}; p = (P){p.y, p.x}; p = flipped(&p); p = flipped(&p); return DIGITS(p.x, p.y, 0, 0);",
        lambda v: pack_digits(1, v),
        "typedef struct { int x, y; } P; static P flipped(P *p) { P q = {p->y}; q.y = p->x; return q; }",
    ),
    "large structs": LanguageCase(
        "Big a = {0}; a.at[v + 9] = v; Big b = a; a.at[v + 9] = 0; return b.at[v + 9] + b.at[99];",
        lambda v: v,
        "typedef struct { int at[100]; } Big;",
    ),
    "packed structs": LanguageCase(
        """P a[2] = {{1, v, 2.5, {3, 4}}, {5, -v, 6.5, {7, 8}}}, *p = &a[v & 1];
        p->i += 1;
        return DIGITS(sizeof a, p->i, 2 * p->d, p->pair.y);""",
        lambda v: pack_digits(42, 1 - v, 13, 8) if v & 1 else pack_digits(42, v + 1, 5, 4),
        "typedef struct __attribute__((packed)) { char c; int i; double d; float2 pair; } P;",
    ),
    "packed globals": LanguageCase(
        "return DIGITS(all[v & 1].i, all[v & 1].l, sizeof(Q), __builtin_offsetof(Q, i));",
        lambda v: pack_digits(*[(2, 3), (5, 6)][v & 1], 13, 1),
        """#pragma pack(push, 1)
        typedef struct { char c; int i; long l; } Q;
        #pragma pack(pop)
        static Q all[2];
        void init(void) { all[0] = (Q){1, 2, 3}; all[1] = (Q){4, 5, 6}; }""",
    ),
    "unions": LanguageCase(
        """union { long whole; int halves[2]; struct { uchar low, next; }; float real; } u = {v};
        u.next = 1; u.halves[1] ^= 2;
        return u.whole;""",
        lambda v: (v & ~0xFF00 | 0x100) ^ 2 << 32,
    ),
    "enums": LanguageCase(
        "enum Kind k = v & 1 ? B : C; k++; return DIGITS(k, A, sizeof k, D >> 33);",
        lambda v: pack_digits(0 if v & 1 else 11, -2, 4, 2),
        "enum Kind { A = -2, B, C = 10 }; enum { D = 1L << 34 };",
    ),
    "bit-fields": LanguageCase(
        """struct { uint a : 3; int b : 5; uint : 0; bool c : 1; long d : 40; } s = {v, v, v, -v};
        s.a += 6; s.d <<= 33;
        return DIGITS(s.a - 8 < 0, s.a, s.b++, s.c) + s.d + (s.b = 17);""",
        lambda v: pack_digits(1, (v + 6) % 8, wrap_signed(v, 5), v != 0) + wrap_signed(-v << 33, 40) - 15,
    ),
    "bit-fields in static data": LanguageCase(
        "return DIGITS(flags[v & 1].a, flags[v & 1].b, flags[v & 1].c, sizeof flags);",
        lambda v: pack_digits(*[(5, -300, 0), (0, 0, 9)][v & 1], 8),
        "static const struct { uint a : 3; int b : 11; uint c : 4; } flags[] = {{5, -300}, {.c = 9}};",
    ),
    "flexible array members": LanguageCase(
        """int storage[4] = {3, v, 5, 6}; struct List *l = (void *)storage;
        return l->items[(v & 1) * 2] + sizeof *l;""",
        lambda v: (6 if v & 1 else v) + 4,
        "struct List { int count, items[]; };",
    ),
    "designators and elided braces": LanguageCase(
        """int a[] = {[2] = v, 4, [0] = 1, [5] = 9, 9};
        struct { int x; struct { int y, z[2]; } in; } s[2] = {1, 2, 3, 4, [1].in.z[1] = v, [0].x = 8};
        return DIGITS(a[(v + 14) % 7], sizeof a, s[v & 1].in.z[1], s[v & 1].x);""",
        lambda v: pack_digits([1, 0, v, 4, 0, 9, 9][v % 7], 28, *((v, 0) if v & 1 else (4, 8))),
    ),
    "initializers run on every iteration": LanguageCase(
        """int n = 0; for (int i = 0; i < 3; i++) { int a[3] = {v}, b = {2}; a[i] += b; n += a[0] + a[1];
        } return n;""",
        lambda v: 3 * v + 4,
    ),
    "strings": LanguageCase(
        r"""char text[8] = "a\n" "\x7f\377", exact[2] = "hi"; text[5] = v;
        return DIGITS(text[v & 7], exact[v & 1], names[v & 1][1], sizeof "abc" + __func__[0]);""",
        lambda v: pack_digits([97, 10, 127, -1, 0, v, 0, 0][v & 7], b"hi"[v & 1], b"nw"[v & 1], 4 + ord("f")),
        'static const char *names[] = {"one", "two"};',
    ),
    "compound literals": LanguageCase(
        """int *p = (int[]){v, 2, 3}, *one = &(int){v};
        p[1] += ++*one;
        return DIGITS(p[v & 1], sum(&(P){.y = v, .x = 1}), ((P){4, 5}.y), persistent[v & 1]);""",
        lambda v: pack_digits(v + 3 if v & 1 else v, v + 1, 5, 6 + v % 2),
        """typedef struct { int x, y; } P;
        static int *persistent = (int[]){6, 7};
        static int sum(const P *p) { return p->x + p->y; }""",
    ),
    "static initializers": LanguageCase(
        "return DIGITS(ring[v & 1].next->value, *inside, scaled, corner[v & 1].y);",
        lambda v: pack_digits(1 if v & 1 else 2, 2, 6, 3 if v & 1 else 2),
        """static struct Link { int value; struct Link *next; } ring[2] = {{1, ring + 1}, {2, &ring[0]}};
        static int *inside = &ring[1].value;
        static const float third = 1 / 3.0f, scaled = 2 * M_PI + (third > 0 ? third : 9);
        static const float2 corner[] = {{1, 2}, 3 * (float2){1, 1}};""",
    ),
}


@parametrize_cases(CASES)
def test_data_access_matches_reference(case, load_script, device):
    case.assert_results(load_script, device)


def test_cell_pointer_can_index_whole_allocation(load_script):
    instance = load_script(
        "void root(const int *in, int *out, uint32_t x, uint32_t y) { *out = in[y ? -5 : 5] + in[-(long)x]; }"
    )
    array = np.arange(10, dtype=np.int32).reshape(2, 5)
    np.testing.assert_array_equal(instance.root(array), array[::-1] + array[:, :1])
