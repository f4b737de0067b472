"""Each fault is a KernelError that names it, after which the script and the process still work."""

import numpy as np
import pytest

import rsfront

PRELUDE = """
rs_allocation cells, unset;
int *bound, *never_bound;
static int numbers[8] = {1, 2, 3, 4, 5, 6, 7, 8};
typedef struct { int a[2], b; } Pair;
static int recurse(int n) { return n ? recurse(n - 1) * 3 ^ recurse(n / 1000000000) : 1; }
static int ping(int n);
static int pong(int n) { int buffer[50] = {n}; return n ? ping(n - 1) + buffer[n % 50] : 0; }
static int ping(int n) { return pong(n) ^ n; }
#pragma clang diagnostic ignored "-Wreturn-stack-address"
static int *get_local(int n) { int inner[4] = {n}; return inner; }
static int twice(int n) { return 2 * n; }
"""
# (function body that is valid for n = 0, faulting value of n, message pattern)
FAULTS = {
    "allocation read": ("return rsGetElementAt_int(cells, n);", 4, r"x = 4 .*'cells' \(valid: 0 to 3\)"),
    "allocation read, negative": ("return rsGetElementAt_int(cells, n);", -1, "out of range"),
    "allocation write": ("rsSetElementAt_int(cells, 1, n); return 0;", 1 << 30, "out of range"),
    "absent axis": ("return rsGetElementAt_int(cells, 0, n);", 1, "y = 1"),
    "wider accessor": ("return rsGetElementAt_int4(cells, n).w;", 1, "out of range"),
    "cell pointer": ("return ((const int *)rsGetElementAt(cells, 2))[n];", 2, "out of range"),
    "bound pointer": ("return bound[n];", 4, "index 4 .*valid: 0 to 3"),
    "bound pointer, straddling": ("return *(int *)((char *)bound + n);", 13, "4 bytes at byte 13"),
    "atomic": ("return rsAtomicAdd(bound + n, 0) & 0;", -1, "out of range"),
    "static array": ("return numbers[n];", 8, r"index 8 .*'numbers' \(valid: 0 to 7\)"),
    "static array, wrapping 32 bits": ("return numbers[n];", 1 << 30, "out of range"),
    "static array, far": ("return *(numbers + ((long)n << 38));", 1, "out of range|dangling"),
    "static array, wrapping 64 bits": ("return numbers[((long)n << 61) - n];", 1, "out of range"),
    "static array, pointer increment": (
        "int *p = numbers, s = 0; while (n--) s += *p++; return s;",
        1 << 30,
        "index 8",
    ),
    "local array": ("int a[4] = {0}; a[n] = 1; return a[0];", 4, "index 4 .*valid: 0 to 3"),
    "local array, far": ("int a[4] = {0}; *(a - ((long)n << 33)) = 1; return a[0];", 1, "out of range"),
    "local array, pointer increment": (
        "int a[4], *p = a; do *p++ = 1; while (n--); return a[0];",
        1 << 30,
        "index 4",
    ),
    "local struct": ("Pair s = {0}; s.a[n] = 1; return s.b;", 3, "out of range"),
    "either local": ("int a[2] = {0}, b[9] = {0}, *p = n & 1 ? a : b; return p[n];", 3, "out of range"),
    "string": ('return "abc"[n];', 4, "out of range"),
    "null handle": ("return n ? rsGetElementAt_int(unset, 0) : 0;", 1, "null handle.*'unset'"),
    "cleared handle": (
        "rs_allocation a = cells; if (n) rsClearObject(&a); return rsGetElementAt_int(a, 0);",
        1,
        "null handle",
    ),
    "null pointer": ("return n ? *never_bound : 0;", 1, "null pointer.*'never_bound'"),
    "null pointer, written": ("int *p = n ? 0 : &n; *p = 0; return n;", 1, "null pointer"),
    "forged pointer": ("return n ? *(int *)(0x7f1234567000 + n) : 0;", 8, "dangling|out of range"),
    "dangling pointer": ("return n ? *get_local(n) : 0;", 1, "dangling"),
    "null function": ("int (*f)(int) = n ? 0 : twice; return f(n);", 1, "function pointer"),
    "recursion": ("return recurse(n);", 1 << 20, "runaway recursion"),
    "mutual recursion with locals": ("return ping(n);", 1 << 20, "runaway recursion|does not fit"),
    "huge variable-length array": ("int a[n + 1]; a[n] = 0; return a[0];", 1 << 28, "does not fit|length"),
    "negative length": ("int a[n + 1]; a[0] = 0; return a[0];", -5, "length -4"),
    "variable-length array": ("int a[n + 1]; a[2 * n] = 0; return a[0];", 1, "out of range"),
}


@pytest.mark.parametrize(("body", "faulting_value", "message"), FAULTS.values(), ids=FAULTS)
def test_fault_raises_kernel_error_and_script_recovers(load_script, body, faulting_value, message):
    script = load_script(
        f"{PRELUDE}int result;\nstatic int run_body(int n) {{ {body} }}\n"
        "int RS_KERNEL run_kernel(int in) { return run_body(in); }\n"
        "void run_invokable(int n) { result = run_body(n); }"
    )
    script.cells, script.bound = rsfront.Allocation(np.ones(4, np.int32), "int"), np.ones(4, np.int32)
    values = np.zeros(70, np.int32)
    expected = script.run_kernel(values)
    values[37] = faulting_value
    with pytest.raises(rsfront.KernelError, match=message) as caught:
        script.run_kernel(values)
    assert (caught.value.file, caught.value.cell) == ("test.rs", (37, 0, 0))
    with pytest.raises(rsfront.KernelError, match=message):
        script.run_invokable(faulting_value)
    script.run_invokable(0)
    assert (script.run_kernel(values * 0) == expected).all() and script.result == expected[0]


def test_pointer_outliving_its_invokable_faults(load_script):
    script = load_script(
        """static int *saved;
        int result;
        void save_pointer() { int local[4] = {5}; saved = local; }
        void read_pointer() { result = *saved; }
        int RS_KERNEL run_kernel(int in) { return *saved; }"""
    )
    script.save_pointer()
    for call in script.read_pointer, lambda: script.run_kernel(np.int32([0])):
        with pytest.raises(rsfront.KernelError, match="dangling"):
            call()


def test_pointer_keeps_released_allocation_alive(load_script):
    """The pointer keeps the allocation alive, and never refers to its replacement."""
    script = load_script(
        """rs_allocation cells;
        static const int *saved;
        void save_pointer() { saved = rsGetElementAt(cells, 1); rsClearObject(&cells); }
        int RS_KERNEL run_kernel(int in) { return *saved; }"""
    )
    script.cells = rsfront.Allocation(np.int32([1, 2]))
    script.save_pointer()
    script.cells = rsfront.Allocation(np.int32([8, 9]))
    assert script.run_kernel(np.int32([0])) == [2]


def test_oversized_allocation_raises(load_script):
    script = load_script(
        """void create_cube(int side) {
            rsSetElementAt_int4(rsCreateAllocation_int4(side, side, side), 1, 0, 0, 0);
        }
        int RS_KERNEL fill(int x) { return x; }"""
    )
    with pytest.raises(rsfront.KernelError, match="cannot create the allocation"):
        script.create_cube(30_000)
    for side in 1 << 30, 500_000:
        with pytest.raises(MemoryError):
            script.fill(shape=(side, side))
    script.create_cube(2)
    assert script.fill(shape=3).tolist() == [0, 1, 2]


def test_oversized_local_faults(load_script):
    script = load_script(
        """static int use_huge_local(int n) { char a[1 << 29]; a[n] = 1; return a[n + 1]; }
        int RS_KERNEL run_kernel(int in) { return use_huge_local(in); }
        int RS_KERNEL increment(int in) { return in + 1; }
        int offset, result;
        void run_invokable() { result = use_huge_local(offset); }"""
    )
    for call in script.run_invokable, lambda: script.run_kernel(np.int32([0])):
        with pytest.raises(rsfront.KernelError, match="a local of 536,870,912 bytes does not fit"):
            call()
    assert script.increment(np.int32([1])) == [2]
