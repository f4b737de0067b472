"""Every atomic overload: the stored value, the returned value, and that no update is lost."""

import functools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal as same

import rsfront
from rsfront.backends.cpu import target
from rsfront.cli import inspect_cuda
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.lowering import build_script_module
from rsfront.ir.opcodes import Opcode
from rsfront.language.options import Options

OPERATIONS = {
    "Add(address, v)": np.add,
    "Sub(address, v)": np.subtract,
    "And(address, v)": np.bitwise_and,
    "Or(address, v)": np.bitwise_or,
    "Xor(address, v)": np.bitwise_xor,
    "Min(address, v)": np.minimum,
    "Max(address, v)": np.maximum,
    "Inc(address)": lambda old, v: old + 1,
    "Dec(address)": lambda old, v: old - 1,
    "Cas(address, v, ~v)": lambda old, v: np.where(old == v, ~v, old),
}
INTEGERS = [("int", np.int32), ("uint", np.uint32), ("long", np.int64), ("ulong", np.uint64)]
FLOATS = [("float", np.float32), ("double", np.float64)]
TYPES = pytest.mark.parametrize(("name", "dtype"), INTEGERS)
FLOAT_TYPES = pytest.mark.parametrize(("name", "dtype"), FLOATS)
WIDE_AND_FLOAT_TYPES = pytest.mark.parametrize(("name", "dtype"), [("long", np.int64), *FLOATS])


def draw_integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


@TYPES
@pytest.mark.parametrize("address", ["bound + 50 * y + x", "&local"])
def test_every_atomic_returns_old_value(name, dtype, address, load_script):
    cases = "".join(f"case {row}: old = rsAtomic{call}; break;" for row, call in enumerate(OPERATIONS))
    instance = load_script(
        f"""{name} *bound;
        {name}2 RS_KERNEL apply({name} local, {name} v, int x, int y) {{
            {name} old, *address = {address};
            switch (y) {{ {cases} }}
            return ({name}2){{old, *address}};
        }}"""
    )
    before, operands = draw_integers(dtype, 2, len(OPERATIONS), 50)
    operands[:, ::3] = before[:, ::3]
    instance.bound = before.ravel().copy()
    after = [operation(*row) for operation, *row in zip(OPERATIONS.values(), before, operands)]
    same(instance.apply(before, operands), np.dstack([before, after]))


@TYPES
@pytest.mark.parametrize("declaration", ["*totals", "totals[36]"])
def test_no_update_is_lost(name, dtype, declaration, load_script):
    calls = list(OPERATIONS)[:-1]
    lines = "".join(
        f"address = totals + 4 * {row} + (x & 3); rsAtomic{call};" for row, call in enumerate(calls)
    )
    instance = load_script(
        f"{name} {declaration}; void RS_KERNEL apply({name} v, int x) {{ {name} *address; {lines} }}"
    )
    start, operands = draw_integers(dtype, len(calls), 4), draw_integers(dtype, 5000, 4)
    instance.totals = start.ravel().copy()
    instance.apply(operands.ravel())
    same(
        instance.totals.reshape(-1, 4),
        [functools.reduce(OPERATIONS[call], operands, row) for call, row in zip(calls, start)],
    )


def test_increment_results_are_unique_and_cas_loop_terminates(load_script):
    instance = load_script(
        """int next; volatile int total;
        int RS_KERNEL ticket(int x) {
            int expected = 0, old;
            while ((old = rsAtomicCas(&total, expected, expected + x)) != expected) expected = old;
            return rsAtomicInc(&next);
        }"""
    )
    same(np.sort(instance.ticket(shape=3000)), np.arange(3000))
    assert (instance.next, instance.total) == (3000, sum(range(3000)))


def test_misaligned_atomic_faults(load_script):
    instance = load_script(
        "int cells[4]; void RS_KERNEL apply(int x) { rsAtomicInc((int *)((char *)cells + x)); }"
    )
    with pytest.raises(rsfront.KernelError, match="multiple of 4, but this is byte 1 of 'cells'"):
        instance.apply(shape=2)
        instance.cells.sum()  # a GPU reports the fault when a result is first needed


@pytest.mark.parametrize(("name", "size", "misalignment"), [("int", 4, 1), ("long", 8, 4)])
@pytest.mark.parametrize("device", ["cpu"])  # a GPU uses an aligned copy of a NumPy array
def test_atomic_on_misaligned_array_faults(name, size, misalignment, load_script):
    instance = load_script(
        f"""uchar *bytes;
        void add(int amount) {{ rsAtomicAdd(({name} *)bytes, amount); }}
        void RS_KERNEL apply(int amount) {{ add(amount); }}"""
    )
    memory = np.zeros(4, np.int64).view(np.uint8)
    instance.bytes = memory[misalignment:]
    for call in (lambda: instance.add(1), lambda: instance.apply(np.ones(100, np.int32))):
        with pytest.raises(rsfront.KernelError, match=f"of 'bytes' is {misalignment} modulo {size}"):
            call()
    assert not memory.any()
    instance.bytes = memory[size:]
    instance.apply(np.ones(100, np.int32))
    assert memory[size] == memory.sum() == 100


def assert_same_bits(actual, expected):
    same(actual, expected, strict=True)
    same(*(np.signbit(values[~np.isnan(values)]) for values in (actual, expected)))


@TYPES
@pytest.mark.parametrize("call", list(OPERATIONS)[:-1])
def test_privatized_integer_updates_match_numpy(name, dtype, call, load_script):
    instance = load_script(
        f"""{name} *totals;
        void RS_KERNEL apply({name} v, int x) {{ {name} *address = totals + x % 5; rsAtomic{call}; }}"""
    )
    initial, operands = draw_integers(dtype, 6), draw_integers(dtype, 1000, 5)
    if call.startswith(("And", "Or")):  # otherwise every bit saturates
        operands = (
            operands | draw_integers(dtype, 5)
            if call.startswith("And")
            else operands & draw_integers(dtype, 5)
        )
    instance.totals = initial.copy()
    instance.apply(operands.ravel())
    same(instance.totals[:5], functools.reduce(OPERATIONS[call], operands, initial[:5]))
    assert instance.totals[5] == initial[5]


@WIDE_AND_FLOAT_TYPES
@pytest.mark.parametrize("bin_count", [1, 7, 700, 5000])
def test_weighted_histograms_match_numpy(name, dtype, bin_count, load_script):
    instance = load_script(
        f"""{name} *bins;
        void RS_KERNEL apply(int index, {name} weight) {{
            if (index & 1) rsAtomicSub(&bins[index], weight); else rsAtomicAdd(&bins[index], weight);
        }}"""
    )
    generator = np.random.default_rng(bin_count)
    indices = generator.integers(bin_count, size=20_001, dtype=np.int32)
    # Every partial sum is exact, so the order of the additions does not matter.
    weights = (generator.integers(-99, 100, indices.size) * (0.25 if name == "float" else 2**33 + 1)).astype(
        dtype
    )
    expected = np.ones(bin_count, dtype)
    instance.bins = expected.copy()
    instance.apply(indices, weights)
    np.add.at(expected, indices, np.where(indices & 1, -weights, weights))
    same(instance.bins, expected)


@FLOAT_TYPES
@pytest.mark.parametrize(("function", "reference"), [("Add", np.add), ("Sub", np.subtract)])
@pytest.mark.parametrize("uses_result", [False, True])
@np.errstate(all="ignore")
def test_float_updates_follow_ieee_754(name, dtype, function, reference, uses_result, load_script):
    instance = load_script(
        f"""{name} *totals;
        {name} RS_KERNEL apply({name} operand, int x) {{
            {name} old = rsAtomic{function}(&totals[x], operand);
            return {"old" if uses_result else "0"};
        }}"""
    )
    limits = np.finfo(dtype)
    magnitudes = [0, limits.smallest_subnormal, limits.tiny * 0.75, limits.tiny, limits.tiny * 1.5]
    magnitudes += [2.0**-103, 2.0**-102, 2.0**-100, 2.0**-100 - 2.0**-124, 0.1, limits.max, np.inf]
    values = np.array([*magnitudes, *np.negative(magnitudes), np.nan], dtype)
    initial, operands = (grid.ravel() for grid in np.meshgrid(values, values))
    instance.totals = initial.copy()
    old = instance.apply(operands)
    assert_same_bits(instance.totals, reference(initial, operands))
    if uses_result:
        assert_same_bits(old, initial)


@FLOAT_TYPES
def test_contended_subnormal_additions_return_distinct_values(name, dtype, load_script):
    instance = load_script(
        f"{name} total; {name} RS_KERNEL apply({name} step) {{ return rsAtomicAdd(&total, step); }}"
    )
    step = np.finfo(dtype).smallest_subnormal
    same(np.sort(instance.apply(np.full(500, step))), np.arange(500, dtype=dtype) * step)
    assert instance.total == 500 * step


@WIDE_AND_FLOAT_TYPES
def test_atomics_work_on_locals_fields_and_in_invokables(name, dtype, load_script):
    instance = load_script(
        f"""struct Sums {{ int count; {name} total; }};
        static struct Sums sums;
        {name} result;
        {name} RS_KERNEL apply({name} value) {{
            rsAtomicInc(&sums.count);
            rsAtomicAdd(&sums.total, value);
            {name} old = rsAtomicSub(&value, 3);
            return old + value;
        }}
        void finish(void) {{ rsAtomicAdd(&result, sums.total); rsAtomicSub(&result, sums.count); }}"""
    )
    values = np.arange(1001, dtype=dtype)
    same(instance.apply(values), 2 * values - 3)
    instance.finish()
    assert instance.result == values.sum() - values.size


def test_pointer_type_selects_overload(load_script):
    instance = load_script(
        """long long signed_total; unsigned long long unsigned_total; double real_total; float float_total;
        void RS_KERNEL apply(int value) {
            rsAtomicMin(&signed_total, -value);
            rsAtomicAdd(&unsigned_total, value);
            rsAtomicAdd(&real_total, value);
            rsAtomicAdd(&float_total, 0.5);
        }"""
    )
    instance.apply(np.full(10, 2**30, np.int32))
    assert (instance.signed_total, instance.unsigned_total, instance.real_total, instance.float_total) == (
        -(2**30),
        10 << 30,
        10 << 30,
        5,
    )


@WIDE_AND_FLOAT_TYPES
@pytest.mark.parametrize("result", ["old", "0"])
def test_out_of_range_index_faults_or_is_dropped(name, dtype, result, load_script):
    source = f"""{name} *totals;
        {name} RS_KERNEL apply(int index) {{
            {name} old = rsAtomicAdd(&totals[index], 2);
            return {result};
        }}"""
    indices = np.int32([0, 3, -1, 2])
    checked, clamped = load_script(source), load_script(source, bounds="clamp")
    checked.totals, clamped.totals = np.ones(3, dtype), np.ones(3, dtype)
    with pytest.raises(rsfront.KernelError, match="index 3 is out of range for 'totals'"):
        checked.apply(indices)
    same(clamped.apply(indices), [1, 0, 0, 1] if result == "old" else 0)
    same(clamped.totals, [3, 1, 3])


@pytest.mark.parametrize("name", ["long", "double"])
@pytest.mark.parametrize(("array", "description"), [("cells", "'cells'"), ("local", "a local")])
def test_64_bit_atomic_requires_8_byte_alignment(name, array, description, load_script):
    instance = load_script(
        f"""int cells[4];
        int RS_KERNEL apply(int index) {{
            int local[4];
            return rsAtomicAdd(({name} *)({array} + index), 1);
        }}"""
    )
    with pytest.raises(rsfront.KernelError, match=f"multiple of 8, but this is byte 4 of {description}"):
        instance.apply(np.int32([0, 1, 2]))


@WIDE_AND_FLOAT_TYPES
def test_additions_with_unused_results_are_privatized(name, dtype, tmp_path):
    path = tmp_path / "bins.rs"
    kernel = f"void RS_KERNEL add(uchar index, {name} weight) {{ rsAtomicAdd(&bins[index], weight); }}"
    path.write_text(f"#pragma version(1)\n{name} bins[256]; {kernel}")
    module = build_script_module(check_script(path, Options()).require_script())
    (variant_key,) = module.launch_keys
    entry = codegen.emit_for_cpu(module, variant_key, target.NAMED_TARGETS["avx2"]).entry
    assert {op.access.sharing for op in entry.body.find_all(Opcode.UPDATE)} == {"private", "once"}
    source = inspect_cuda.emit_default_variant(module, variant_key).text
    assert re.search(rf"__shared__ u8 \w+\[{256 * np.dtype(dtype).itemsize}\]", source)
