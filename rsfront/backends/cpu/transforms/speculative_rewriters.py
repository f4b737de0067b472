"""Rewrites a loop body twice: as the guard that tests its predictions, and as the body that assumes them."""

from collections.abc import Callable, Sequence
from functools import partial

from rsfront.backends.cpu.analysis.speculation import (
    UNIFORM,
    SpeculationAnalysis,
    count_dropped_bits,
    predict_constant,
)
from rsfront.ir.builder import Values
from rsfront.ir.nodes import BOOL, FALSE, I32, I64, TRUE, Op, Ramp, Region, Value, constant, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter

_MAX_GUARD_ITERATIONS = 1 << 16  # for all the loops in one guard


class SpeculativeRewriter(Rewriter):
    """Rewrites a body assuming that the predictions hold. A predictable value maps to its first lane."""

    def __init__(self, outer: Rewriter, speculation: SpeculationAnalysis, first: dict[Value, Value]) -> None:
        super().__init__(outer.b.statics)
        self.b, self.value_map, self.speculation = outer.b, outer.value_map | first, speculation

    def add_assumption(self, condition: Callable[[], Value]) -> None:
        pass

    def emit_distance(self, ramp: Ramp, value: Value) -> Value:
        """The difference between the last and first lanes of the span."""
        raise NotImplementedError

    def get_first_lane(self, value: Value) -> Value:
        if value.is_query(Opcode.THREAD, "lane"):
            return i32(0)
        return self.value_map.get(value, value)

    def get_all_lanes(self, value: Value) -> Value:
        ramp, first = self.speculation.get_ramp(value), self.get_first_lane(value)
        return (
            self.b.add(first, self.b.emit_pure(Opcode.RAMP, value.type, (), ramp))
            if ramp and ramp.step
            else first
        )

    def map_to_targets(self, targets: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        return [
            self.get_first_lane(v) if self.speculation.get_ramp(t) else self.get_all_lanes(v)
            for t, v in zip(targets, values)
        ]

    def _emit_endpoints(self, value: Value, less_equal: Opcode) -> tuple[Value, Value]:
        """The first and last lanes, assuming that the others lie between them."""
        first, ramp = self.get_first_lane(value), self.speculation.get_ramp(value)
        if not ramp or not ramp.step:
            return first, first
        last = self.b.add(first, self.emit_distance(ramp, value))
        self.add_assumption(
            lambda: self.b.emit_arith(less_equal, *((first, last) if ramp.step > 0 else (last, first)))
        )
        return first, last

    def _compare_all_lanes(self, opcode: Opcode, x: Value, y: Value, truth: bool = True) -> Value:
        b = self.b
        if opcode in (Opcode.EQ, Opcode.NE):
            disjoint = b.or_(
                self._compare_all_lanes(Opcode.SLT, x, y), self._compare_all_lanes(Opcode.SLT, y, x)
            )
            return disjoint if (opcode is Opcode.NE) == truth else FALSE
        if not truth:
            opcode, x, y = opcode.inverse, y, x
        x_ends, y_ends = (
            self._emit_endpoints(x, opcode.less_equal),
            self._emit_endpoints(y, opcode.less_equal),
        )
        # Unless both are linear, the maximum of one is compared with the minimum of the other.
        is_stepped = any(ramp and ramp.shift for ramp in map(self.speculation.get_ramp, (x, y)))
        pairs = [(0, 0), (1, 1), *[(0, 1), (1, 0)] * is_stepped]
        condition = TRUE
        for i, j in pairs:
            condition = b.and_(condition, b.emit_arith(opcode, x_ends[i], y_ends[j]))
        return condition

    def copy_op(self, op: Op) -> None:
        self.b.site, speculation = op.site, self.speculation
        if op.opcode is Opcode.IF:
            self._copy_if(op)
        elif op.opcode is Opcode.LOOP:
            self._copy_loop(op)
        elif op.opcode.is_pure and speculation.get_ramp(op.results[0]):
            self.value_map[op.results[0]] = self._rewrite_predictable(op)
        elif op in speculation.passing_checks:
            self.add_assumption(partial(self._test_check, op.args[0]))
        elif op in speculation.lookups:
            start, size = (
                self.get_first_lane(speculation.lookups[op] or i32(0)),
                self.get_first_lane(op.args[1]),
            )
            limit = self.b.smax(self.b.sub(size, i32(255)), i32(0))
            self.add_assumption(partial(self.b.ult, start, limit))
            self.emit_lookup(op, start)
        elif op in speculation.vector_accesses:
            self.add_assumption(partial(self._test_in_bounds, op))
            self.emit_vector_access(op)
        else:
            self.copy_unpredicted(op)

    def _test_check(self, condition: Value) -> Value:
        if (test := condition.op) and self.speculation.is_varying_test(test):
            return self._compare_all_lanes(test.opcode, test.args[0], test.args[1])
        if test and self.speculation.is_byte_index_test(test):
            return self.b.ult(constant(test.args[1].type, 255), self.get_first_lane(test.args[1]))
        return self.get_first_lane(condition)

    def _rewrite_predictable(self, op: Op) -> Value:
        b, speculation, result = self.b, self.speculation, op.results[0]
        if result.type is BOOL and (truth := speculation.get_prediction(result)) is not None:
            if speculation.is_varying_test(op):
                self.add_assumption(
                    lambda: self._compare_all_lanes(op.opcode, op.args[0], op.args[1], bool(truth))
                )
            return constant(BOOL, truth)
        if op.opcode is Opcode.SELECT and (taken := speculation.get_prediction(op.args[0])) is not None:
            return self.get_first_lane(op.args[1 if taken else 2])
        args = list(map(self.get_first_lane, op.args))
        affine = [arg for arg in op.args if speculation.get_ramp(arg) != UNIFORM]
        if op in speculation.coherent_tests:
            tests = (
                partial(self._compare_all_lanes, op.opcode, op.args[0], op.args[1], truth)
                for truth in (True, False)
            )
            self.add_assumption(lambda: b.or_(*(taken() for taken in tests)))
        elif op.opcode is Opcode.MUL and affine:
            for index, factor in enumerate(op.args):
                if (expected := predict_constant(factor)) is not None:
                    self.add_assumption(partial(b.eq, args[index], constant(factor.type, expected)))
                    args[index] = constant(factor.type, expected)
        elif op.opcode.is_integer_min_max and affine:
            other = op.args[op.args[0] is affine[0]]
            pair = (affine[0], other) if op.opcode.is_min else (other, affine[0])
            self.add_assumption(lambda: self._compare_all_lanes(op.opcode.less_equal, *pair))
            return self.get_first_lane(affine[0])
        elif affine and (op.opcode.is_integer_comparison or op.opcode.is_extension):
            for arg in affine:
                self.add_assumption(partial(self._assume_no_overflow, arg, op.opcode.less_equal))
        elif affine and op.opcode is Opcode.AND and not count_dropped_bits(op):
            mask = op.args[op.args[0] is affine[0]]
            above = b.add(self.get_first_lane(mask), constant(mask.type, 1))
            self.add_assumption(
                lambda: b.eq(b.and_(self.get_first_lane(mask), above), constant(mask.type, 0))
            )
            self.add_assumption(lambda: self._compare_all_lanes(Opcode.ULE, affine[0], mask))
            return self.get_first_lane(affine[0])
        elif affine and (op.opcode.is_remainder or count_dropped_bits(op)):
            self.add_assumption(partial(self._test_division, op))
        return self.rewrite_op(op, args)[0]

    def _assume_no_overflow(self, value: Value, less_equal: Opcode) -> Value:
        self._emit_endpoints(value, less_equal)
        return TRUE

    def _test_division(self, op: Op) -> Value:
        b, ramp = self.b, self.speculation.get_ramp(op.results[0])
        assert ramp
        first, last = self._emit_endpoints(op.args[0], Opcode.SLE)
        if not op.opcode.is_remainder:
            low_bits = b.and_(first, constant(first.type, (1 << ramp.shift) - 1))
            condition = b.eq(low_bits, constant(first.type, ramp.phase))
        else:
            divisor = self.get_first_lane(op.args[1])
            condition = b.slt(b.add(b.urem(first, divisor), b.sub(last, first)), divisor)
        return b.and_(condition, b.sle(constant(first.type, 0), first))

    def _test_in_bounds(self, op: Op) -> Value:
        """Whether the whole access is inside the object, including its gaps and inactive lanes."""
        b, ramp, size = self.b, self.speculation.get_ramp(op.args[2]), self.get_first_lane(op.args[1])
        assert ramp
        extent = constant(size.type, max(abs(ramp.step), op.access.total_size) - 1)
        limit = b.smax(b.sub(size, extent), constant(size.type, 0))
        return b.and_(*(b.ult(end, limit) for end in self._emit_endpoints(op.args[2], Opcode.ULE)))

    def rewrite_ops(self, region: Region, targets: Sequence[Value] = ()) -> list[Value]:
        for op in region.ops:
            self.copy_op(op)
        return self.map_yields(targets, region.yields)

    def filter_live(self, values: Sequence[Value]) -> Sequence[Value]:
        return values

    def map_yields(self, targets: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        by_target = dict(zip(targets, values))
        return self.map_to_targets(
            self.filter_live(targets), [by_target[target] for target in self.filter_live(targets)]
        )

    def _copy_if(self, op: Op) -> None:
        taken = self.speculation.get_prediction(op.args[0])
        results = (
            self.emit_branch(op) if taken is None else self.rewrite_ops(op.regions[not taken], op.results)
        )
        self.value_map.update(zip(self.filter_live(op.results), results))

    def emit_branch(self, op: Op) -> Values:
        return self.b.if_(
            self.get_first_lane(op.args[0]),
            *(partial(self.rewrite_ops, arm, op.results) for arm in op.regions),
        )

    def _copy_loop(self, op: Op) -> None:
        body = op.regions[0]

        def emit_iteration(*params: Value) -> Values:
            self.value_map.update(zip(self.filter_live(body.params), params))
            return self.rewrite_ops(body, body.params)

        if self.needs_loop(op):
            results = self.filter_live(op.results)
            new_results = self.b.emit_loop(
                emit_iteration, self.map_yields(body.params, op.args), [result.type for result in results]
            )
            self.value_map.update(zip(results, new_results))

    def needs_loop(self, loop: Op) -> bool:
        return True

    def emit_vector_access(self, op: Op) -> None:
        args = [*map(self.get_first_lane, op.args[:3]), *map(self.get_all_lanes, op.args[3:])]
        access = op.access._replace(ramp=self.speculation.get_ramp(op.args[2]))
        self.value_map.update(
            zip(op.results, self.b.emit_op(op.opcode, args, [r.type for r in op.results], access))
        )

    def emit_lookup(self, op: Op, start: Value) -> None:
        b, offset = self.b, op.args[2]
        index = (
            next(term for term in offset.match_op(Opcode.ADD) if not self.speculation.get_ramp(term))
            if self.speculation.lookups[op]
            else offset
        )
        args = [
            b.add(self.get_first_lane(op.args[0]), b.cast_int(start, I64)),
            i32(256),
            self.get_all_lanes(index),
        ]
        self.value_map[op.results[0]] = b.emit_op(
            Opcode.READ, args, [I32], op.access._replace(is_table=True)
        )[0]

    def copy_unpredicted(self, op: Op) -> None:
        if op.opcode is Opcode.BREAK:
            self.b.break_if(self.get_all_lanes(op.args[0]), list(map(self.get_all_lanes, op.args[1:])))
            return
        self.value_map.update(zip(op.results, self.rewrite_op(op, list(map(self.get_all_lanes, op.args)))))


class GuardBuilder(SpeculativeRewriter):
    """Emits the guard: evaluates only the predictable values, in every branch that the span may take."""

    def __init__(
        self, outer: Rewriter, speculation: SpeculationAnalysis, first: dict[Value, Value], length: Value
    ) -> None:
        super().__init__(outer, speculation, first)
        self.passed = self.b.new_var(BOOL, TRUE)
        self._length = length
        self._iterations = self.b.new_var(I32, i32(0))

    def add_assumption(self, condition: Callable[[], Value]) -> None:
        outcome = condition()
        self.b.write_var(self.passed, self.b.and_(self.b.read_var(self.passed), outcome))

    def emit_distance(self, ramp: Ramp, value: Value) -> Value:
        b = self.b
        last = b.lshr(b.add(self._length, i32(ramp.phase - 1)), i32(ramp.shift))
        return b.mul(b.cast_int(last, value.type), constant(value.type, ramp.step))

    def filter_live(self, values: Sequence[Value]) -> Sequence[Value]:
        return [value for value in values if self.speculation.get_ramp(value)]

    def emit_branch(self, op: Op) -> Values:
        if self.speculation.get_ramp(op.args[0]):
            return super().emit_branch(op)
        for arm in op.regions:
            self.rewrite_ops(arm)
        return ()

    def needs_loop(self, loop: Op) -> bool:
        """If it returns False, the predictions are loop-invariant and have been tested once."""
        speculation, body = self.speculation, loop.regions[0]
        ops = body.walk()
        if loop not in speculation.counted_loops:
            self.rewrite_ops(Region(ops=[op for op in body.ops if op.opcode is not Opcode.BREAK]))
            return False
        is_affine = any((ramp := speculation.get_ramp(arg)) and ramp.step for op in ops for arg in op.args)
        checks = [op.args[0] for op in ops if op in speculation.passing_checks]
        if (
            is_affine
            or any(op in speculation.lookups for op in ops)
            or any(condition.depth > self.speculation.depth for condition in checks)
        ):
            return True
        for condition in checks:
            self.add_assumption(partial(self._test_check, condition))
        return False

    def emit_vector_access(self, op: Op) -> None:
        pass

    def emit_lookup(self, op: Op, start: Value) -> None:
        pass

    def copy_unpredicted(self, op: Op) -> None:
        if op.opcode is Opcode.BREAK:
            # A loop that no work item enters may be infinite.
            count = self.b.add(self.b.read_var(self._iterations), i32(1))
            self.b.write_var(self._iterations, count)
            self.add_assumption(partial(self.b.ult, count, i32(_MAX_GUARD_ITERATIONS)))
            self.b.break_if(
                self.b.or_(self.get_first_lane(op.args[0]), self.b.not_(self.b.read_var(self.passed)))
            )
