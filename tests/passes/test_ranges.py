"""Value-range analysis is sound, and guaranteed faults produce a warning."""

import math
import random

import pytest

from rsfront.driver.check import check_script
from rsfront.driver.lints.pipeline import run_ir_lints
from rsfront.driver.optimization_report import compute_integer_range
from rsfront.ir.builder import Builder
from rsfront.ir.nodes import BOOL, F32, I32, Function, Statics, constant
from rsfront.ir.opcodes import Opcode
from rsfront.ir.operations import evaluate_op
from rsfront.language.options import Options
from rsfront.passes.analysis.interval_arithmetic import ANY_FLOAT
from rsfront.passes.analysis.value_ranges import RangeAnalysis
from rsfront.passes.transforms.range_simplification import simplify_with_ranges

INTEGER_OPCODES = [
    *(Opcode.ADD, Opcode.SUB, Opcode.MUL),
    *(op for op in Opcode if op.is_division or op.is_bitwise or op.is_shift or op.is_integer_min_max),
]
COMPARISONS = [opcode for opcode in Opcode if opcode.is_integer_comparison]
FLOAT_OPCODES = [Opcode.FADD, Opcode.FSUB, Opcode.FMUL, Opcode.FDIV, Opcode.FMIN, Opcode.FMAX]
EDGE_VALUES = [0, 1, -1, 2, 3, 7, 8, 16, 31, 100, 255, 256, -128, 65535, 2**31 - 1, -(2**31), 2**24]


def build_random_function(rng):
    b = Builder(Statics())
    params = [b.add_param(I32) for _ in range(2)]

    def pick_operand(values):
        return rng.choice(values[-5:]) if rng.random() < 0.7 else constant(I32, rng.choice(EDGE_VALUES))

    def emit_comparison(values):
        return b.emit_arith(rng.choice(COMPARISONS), pick_operand(values), pick_operand(values))

    def emit_float_expression(values):
        result = b.emit_cast(rng.choice([Opcode.SITOFP, Opcode.UITOFP]), F32, pick_operand(values))
        for _ in range(rng.randrange(4)):
            other = rng.choice(
                [
                    constant(F32, rng.choice([*EDGE_VALUES, 0.5])),
                    b.emit_cast(Opcode.SITOFP, F32, pick_operand(values)),
                ]
            )
            result = b.emit_arith(rng.choice(FLOAT_OPCODES), result, other)
        return b.emit_cast(rng.choice([Opcode.FPTOSI, Opcode.FPTOUI]), I32, result)

    def emit_loop(values, depth):
        step = constant(I32, rng.choice([1, 2, -1, 2**30]))

        def emit_iteration(counter, carried, remaining):
            b.break_if(
                b.or_(emit_comparison([*values[-2:], counter]), b.eq(remaining, constant(I32, 0))),
                [counter, carried],
            )
            next_value = emit_ops([*values, counter, carried], depth)
            return [b.add(counter, step), next_value, b.add(remaining, constant(I32, -1))]

        return rng.choice(
            b.emit_loop(
                emit_iteration, [pick_operand(values), pick_operand(values), constant(I32, 6)], [I32, I32]
            )
        )

    def emit_ops(values, depth):
        values = list(values)
        for _ in range(rng.randrange(1, 7)):
            kind = rng.random() if depth else 0.3 + 0.7 * rng.random()
            if kind < 0.15:
                arms = [lambda: [emit_ops(values, depth - 1)]] * 2
                values.append(b.if_(emit_comparison(values), *arms)[0])
            elif kind < 0.3:
                values.append(emit_loop(values, depth - 1))
            elif kind < 0.4:
                values.append(b.select(emit_comparison(values), pick_operand(values), pick_operand(values)))
            else:
                values.append(
                    emit_float_expression(values)
                    if kind < 0.55
                    else b.emit_arith(rng.choice(INTEGER_OPCODES), pick_operand(values), pick_operand(values))
                )
        return values[-1]

    narrowed = [
        b.and_(params[0], constant(I32, 255)),
        b.emit_arith(Opcode.ASHR, params[1], constant(I32, 20)),
    ]
    return Function("random", (I32,), b.finish_region([emit_ops([*params, *narrowed], 2)]))


def interpret_region(region, params, environment, on_op):
    """Returns the region's results, and whether a break produced them."""
    environment.update(zip(region.params, params))
    for op in region.ops:
        args = [environment.get(arg, arg) for arg in op.args]
        on_op(op, args)
        if op.opcode is Opcode.BREAK:
            if args[0].const:
                return args[1:], True
        elif op.opcode is Opcode.IF:
            environment.update(
                zip(op.results, interpret_region(op.regions[not args[0].const], (), environment, on_op)[0])
            )
        elif op.opcode is Opcode.LOOP:
            ended = False
            while not ended:
                args, ended = interpret_region(op.regions[0], args, environment, on_op)
            environment.update(zip(op.results, args))
        else:
            environment[op.results[0]] = evaluate_op(op.opcode, op.results[0].type, tuple(args))
    return [environment.get(value, value) for value in region.yields], False


@pytest.mark.parametrize("batch", range(4))
def test_values_stay_within_computed_ranges(batch):
    for seed in range(batch * 400, (batch + 1) * 400):
        rng = random.Random(seed)
        function = build_random_function(rng)
        ranges, simplified = RangeAnalysis(function), simplify_with_ranges(function, Statics())

        def check_operands(op, args, ranges=ranges, seed=seed):
            for value, (low, high) in zip(args, ranges.operand_ranges[op]):
                is_unbounded = value.type not in (I32, BOOL) and (low, high) == ANY_FLOAT
                assert is_unbounded or (not math.isnan(value.const) and low <= value.const <= high), (
                    seed,
                    op.opcode,
                )

        for _ in range(6):
            arguments = [constant(I32, rng.choice([*EDGE_VALUES, rng.getrandbits(32)])) for _ in range(2)]
            assert interpret_region(function.body, arguments, {}, check_operands) == interpret_region(
                simplified.body, arguments, {}, lambda *_: None
            ), seed


@pytest.fixture
def validate_source(tmp_path):
    def validate_text(source):
        (tmp_path / "ranges.rs").write_text("#pragma version(1)\nint table[4], level;\n" + source)
        return check_script(tmp_path / "ranges.rs", Options()).require_script()

    return validate_text


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        ("return table[in + 4];", ["index-range"]),
        ("return table[-1 - in];", ["index-range"]),
        ("int local[3] = {1, in, 3}; int at = clamp(level, 3, 9); return local[at];", ["index-range"]),
        ("return table[in + 3];", []),
        ("int at = in + 4; return at < 4 ? table[at] : 0;", []),
        ("int none = in / 256, rest = level; rest %= none; return rest;", ["zero-divisor"]),
        ("int none = in / 256; return none ? level / none : 0;", []),
        ("return level / (in / 255);", []),
        ("return level >> (in | 32) + 32;", ["shift-range"]),
        ("return (long)level << (32 + in % 32);", []),
    ],
)
def test_guaranteed_fault_produces_warning(body, codes, validate_source):
    assert [
        warning.code for warning in run_ir_lints(validate_source(f"int RS_KERNEL k(uchar in) {{ {body} }}"))
    ] == codes


def test_integer_range_of_local_variable(validate_source):
    script = validate_source(
        "int RS_KERNEL k(uchar in) { int sum = 3 * in - clamp(level, 1, 9); return sum; }"
    )
    declared = script.kernels[0].function.body.statements[0].variable
    assert compute_integer_range(script, declared) == (-9, 764)
