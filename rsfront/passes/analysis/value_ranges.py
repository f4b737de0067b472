"""Interval analysis of every value. A branch, break or check narrows its operands in the code it guards."""

from collections.abc import Sequence

from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import BOOL, I32, Access, Function, GlobalSlice, Op, Region, Value, find_reachable
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.interval_arithmetic import (
    ANY_FLOAT,
    Range,
    compute_range,
    get_limits,
    join_ranges,
)

_MAX_LOOP_DEPTH = 5  # each violated assumption reanalyzes the loop, so nesting costs exponential time


class RangeAnalysis:
    def __init__(self, function: Function) -> None:
        self.by_value: dict[Value, Range] = {}
        self.operand_ranges: dict[Op, Sequence[Range]] = {}  # refined by each operation's guards
        self._refinements: dict[Value, Range] = {}
        self._loop_depth = 0
        self._break_ranges: list[Sequence[Range]] = []
        self._analyze_region(function.body)

    def get_range(self, value: Value) -> Range:
        if value.const is not None:
            return (value.const, value.const) if value.const == value.const else ANY_FLOAT
        return self._refinements.get(value) or self.by_value.get(value) or get_limits(value.type)

    def _analyze_region(
        self, region: Region, condition: Value | None = None, truth: bool = True
    ) -> list[Range]:
        outer, self._refinements = self._refinements, dict(self._refinements)
        if condition:
            self._assume_condition(condition, truth)
        for op in region.ops:
            args = self.operand_ranges[op] = [self.get_range(arg) for arg in op.args]
            self.by_value.update(zip(op.results, self._analyze_op(op, args)))
        yields = [self.get_range(value) for value in region.yields]
        self._refinements = outer
        return yields

    def _analyze_op(self, op: Op, args: Sequence[Range]) -> Sequence[Range]:
        types = [result.type for result in op.results]
        if op.opcode.is_arithmetic and op.opcode is not Opcode.PACK:
            return [compute_range(op.opcode, types[0], op.args[-1].type, args)]
        loaded = op.fetch.access if op.opcode is Opcode.FETCH else op.attr
        if isinstance(loaded, Access | GlobalSlice) and op.opcode is not Opcode.LOAD and loaded.size < 4:
            return [(0, (1 << 8 * loaded.size) - 1)] * len(types)
        if op.opcode in (Opcode.FIELD, Opcode.THREAD) or (op.opcode is Opcode.LAUNCH and types[0] is I32):
            return [(0, min(types[0].max_value, 1 << 48))]
        if op.opcode is Opcode.IF:
            arms = (self._analyze_region(arm, op.args[0], arm is op.regions[0]) for arm in op.regions)
            return list(map(join_ranges, *arms))
        if op.opcode is Opcode.LOOP:
            return self._analyze_loop(op, args)
        if op.opcode is Opcode.BREAK:
            self._break_ranges.append(args[1:])
        if op.opcode in (Opcode.BREAK, Opcode.CHECK):
            self._assume_condition(op.args[0], op.opcode is Opcode.CHECK)
        return list(map(get_limits, types))

    def _analyze_loop(self, op: Op, initial: Sequence[Range]) -> Sequence[Range]:
        """Assumes that each counter is monotonic, and drops the assumptions that the loop body violates."""
        body = op.regions[0]
        assumed: dict[Value, Range] = {}
        for param, start, next_value in zip(body.params, initial, body.yields):
            base, step = split_constant(next_value) if not param.type.is_float else (None, 0)
            if base is param and self._loop_depth < _MAX_LOOP_DEPTH:
                assumed[param] = (
                    (start[0], param.type.max_value) if step > 0 else (param.type.min_value, start[1])
                )
        outer = self._break_ranges
        self._loop_depth += 1
        is_first = self._loop_depth <= _MAX_LOOP_DEPTH
        while True:
            self._break_ranges = []
            self.by_value.update(
                {param: assumed.get(param) or get_limits(param.type) for param in body.params}
            )
            next_ranges = dict(zip(body.params, self._analyze_region(body)))
            violated = [
                param
                for param, interval in assumed.items()
                if join_ranges(interval, next_ranges[param]) != interval
            ]
            # A value whose next range is narrow for any input, such as a `ushort` sum, is always narrow.
            narrow = {
                param: joined
                for param, start in zip(body.params, initial)
                if is_first and param.type is I32 and param not in assumed
                if (joined := join_ranges(start, next_ranges[param]))[1] - joined[0] < 1 << 16
            }
            if not violated and not narrow:
                break
            assumed |= narrow
            is_first = False
            for param in violated:
                del assumed[param]
        self._loop_depth -= 1
        exits, self._break_ranges = self._break_ranges, outer
        if not exits:
            return [get_limits(result.type) for result in op.results]
        return [(min(low for low, _ in ranges), max(high for _, high in ranges)) for ranges in zip(*exits)]

    def _refine_range(self, value: Value, low: float, high: float) -> None:
        known = self.get_range(value)
        low, high = max(low, known[0]), min(high, known[1])
        if value.const is None and low <= high:
            self._refinements[value] = low, high

    def _assume_condition(self, condition: Value, truth: bool) -> None:
        self._refine_range(condition, truth, truth)
        op = condition.op
        if op is None or not op.opcode.is_pure or len(op.args) != 2:
            return
        a, b = op.args
        if op.opcode is (Opcode.AND if truth else Opcode.OR):
            self._assume_condition(a, truth)
            self._assume_condition(b, truth)
        elif op.opcode is (Opcode.EQ if truth else Opcode.NE) and a.type is not BOOL:
            self._refine_range(a, *self.get_range(b))
        elif op.opcode.is_integer_ordering:
            gap = int(op.opcode.is_strict == truth)
            a, b = (a, b) if truth else (b, a)
            if op.opcode.is_unsigned:
                if self.get_range(b)[0] < 0:
                    return
                self._refine_range(a, 0, a.type.max_value)
            self._refine_range(a, a.type.min_value, self.get_range(b)[1] - gap)
            self._refine_range(b, self.get_range(a)[0] + gap, b.type.max_value)


def find_operand_ranges(root: Function) -> dict[Op, Sequence[Range]]:
    analyses = map(RangeAnalysis, find_reachable(root))
    return {op: ranges for analysis in analyses for op, ranges in analysis.operand_ranges.items()}
