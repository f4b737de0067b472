"""The opcode table, the verifier, `run_pass` and the analyses that both back ends share."""

import pytest

from rsfront.ir.builder import Builder
from rsfront.ir.nodes import BOOL, I32, Access, Function, LoopKind, Statics, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.ir.operations import evaluate_op
from rsfront.ir.verify import InvalidIR
from rsfront.passes.analysis.atomics import find_privatizable_atomics
from rsfront.passes.analysis.uniformity import find_varying, is_divergent
from rsfront.passes.manager import run_pass
from rsfront.passes.rewriter import Rewriter


def copy_function(function):
    return Rewriter(Statics()).rewrite_function(function)


def build_increment():
    b = Builder(Statics())
    x = b.add_param(I32)
    b.mul(x, x)  # dead
    return Function("increment", (I32,), b.finish_region([b.add(x, i32(1))]))


@pytest.mark.parametrize("opcode", [opcode for opcode in Opcode if opcode.is_integer_comparison])
def test_inverse_negates_comparison_with_swapped_operands(opcode):
    for x in map(i32, (-1, 0, 1)):
        for y in map(i32, (-1, 0, 1)):
            assert evaluate_op(opcode, BOOL, (x, y)) is not evaluate_op(opcode.inverse, BOOL, (y, x))


def test_run_pass_removes_dead_code_and_dumps_selected_pass(monkeypatch, capsys):
    monkeypatch.setenv("RSFRONT_DUMP_IR", "copy_function")
    result = run_pass(copy_function, build_increment())
    assert [op.opcode for op in result.body.ops] == [Opcode.ADD]
    header, *listing = capsys.readouterr().err.splitlines()
    assert header.startswith("; copy_function(increment): rewritten, ")
    assert listing[1] == "  %1: i32 = add %0, 1"
    monkeypatch.setenv("RSFRONT_DUMP_IR", "time")
    run_pass(copy_function, build_increment())
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("attr", "lane", "add cannot have the attribute 'lane'"),
        ("opcode", Opcode.FADD, "fadd cannot take"),
        ("args", (Builder(Statics()).add_param(I32), i32(1)), "operand 0 of add is not dominated"),
    ],
)
def test_run_pass_names_pass_that_produces_invalid_ir(field, value, message):
    def corrupt_function(function):
        result = copy_function(function)
        setattr(result.body.ops[-1], field, value)
        return result

    with pytest.raises(InvalidIR, match=f"corrupt_function, in function increment: {message}"):
        run_pass(corrupt_function, build_increment())


def test_rewriter_preserves_loop_kind():
    b = Builder(Statics())
    b.emit_for(i32(0), b.add_param(I32), lambda _: None, kind=LoopKind.INTERIOR)
    assert copy_function(Function("loop", body=b.finish_region())).body.find_loops(LoopKind.INTERIOR)


def test_uniform_counter_is_varying_after_divergent_exit():
    b = Builder(Statics())
    lane, limit = b.add_param(I32), b.add_param(I32)

    def count_until(end):
        def emit_iteration(counter):
            b.break_if(b.ule(end, counter), [counter])
            return [b.add(counter, i32(1))]

        return b.emit_loop(emit_iteration, [i32(0)], [I32])[0]

    divergent, uniform = count_until(lane), count_until(limit)
    varying = find_varying(b.finish_region([divergent, uniform]), [lane])
    assert divergent in varying and divergent.op.regions[0].params[0] not in varying
    assert uniform not in varying
    assert is_divergent(divergent.op, varying) and not is_divergent(uniform.op, varying)


@pytest.mark.parametrize(
    ("atomics", "uses_result", "expected_count"),
    [
        ([Opcode.ADD, Opcode.ADD], False, 1),
        ([Opcode.ADD, Opcode.ADD], True, 0),
        ([Opcode.ADD, Opcode.SMAX], False, 0),
        ([Opcode.CAS], False, 0),
    ],
)
def test_privatization_requires_one_commutative_atomic_with_unused_result(
    atomics, uses_result, expected_count
):
    b = Builder(Statics())
    for atomic in atomics:
        results = b.emit_op(
            Opcode.UPDATE, [i64(64), i32(4), i32(0), i32(1)], [I32], Access(I32, 4, atomic=atomic)
        )
    entry = Function("count", body=b.finish_region(results if uses_result else ()))
    assert len(find_privatizable_atomics(entry, lambda base: base, lambda _: True)) == expected_count
