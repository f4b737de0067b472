"""Behavior that C leaves undefined and rsfront defines identically on every device."""

import numpy as np
import pytest
from language.cases import divide_truncating, wrap_signed
from library.overloads import DTYPES
from numpy.testing import assert_array_equal as same

import rsfront

pytestmark = pytest.mark.filterwarnings("ignore::rsfront.ScriptWarning")  # these scripts are wrong on purpose

INTEGERS = [name for name, dtype in DTYPES.items() if np.issubdtype(dtype, np.integer)]
VALUES = np.arange(10, 50, dtype=np.int32)

# Line 4 of the script reads or writes index `i` of a 40-element int array.
INDEXING_TEMPLATE = """rs_allocation cells; int *bound; int global[40];
static int reach(int i, int *local, int *varying) {{
    {statement}
}}
int RS_KERNEL apply(int i) {{
    int local[40], varying[rsAllocationGetDimX(cells)];
    for (int at = 0; at < 40; at++) local[at] = varying[at] = at + 10;
    return reach(i, local, varying);
}}
"""
ARRAYS = ["bound", "global", "local", "varying"]
READS = ["return rsGetElementAt_int(cells, i);", "return *(int *)rsGetElementAt(cells, i);"]
READS += [f"return {name}[i];" for name in ARRAYS]
WRITES = ["rsSetElementAt_int(cells, 7, i);", "rsAtomicInc(bound + i);"]
WRITES += [f"{name}[i] = 7;" for name in ARRAYS[:2]]


def load_indexing_script(script, statement, **options):
    instance = script(INDEXING_TEMPLATE.format(statement=statement), **options)
    instance.cells, instance.bound, instance.global_ = VALUES.copy(), VALUES.copy(), VALUES
    return instance


@pytest.mark.parametrize("statement", READS + WRITES + ["local[i] = 7; return *local;", "varying[i] = 7;"])
def test_out_of_range_access_reports_location(statement, load_script):
    instance = load_indexing_script(load_script, statement)
    for index in (40, -1, 2**30, -(2**31)):
        indices = np.zeros((3, 50), np.int32)
        indices[1, 33] = indices[2, 5] = index
        with pytest.raises(rsfront.KernelError, match="valid: 0 to 39") as exc_info:
            instance.apply(indices)
        error = exc_info.value
        assert (error.file, error.line, error.cell) == ("test.rs", 4, (33, 1, 0))
        assert (error.index, error.valid) == (index, range(40))
        assert [(frame.function, frame.line) for frame in error.stack] == [("reach", 4), ("apply", 9)]
    instance.apply(VALUES - 10)


@pytest.mark.parametrize("statement", READS)
def test_clamped_reads_return_edge_element(statement, load_script):
    indices = np.int32([-(2**31), -1, 0, 17, 39, 40, 2**30, 2**31 - 1])
    same(
        load_indexing_script(load_script, statement, bounds="clamp").apply(indices),
        VALUES[indices.clip(0, 39)],
    )


@pytest.mark.parametrize("statement", WRITES)
def test_clamped_writes_are_dropped(statement, load_script):
    instance = load_indexing_script(load_script, statement, bounds="clamp")
    instance.apply(np.int32([-(2**31), -1, 17, 40, 2**30]))
    same(
        np.flatnonzero((np.stack([instance.cells, instance.bound, instance.global_]) != VALUES).any(axis=0)),
        [17],
    )


def test_each_axis_is_checked_separately(load_script):
    source = (
        "rs_allocation cells; int RS_KERNEL at(int4 p) { return rsGetElementAt_int(cells, p.x, p.y, p.z); }"
    )
    checking, clamping = load_script(source), load_script(source, bounds="clamp")
    checking.cells = clamping.cells = array = VALUES.reshape(2, 4, 5)
    for axis, (x, y, z) in zip("xyz", [(5, 0, 0), (1, 4, 0), (1, 2, -1)]):
        with pytest.raises(rsfront.KernelError, match=f"{axis} = .* 'cells'"):
            checking.at(np.int32([[x, y, z, 0]]))
        assert clamping.at(np.int32([[x, y, z, 0]])) == array[max(z, 0), min(y, 3), min(x, 4)]


def test_mismatched_accessor_uses_own_stride_and_byte_bounds(load_script):
    instance = load_script(
        """rs_allocation cells;
        int4 RS_KERNEL wider(int x, int y) { return rsGetElementAt_int4(cells, x, y); }
        uchar RS_KERNEL narrower(int x, int y) { return rsGetElementAt_uchar(cells, x, y); }"""
    )
    array = VALUES.reshape(4, 10)
    instance.cells = rsfront.Allocation(array, "int")
    same(instance.wider(shape=(4, 2)), array[:, :8].reshape(4, 2, 4))
    same(instance.narrower(shape=(4, 40)), array.view(np.uint8))
    for kernel, width in ((instance.wider, 3), (instance.narrower, 41)):
        with pytest.raises(rsfront.KernelError) as exc_info:
            kernel(shape=(4, width))
        assert exc_info.value.valid == range(width - 1)


FAULTS = {
    "return rsGetElementAt_int(unset, v);": "null handle.*'unset'",
    "return rsAllocationGetDimX(unset);": "null handle.*'unset'",
    "return unbound[v];": "null pointer.*'unbound'",
    "int *p = v > 5 ? &v : NULL; return *p;": "null pointer",
    "int (*call)(int) = v > 5 ? f : NULL; return call(v);": "function pointer that is null",
    "return f(v + 1) * v + 1;": "runaway recursion",
    "int a[v - 2]; return a[0];": "length -1 is out of range",
    "int a[v << 26]; return a[v];": "does not fit on the stack",
    "int4 a = v; return a[v + 3];": "lane 4 is out of range",
    "return *(int *)(0x7654321000000000 * v);": "dangling",
}


@pytest.mark.parametrize(("body", "message"), FAULTS.items())
def test_fault_raises_kernel_error_and_script_remains_usable(body, message, load_script):
    instance = load_script(
        f"""rs_allocation unset; int *unbound; int kept;
        static int f(int v) {{ {body} }}
        int RS_KERNEL apply(int v) {{ return v ? f(v) : 5; }}
        void invoke(int v) {{ kept = f(v); }}"""
    )
    for run in (lambda: instance.apply(np.int32([0, 1])), lambda: instance.invoke(1)):
        with pytest.raises(rsfront.KernelError, match=message) as exc_info:
            run()
        assert exc_info.value.line == 3
    same(instance.apply(np.int32([0, 0])), [5, 5])


@pytest.mark.parametrize("real", ["float", "double"])
def test_float_to_integer_conversion_saturates(real, load_script):
    edges = [
        sign * (2.0**bits + delta)
        for sign in (1, -1)
        for bits in (7, 8, 15, 16, 31, 32, 63, 64)
        for delta in (-1, 0, 1)
    ]
    inputs = np.array([*edges, 0.9, -0.9, 1e30, np.inf, -np.inf, np.nan], DTYPES.get(real, float))
    constants = ["1e30", "-1e30", "0.0 / 0"]
    casts = [f"({name})({real})({value})" for name in INTEGERS for value in ["v", *constants]]
    cases = "".join(f"case {row}: return {cast};" for row, cast in enumerate(casts))
    instance = load_script(f"long RS_KERNEL cast({real} v, int y) {{ switch (y) {{ {cases} }} return 0; }}")
    actual = instance.cast(np.tile(inputs, (len(casts), 1))).reshape(len(INTEGERS), 4, -1)
    for name, rows in zip(INTEGERS, actual):
        info = np.iinfo(DTYPES[name])
        expected = [
            0 if v != v else wrap_signed(int(max(info.min, min(v, info.max))), 64) for v in inputs.tolist()
        ]
        same(rows[0], expected, name)
        same(rows[1:, 0], [wrap_signed(info.max, 64), info.min, 0], name)


OPERATORS = {
    "+": lambda a, b, bits: a + b,
    "-": lambda a, b, bits: a - b,
    "*": lambda a, b, bits: a * b,
    "/": lambda a, b, bits: divide_truncating(a, b) if b else 0,
    "%": lambda a, b, bits: a - divide_truncating(a, b) * b if b else a,
    "<<": lambda a, b, bits: a << b % bits,
    ">>": lambda a, b, bits: a >> b % bits,
}


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_never_trap(name, load_script):
    info = np.iinfo(DTYPES[name])
    values = np.array([wrap_signed(v, 64) for v in (0, 1, -1, 7, -7, 33, 64, info.min, info.max)]).astype(
        info.dtype
    )
    templates = ["a {} b", f"(({name}2)a {{}} ({name}2)b).y", *(f"a {{}} ({name}){n}" for n in (0, -1, 33))]
    formulas = [template.format(operator) for operator in OPERATORS for template in templates]
    cases = "".join(f"case {row}: return {formula};" for row, formula in enumerate(formulas))
    instance = load_script(
        f"{name} RS_KERNEL apply({name} a, {name} b, int y) {{ switch (y) {{ {cases} }} }}"
    )
    a, b = (np.tile(grid.ravel(), (len(formulas), 1)) for grid in np.meshgrid(values, values))
    for row, constant in enumerate(values[[0, 2, 5]], 2):
        b[row :: len(templates)] = constant
    operations = np.repeat(list(OPERATORS.values()), len(templates))
    for formula, operation, x, y, actual in zip(
        formulas, operations, a.tolist(), b.tolist(), instance.apply(a, b)
    ):
        expected = [wrap_signed(operation(i, j, max(info.bits, 32)), 64) for i, j in zip(x, y)]
        same(actual, np.array(expected).astype(info.dtype), formula)


def test_uninitialized_values_are_zero(load_script):
    instance = load_script(
        """typedef struct { int a[5]; float b; } S;
        rs_allocation made;
        static S partly(int v) { if (v < 0) return (S){{1, 1, 1, 1, 1}, 1}; }
        static int scalar(int v) { if (v < 0) return 1; }
        int RS_KERNEL sum(int v) {
            int total = partly(v).a[v % 5] + scalar(v);
            for (int round = 0; round < 3; round++) {
                int plain, *pointer, array[9], varying[v + 1]; float4 lanes; S s; rs_allocation handle;
                total += plain + !!pointer + array[v % 9] + varying[v] + lanes.z + s.b + rsIsObject(handle);
                plain = array[v % 9] = varying[v] = lanes.z = s.b = 1; pointer = array;
            }
            return total;
        }
        float4 RS_KERNEL no_return(int v) {}
        void make(void) { made = rsCreateAllocation_int(1000); }"""
    )
    assert not instance.sum(VALUES, out=VALUES.copy()).any()
    assert not instance.no_return(VALUES, out=np.ones((40, 4), np.float32)).any()
    instance.make()
    assert not instance.made.numpy().any()


def test_kernel_with_data_race_runs_serially(load_script):
    with pytest.warns(rsfront.ScriptWarning, match="one cell at a time.*`total`"):
        instance = load_script("int total; int RS_KERNEL running(int in) { return total += in; }")
    array = np.random.default_rng(0).integers(-99, 99, (3, 70, 500), np.int32)
    same(instance.running(array).ravel(), array.cumsum())
    assert instance.total == array.sum()


def test_full_precision_preserves_evaluation_order(load_script):
    instance = load_script(
        """float RS_KERNEL apply(float a, float b,
        float c) { return ((a * b + c) + a - c) / 3 / b * 0x1p-120f; }"""
    )
    a, b, c = np.random.default_rng(0).normal(size=(3, 1000)).astype(np.float32)
    same(instance.apply(a, b, c), ((a * b + c) + a - c) / 3 / b * np.float32(2**-120))


def test_graphics_call_error_names_function(load_script):
    with pytest.raises(rsfront.CompileError, match="`rsgClearColor` is part of the graphics API"):
        load_script('#include "rs_graphics.rsh"\nvoid draw(void) { rsgClearColor(0, 0, 0, 1); }')


@pytest.mark.parametrize(
    "body",
    [
        "long double a = v; return a;",
        "float _Complex a = v; return a;",
        'return L"wide"[v];',
        "void *at = &&end; end: return at != 0;",
        "return _Generic(v, int: 1);",
        "return ({ if (v) return 1; 2; });",
        "return ({ if (v) goto end; v = 2; end: v; });",
        "return ({ switch (v) { case 0: if (v) { case 1: v++; } } v; });",
        "{ __label__ a; a: v++; } { __label__ a; a: if (--v > 0) goto a; } return v;",
        "return __builtin_readcyclecounter();",
    ],
)
def test_unsupported_construct_error_has_source_line(body, tmp_path):
    (tmp_path / "odd.rs").write_text(f"#pragma version(1)\nint RS_KERNEL apply(int v) {{ {body} }}")
    with pytest.raises(rsfront.CompileError, match=r"odd.rs:2:.*cannot run"):
        rsfront.load(tmp_path / "odd.rs", "cpu")
