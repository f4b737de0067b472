"""Loop versioning for scalar code: tests the bounds checks of a counted innermost loop once, before it.

If they all pass, a copy of the loop without checks runs, which LLVM can vectorize.
"""

from functools import partial

from rsfront.backends.cpu.analysis.speculation import SpeculationAnalysis
from rsfront.backends.cpu.transforms.speculative_rewriters import GuardBuilder, SpeculativeRewriter
from rsfront.ir.builder import Values
from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import I32, Function, Op, Ramp, Region, Statics, Value, find_reachable, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph

_MAX_BODY_OPS = 250
_MAX_UNPOLLED_OPS = (
    1 << 28
)  # iterations times operations, because the unchecked copy does not poll for interrupts


def _match_counted_loop(loop: Op) -> tuple[Op, Value] | None:
    """The break and the induction variable of an innermost loop such as `for (...; i < end; i++)`."""
    body = loop.regions[0]
    break_op = next(iter(loop.breaks), None)
    test = break_op.args[0].op if break_op else None
    if not (break_op and test and test.opcode.is_integer_ordering) or body.count_ops() > _MAX_BODY_OPS:
        return None
    end, counter = test.args
    next_values = dict(zip(body.params, body.yields))
    if counter not in next_values or counter.type is not I32 or end.depth >= counter.depth:
        return None
    # The operations before the break run once more than the others, so they must be loop-invariant.
    header = (op for op in body.ops[: body.ops.index(break_op)] if op is not test)
    is_invariant = all(op.opcode is Opcode.CHECK and op.args[0].depth < counter.depth for op in header)
    is_innermost = not body.find_all(Opcode.LOOP, Opcode.CALL, Opcode.HOST_CALL)
    is_counted = split_constant(next_values[counter]) == (counter, 1)
    return (break_op, counter) if is_invariant and is_innermost and is_counted else None


class _ScalarSpeculator(SpeculativeRewriter):
    def get_all_lanes(self, value: Value) -> Value:
        return self.get_first_lane(value)


class _CheckHoister(Rewriter):
    def rewrite_loop(self, op: Op, initial: Values) -> Values:
        match, original = _match_counted_loop(op), super().rewrite_loop
        if not match:
            return original(op, initial)
        b, body, (break_op, counter) = self.b, op.regions[0], match
        iteration = Region(body.params, [inner for inner in body.ops if inner.opcode is not Opcode.BREAK])
        speculation = SpeculationAnalysis(iteration, counter, Ramp(1))
        if not any(check.args[0].depth >= counter.depth for check in speculation.passing_checks):
            return original(op, initial)
        test = break_op.args[0].op
        assert test
        start, end = initial[body.params.index(counter)], self.map_values(test.args)[0]
        count = b.add(b.sub(end, start), i32(test.opcode.is_strict))
        max_step = max(abs(ramp.step) for ramp in speculation.ramps.values() if ramp)
        max_count = min(_MAX_UNPOLLED_OPS // body.count_ops(), I32.max_value // max_step)
        # If `end` is the type's maximum, the induction variable could overflow instead of passing it.
        terminates = b.emit_arith(test.opcode.less_than, start, b.add(start, count))
        guard = GuardBuilder(self, speculation, {counter: start}, count)
        guard.rewrite_ops(iteration)
        is_safe = b.and_(b.and_(terminates, b.ule(count, i32(max_count))), b.read_var(guard.passed))

        def emit_iteration(*params: Value) -> Values:
            b.emit_op(Opcode.TRIP_COUNT, [count])
            rewriter = _ScalarSpeculator(self, speculation, dict(zip(body.params, params)))
            return rewriter.rewrite_ops(body, body.params)

        unchecked = partial(
            b.emit_loop, emit_iteration, initial, [result.type for result in op.results], op.loop_kind
        )
        return b.if_(is_safe, unchecked, partial(original, op, initial))


def hoist_bounds_checks(root: Function, statics: Statics) -> Function:
    if not any(
        _match_counted_loop(op)
        for function in find_reachable(root)
        for op in function.body.find_all(Opcode.LOOP)
    ):
        return root
    return rewrite_call_graph(root, lambda _: _CheckHoister(statics))
