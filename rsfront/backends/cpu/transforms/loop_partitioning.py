"""Loop partitioning: splits each row loop into a fast interior loop and a general border loop.

A scalar guard tests the predictions of `analysis/speculation.py` for a whole span of work items. A span that
passes runs with vector loads, and without masks, clamps or bounds checks. The rest runs the original body.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

from rsfront.backends.cpu.analysis.speculation import UNIFORM, SpeculationAnalysis
from rsfront.backends.cpu.transforms.speculative_rewriters import GuardBuilder, SpeculativeRewriter
from rsfront.ir.builder import Builder, Values
from rsfront.ir.nodes import FALSE, I32, I64, TRUE, Function, LoopKind, Op, Region, Statics, Value, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.value_ranges import RangeAnalysis
from rsfront.passes.rewriter import Rewriter

_MAX_SPAN_LENGTH = 1 << 14  # at the maximum step, a value still changes by less than 2**31 within a span
_MAX_BACKOFF = 16
_MAX_ALIAS_PAIRS = 16


class _LoopPartitioner(Rewriter):
    def __init__(self, statics: Statics, ranges: RangeAnalysis, narrow_borders: bool) -> None:
        super().__init__(statics)
        self._ranges = ranges
        self._narrow_borders = narrow_borders

    def _emit_idempotence_test(self, body: Region) -> Value:
        """The run-time condition that a work item is idempotent: its stores do not alias its loads."""
        b, accesses = self.b, [op for op in body.walk() if op.opcode.is_raw_access]
        read = dict.fromkeys(op.args[:2] for op in body.find_all(Opcode.READ))
        written = dict.fromkeys(op.args[:2] for op in body.find_all(Opcode.WRITE))
        is_analyzable = all(
            op.opcode is not Opcode.UPDATE and op.args[0].depth == op.args[1].depth == 0 for op in accesses
        )
        if body.params or not is_analyzable or len(read) * len(written) > _MAX_ALIAS_PAIRS:
            return FALSE
        condition = TRUE
        for pair in product(map(self.map_values, read), list(map(self.map_values, written))):
            ends = [b.add(base, b.cast_int(size, I64)) for base, size in pair]
            disjoint = b.or_(b.ule(ends[0], pair[1][0]), b.ule(ends[1], pair[0][0]))
            condition = b.and_(condition, disjoint)
        return condition

    def rewrite_loop(self, op: Op, initial: Values) -> Values:
        if op.loop_kind is not LoopKind.ROW:
            return super().rewrite_loop(op, initial)
        (bounds,), (stop,) = op.regions[0].find_children(Opcode.ROW_BOUNDS), op.breaks
        b, original, x_first = self.b, op.regions[0], bounds.args[0]
        index = original.params.index(x_first)
        state, next_state = (
            [*values[:index], *values[index + 1 :]] for values in (original.params, original.yields)
        )
        body = Region(state, [inner for inner in original.ops if inner not in (bounds, stop)], next_state)
        speculation, end = (
            SpeculationAnalysis(body, x_first, UNIFORM, self._ranges),
            self.map_values(bounds.args)[1],
        )
        lanes = b.get_thread_index("lanes")
        border_lanes = b.get_thread_index("narrow_lanes") if self._narrow_borders else lanes
        border_kind = LoopKind.NARROW if self._narrow_borders else LoopKind.BORDER
        # If a span is not a whole number of vectors, its last vector overlaps the previous one.
        unit = b.select(self._emit_idempotence_test(body), border_lanes, lanes)

        def emit_vector_loop(
            kind: LoopKind,
            start: Value,
            stop: Value,
            step: Value,
            carried: Values,
            visit: Callable[..., Values],
        ) -> Values:
            def emit_iteration(x: Value, *current: Value) -> Values:
                b.break_if(b.ule(stop, x), [x, *current])
                return [b.add(x, step), *visit(x, dict(zip(state, current)))]

            return b.emit_loop(
                emit_iteration, [start, *carried], [I32, *(value.type for value in state)], kind
            )

        def emit_interior(stop: Value, x: Value, value_map: dict[Value, Value]) -> Values:
            if unit is not lanes:
                x = b.umin(x, b.sub(stop, lanes))
            return SpeculativeRewriter(self, speculation, value_map | {x_first: x}).rewrite_ops(body, state)

        def emit_border(x: Value, value_map: dict[Value, Value]) -> Values:
            rewriter = Rewriter(b.statics)
            rewriter.b, rewriter.value_map = b, self.value_map | value_map | {x_first: x}
            if self._narrow_borders:
                lanes = (arg for op in body.walk() for arg in op.args if arg.is_query(Opcode.THREAD, "lane"))
                rewriter.value_map |= dict.fromkeys(lanes, b.get_thread_index("narrow_lane"))
            return rewriter.rewrite_region(body)

        def emit_guard(x: Value, length: Value) -> Value:
            guard = GuardBuilder(self, speculation, {x_first: x}, length)
            guard.rewrite_ops(body)
            return b.read_var(guard.passed)

        def emit_segment(x: Value, backoff: Value, *carried: Value) -> Values:
            """Runs the longest interior span from `x`, or else `backoff` vectors of the border loop."""
            b.break_if(b.ule(end, x), carried)
            remaining = b.sub(end, x)
            length = _find_longest_span(
                b, b.umin(remaining, i32(_MAX_SPAN_LENGTH)), lanes, unit, partial(emit_guard, x)
            )
            stop = b.add(x, length)
            _, *after = emit_vector_loop(
                LoopKind.INTERIOR, x, stop, lanes, carried, partial(emit_interior, stop)
            )
            x = stop
            failed = b.eq(length, i32(0))
            border_length = b.select(failed, b.umin(remaining, b.mul(backoff, border_lanes)), i32(0))
            x, *after = emit_vector_loop(
                border_kind, x, b.add(x, border_length), border_lanes, after, emit_border
            )
            doubled = b.umin(b.add(backoff, backoff), i32(_MAX_BACKOFF))
            return [x, b.select(failed, doubled, i32(1)), *after]

        starts = [initial[index], i32(1), *initial[:index], *initial[index + 1 :]]
        self.value_map.update(zip(state, b.emit_loop(emit_segment, starts, [value.type for value in state])))
        return self.map_values(stop.args[1:])


def _find_longest_span(
    b: Builder, limit: Value, lanes: Value, unit: Value, emit_guard: Callable[[Value], Value]
) -> Value:
    """Tests one vector and, if it passes, all of `limit` and then ever shorter multiples of `unit`."""
    unit_mask = b.sub(i32(0), unit)
    maximum = b.and_(limit, unit_mask)

    def try_length(count: Value, margin: Value) -> Values:
        b.break_if(b.ult(maximum, lanes), [i32(0)])
        passed, is_first = emit_guard(count), b.eq(margin, i32(0))
        b.break_if(b.xor(passed, is_first), [b.select(passed, count, i32(0))])
        half = b.smax(b.and_(b.lshr(count, i32(1)), unit_mask), lanes)
        shorter = b.umin(b.smax(b.sub(maximum, margin), half), count)
        return [b.select(is_first, maximum, shorter), b.umax(b.add(margin, margin), unit)]

    return b.emit_loop(try_length, [lanes, i32(0)], [I32])[0]


def partition_loops(entry: Function, statics: Statics, narrow_borders: bool) -> Function:
    """`narrow_borders`: the border loop may use fewer lanes, because no state is kept per lane."""
    return _LoopPartitioner(statics, RangeAnalysis(entry), narrow_borders).rewrite_function(entry)
