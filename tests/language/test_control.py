"""Statements and calls."""

import math

from language.cases import LanguageCase, parametrize_cases


def simulate_long_switch(v):
    start, n = {3: 0, 4: 30}.get(v, v * 7 & 31), 0
    for i in range(start, 30):
        if (n := n + i * i) % 3:
            return n
    return n + 5000 + (start < 30 or v == 4)


def count_collatz_steps(n):
    return 0 if n <= 1 else 1 + count_collatz_steps(3 * n + 1 if n % 2 else n // 2)


def compute_fibonacci(n):
    return n if n < 2 else compute_fibonacci(n - 1) + compute_fibonacci(n - 2)


def find_first_factors(v):
    return next((100 * i + j for i in range(2, 8) for j in range(2, 8) if i * j == v), -1)


CASES = {
    "loops": LanguageCase(
        """long sum = 0;
        for (int i = 0; i < v; i++) { if (i % 3 == 0) continue; if (i > 40) break; sum += i; }
        int n = v; do sum += 1000; while (--n > 50);
        while (v > 1) { v = v & 1 ? 3 * v + 1 : v / 2; sum += 100000; }
        return sum;""",
        lambda v: (
            sum(i for i in range(min(v, 41)) if i % 3)
            + 1000 * max(1, v - 50)
            + 100000 * count_collatz_steps(v)
        ),
    ),
    "continue in do-while jumps to the condition": LanguageCase(
        "int n = 0, i = 0; do { if (i & 1) continue; n++; } while (++i < v); return n;",
        lambda v: (max(v, 1) + 1) // 2,
    ),
    "return from nested loops": LanguageCase(
        """for (int i = 2; i < 8; i++) for (int j = 2; j < 8; j++) if (i * j == v) return 100 * i + j;
        return -1;""",
        find_first_factors,
    ),
    "short circuits": LanguageCase(
        "int n = 0; if (v > 3 && n++ == 0 && (v < 9 || (n += 10))) n += 100; return v & 1 ? n++, n : -n;",
        lambda v: (lambda n: n + 1 if v & 1 else -n)(0 if v <= 3 else 101 if v < 9 else 111),
    ),
    "switch falls through": LanguageCase(
        """int n = 0;
        switch (v) {
            case 1: n += 1;
            case 2: case -3: n += 10; break;
            default: n += 100;
            case 4: n += 1000; if (v & 1) break;
            case 10 ... 12: n += 10000;
        }
        return n;""",
        lambda v: {1: 11, 2: 10, -3: 10, 4: 11000, 10: 10000, 11: 10000, 12: 10000}.get(
            v, 1100 if v & 1 else 11100
        ),
    ),
    "switch in a loop": LanguageCase(
        """int n = 0;
        for (int i = 0; i < v; i++) {
            switch (i % 4) { int skipped; case 0: continue; case 1: break; case 2: if (i > 40) return -n; }
            n++;
        }
        return n;""",
        lambda v: sum(i % 4 > 0 for i in range(min(v, 42))) * (-1 if v > 42 else 1),
    ),
    "switch on wide and narrow values": LanguageCase(
        """switch ((long)v << 32) { case 1L << 32: return 1; case 0: return 2; }
        switch ((uchar)v) { case 255: return 3; case 2: switch (v) { case 2: break; } return 4; }
        switch ((uint)v) { case 0xfffffffe: return 5; }
        return 6;""",
        lambda v: {1: 1, 0: 2, -1: 3, 2: 4, -2: 5}.get(v, 6),
    ),
    "case labels inside a loop": LanguageCase(
        """if (v <= 0) return 0;
        int n = 0, iterations = (v + 2) / 3;
        switch (v % 3) { case 0: do { n++; case 2: n++; case 1: n++; } while (--iterations > 0); }
        return n;""",
        lambda v: max(v, 0),
    ),
    "goto out of loops": LanguageCase(
        """int i, j;
        for (i = 2; i < 8; i++) for (j = 2; j < 8; j++) if (i * j == v) goto found;
        return -1;
        found: return 100 * i + j;""",
        find_first_factors,
    ),
    "backward goto": LanguageCase(
        """int n = 0; again: if (v > 1) { int next = v & 1 ? 3 * v + 1 : v / 2; v = next; n++; goto again;
        } return n;""",
        count_collatz_steps,
    ),
    "goto into a loop and an else": LanguageCase(
        """int n = 0, i = 0;
        if (v & 1) goto middle;
        for (; i < v; i++) { n += 100; middle: n++; }
        if (v & 2) goto other;
        if (n >= 0) n += 10000; else { other: n += 20000; }
        return n;""",
        lambda v: (101 * max(v, 1) - 100 if v & 1 else 101 * max(v, 0)) + (20000 if v & 2 else 10000),
    ),
    "goto among cases": LanguageCase(
        """int n = 0;
        for (int i = 0; i < 3; i++) {
            switch ((v + i) & 3) {
                case 0: n += 1; goto shared;
                case 1: continue;
                case 2: shared: n += 10; break;
                default: goto done;
            }
            n += 100;
        }
        done: return n;""",
        lambda v: [221, 110, 110, 0][v & 3],
    ),
    "goto from a long switch": LanguageCase(
        f"""int n = 0; if (v == 3) goto first; if (v == 4) goto last;
        switch (v * 7 & 31) {{
            first: {"".join(f"case {i}: n += {i * i}; if (n % 3) goto end;" for i in range(30))} last: n++;
        }}
        n += 5000; end: return n;""",
        simulate_long_switch,
    ),
    "goto past a declaration": LanguageCase(
        """int n = 0; top:; int a[2] = {n}; a[1] += 5; if (v & 1) goto end; if (++n < 3) goto top;
        end: return a[0] + a[1];""",
        lambda v: 5 if v & 1 else 7,
    ),
    "re-executed declaration is zeroed": LanguageCase(
        """int n = 0, i = 0;
        again:; int a[3], b; n += a[v & 1] + b; a[v & 1] = b = 5;
        if (++i < 3) goto again;
        return n;""",
        lambda v: 0,
    ),
    "recursion": LanguageCase(
        "return fib(v % 11) + 1000 * is_even(v & 31);",
        lambda v: compute_fibonacci(int(math.fmod(v, 11))) + 1000 * (v % 2 == 0),
        """static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        static bool is_odd(int n);
        static bool is_even(int n) { return n == 0 || is_odd(n - 1); }
        static bool is_odd(int n) { return n != 0 && is_even(n - 1); }""",
    ),
    "recursion with a list on the stack": LanguageCase(
        "Pair p = walk(NULL, v); return p.sum + 10000 * p.depth;",
        lambda v: sum(range(v + 1)) + 10000 * max(v, 0),
        """typedef struct Node { int value; const struct Node *next; } Node;
        typedef struct { long sum; int depth; } Pair;
        static Pair walk(const Node *list, int n) {
            Node node = {n, list};
            Pair result = {0};
            if (n > 0) { result = walk(&node, n - 1); result.depth++; return result; }
            for (; list; list = list->next) result.sum += list->value;
            return result;
        }""",
    ),
    "function pointers": LanguageCase(
        """Op op = v > 20 ? &twice : table[v & 1];
        return (*op)(v) + 1000 * apply(choose(v), 3) + (op == twice);""",
        lambda v: (2 * v + 1 if v > 20 or v % 2 == 0 else -v) + 1000 * (-3 if v < 0 else 6),
        """typedef int (*Op)(int);
        static int twice(int n) { return 2 * n; }
        static int negated(int n) { return -n; }
        static const Op table[] = {twice, negated};
        static Op choose(int n) { return n < 0 ? negated : twice; }
        static int apply(int op(int), int n) { return op ? op(n) : 0; }""",
    ),
    "function pointers in structs": LanguageCase(
        "Shape s = {v & 1 ? square : line, v}; return s.grow(&s).size;",
        lambda v: v * v if v & 1 else v + 1,
        """typedef struct Shape { struct Shape (*grow)(const struct Shape *); int size; } Shape;
        static Shape square(const Shape *s) { return (Shape){square, s->size * s->size}; }
        static Shape line(const Shape *s) { return (Shape){line, s->size + 1}; }""",
    ),
    "overloads": LanguageCase(
        "return g(v) + g((float)v) + g((int2)v) + g(&v) + min(v, 3, 7);",
        lambda v: 1111 * v + min(v, 3),
        """#define OVERLOAD static __attribute__((overloadable))
        OVERLOAD int g(int n) { return n; }
        OVERLOAD int g(float n) { return 10 * n; }
        OVERLOAD int g(int2 n) { return 100 * n.y; }
        OVERLOAD int g(int *n) { return 1000 * *n; }
        OVERLOAD int min(int a, int b, int c) { return min(a, min(b, c)); }""",
    ),
    "K&R definitions and calls without a prototype": LanguageCase(
        "return later(v, 2.5f) + old(v, 300);",
        lambda v: int(v * 2.5) + v + 44,
        """static int later();
        static int old(a, b) int a; char b; { return a + b; }
        static int later(int a, double b) { return a * b; }""",
    ),
    "variadic functions": LanguageCase(
        "return total(2, v, 0.5f, &v, (char)3, 1.5, &v) + total(0);",
        lambda v: 3 * v + 3 + 8,
        """#include <stdarg.h>
        static long rest(int count, va_list list) {
            long sum = 0;
            while (count--) { sum += va_arg(list, int); sum += 4 * va_arg(list, double);
            sum += *va_arg(list, int *); }
            return sum;
        }
        static long total(int count, ...) {
            va_list list;
            va_start(list, count);
            long sum = rest(count, list);
            va_end(list);
            return sum;
        }""",
    ),
    "statement expressions": LanguageCase(
        "return LARGER(v++, 7) + 100 * v;",
        lambda v: max(v, 7) + 100 * (v + 1),
        "#define LARGER(a, b) ({ __typeof__(a) p = (a), q = (b); p > q ? p : q; })",
    ),
    "identifiers reserved in other languages": LanguageCase(
        """int class = v, new = 1, this = 2, template = 3, threadIdx = 4, lambda = 5, None = 6, dot = 7,
        y0 = 8;
        struct namespace operator = {.private = 9};
        return class + new + this + template + threadIdx + lambda + None + dot + y0 + operator.private
            + sinf(1) + memcpy(1) + __syncthreads(1) + main(1) + entry(1) + gamma + def;""",
        lambda v: v + 45 + 5 + 30,
        """struct namespace { int private; };
        int gamma = 10, def = 20;
        #define SAME(name) static int name(int n) { return n > 1 ? name(n - 1) : n; }
        SAME(sinf) SAME(memcpy) SAME(__syncthreads) SAME(main) SAME(entry)""",
    ),
}


@parametrize_cases(CASES)
def test_control_flow_matches_reference(case, load_script, device):
    case.assert_results(load_script, device)


def test_static_locals_persist_per_script_instance(load_script):
    source = """
    int last;
    static int next(void) { static int counter = 10, steps[] = {1, 2}; return counter += steps[counter & 1]; }
    void advance(void) { last = next(); }
    """
    first, second = load_script(source), load_script(source)
    for instance in (first, first, first, second):
        instance.advance()
    assert (first.last, second.last) == (15, 11)
