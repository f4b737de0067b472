"""Predicts affine indices and branch directions for a span of work items away from the image borders.

A value is predictable if it has a `Ramp`: it equals its first lane plus a fixed pattern, and the first lane
depends only on the launch, never on memory, so a guard can test it before the span runs. Clamps are predicted
to have no effect, and branches on a coordinate to be coherent.
"""

from collections.abc import Sequence

from rsfront.backends.cpu.analysis.uniformity import MAX_STEP, MIN_DIVISOR
from rsfront.ir.fold import match_counter_step, split_constant
from rsfront.ir.nodes import BOOL, I32, Access, Op, Ramp, Region, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.dependence import find_backward_slice, get_pure_operands
from rsfront.passes.analysis.value_ranges import RangeAnalysis

UNIFORM = Ramp(0)

_MAX_STEP_ELEMENTS = 8  # beyond this, most of a vector load would be discarded
_MAX_BORDER_WIDTH = 64
_MAX_RAMP_SHIFT = 2  # log2 of the maximum number of lanes that share a value


def is_vectorizable_step(opcode: Opcode, access: Access, step: int) -> bool:
    """Whether one vector access is profitable for lanes that are `step` bytes apart."""
    if (
        opcode is Opcode.UPDATE
        or step % access.size
        or (opcode is Opcode.WRITE and abs(step) < access.total_size)
    ):
        return False
    return abs(step) <= max(_MAX_STEP_ELEMENTS * access.size, access.total_size)


def _find_control_slice(body: Region) -> set[Value]:
    """The integers that an address, a branch or a check depends on."""
    seeds: list[Value] = []
    sources: dict[Value, list[Value]] = {}
    for op in body.walk():
        if op.opcode in (Opcode.READ, Opcode.WRITE, Opcode.CHECK, Opcode.IF, Opcode.BREAK):
            seeds.append(op.args[2 if op.opcode in (Opcode.READ, Opcode.WRITE) else 0])
        if op.opcode is Opcode.LOOP:
            sources.update({param: [start] for param, start in zip(op.regions[0].params, op.args)})
        elif op.opcode is Opcode.IF:
            sources.update(zip(op.results, map(list, zip(*(arm.yields for arm in op.regions)))))

    def get_operands(value: Value) -> Sequence[Value]:
        return () if value.type.is_float else get_pure_operands(value) or sources.get(value, ())

    return {value for value in find_backward_slice(seeds, get_operands) if not value.type.is_float}


def _find_conditions(body: Region) -> set[Value]:
    """The branch conditions, and the operands of those that are logical combinations."""
    conditions = (op.args[0] for op in body.find_all(Opcode.IF))
    return find_backward_slice(conditions, lambda v: v.op.args if v.op and v.op.opcode.is_bitwise else ())


class SpeculationAnalysis:
    """Predictions for the loop `body`, whose induction variable `counter` follows `ramp` over one span.

    Without `ranges`, the only prediction is that unconditionally executed checks pass.
    """

    def __init__(self, body: Region, counter: Value, ramp: Ramp, ranges: RangeAnalysis | None = None) -> None:
        self.ramps: dict[Value, Ramp | None] = dict.fromkeys(body.params)
        self.ramps[counter] = ramp
        self.predictions: dict[Value, bool] = {}  # the predicted value of each condition
        self.coherent_tests: set[Op] = set()  # comparisons predicted to be equal in all lanes, true or false
        self.vector_accesses: set[Op] = set()  # accesses that become vector loads and stores
        self.passing_checks: set[Op] = set()
        self.counted_loops: set[Op] = set()  # loops with a predictable trip count
        self.lookups: dict[Op, Value | None] = {}  # byte loads indexed by a byte, with the table's offset
        self._ranges = ranges
        self.depth, self._loop_depth = counter.depth, 0
        self._control_slice = _find_control_slice(body) if ranges else set()
        self._conditions = _find_conditions(body) if ranges else set()
        self._visit_region(body, True)

    def get_ramp(self, value: Value) -> Ramp | None:
        """Values defined outside the loop are uniform, except the lane index."""
        if value.is_query(Opcode.THREAD, "lane"):
            return Ramp(1)
        return self.ramps.get(value, UNIFORM)

    def is_varying_test(self, comparison: Op) -> bool:
        """Whether `comparison` compares two predictable values that have different ramps."""
        if not comparison.opcode.is_integer_comparison or comparison.args[0].type is BOOL:
            return False
        lhs, rhs = map(self.get_ramp, comparison.args)
        return lhs is not None and rhs is not None and lhs != rhs

    def get_prediction(self, condition: Value) -> bool | None:
        return self.predictions.get(condition, condition.const)

    def _predict_logical(self, op: Op) -> bool | None:
        lhs, rhs = map(self.get_prediction, op.args)
        if lhs is not None and rhs is not None:
            return bool({Opcode.AND: lhs & rhs, Opcode.OR: lhs | rhs, Opcode.XOR: lhs ^ rhs}[op.opcode])
        absorbing = op.opcode is Opcode.OR
        return absorbing if op.opcode is not Opcode.XOR and absorbing in (lhs, rhs) else None

    def _predict_comparison(self, comparison: Op) -> bool | None:
        """Predicts that a coordinate is above a small constant, and below a bound such as `width - 1`."""
        if not comparison.opcode.is_integer_ordering:
            return comparison.opcode is Opcode.NE
        ramps = [self.get_ramp(arg) or UNIFORM for arg in comparison.args]
        if UNIFORM not in ramps or min(ramps).step < 0:
            return None
        is_bound_first = ramps[0] == UNIFORM
        bound = comparison.args[not is_bound_first]
        if bound.const is not None:
            return is_bound_first if bound.const <= _MAX_BORDER_WIDTH else None
        is_size = bound.op and bound.op.opcode in (Opcode.SUB, Opcode.LAUNCH, Opcode.FIELD)
        return not is_bound_first if is_size or split_constant(bound)[1] < 0 else None

    def _visit_region(self, region: Region, is_unconditional: bool) -> None:
        """`is_unconditional`: whether `region` runs depends only on predictable values."""
        for op in region.ops:
            self.ramps.update(dict.fromkeys(op.results))
            ramps = [self.get_ramp(arg) for arg in op.args]
            if op.opcode.is_pure:
                self.ramps[op.results[0]] = self._infer_ramp(op, ramps)
            elif op.opcode is Opcode.IF:
                self._visit_if(op, is_unconditional)
            elif op.opcode is Opcode.LOOP:
                self._loop_depth += 1
                self._visit_loop(op, ramps, is_unconditional)
                self._loop_depth -= 1
            elif op.opcode is Opcode.CHECK:
                test = op.args[0].op
                is_bounded = test and (self.is_varying_test(test) or self.is_byte_index_test(test))
                is_invariant = (
                    ramps[0] and is_unconditional and (op.args[0].depth <= self.depth or not self._loop_depth)
                )
                if (is_bounded and (is_unconditional or self._ranges)) or is_invariant:
                    self.passing_checks.add(op)
            elif op.opcode in (Opcode.READ, Opcode.WRITE) and ramps[:2] == [UNIFORM] * 2 and self._ranges:
                self._visit_access(op, ramps[2])

    def _is_full_range_byte(self, value: Value) -> bool:
        return bool(self._ranges and not self.get_ramp(value) and self._ranges.get_range(value) == (0, 255))

    def is_byte_index_test(self, test: Op) -> bool:
        """Whether `test` bounds a byte index. Such a table is predicted to have at least 256 entries."""
        is_bounded = test.opcode is Opcode.ULT and self.get_ramp(test.args[1]) == UNIFORM
        return is_bounded and self._is_full_range_byte(test.args[0])

    def _visit_access(self, op: Op, ramp: Ramp | None) -> None:
        if op.args[0].match_op(Opcode.ADDRESS):
            return  # a local has one copy per lane
        offset = op.args[2]
        if (
            ramp
            and ramp.step
            and is_vectorizable_step(op.opcode, op.access, ramp.step)
            and not (op.opcode is Opcode.WRITE and ramp.shift)
        ):
            self.vector_accesses.add(op)
        elif op.opcode is Opcode.READ and op.access.total_size == 1 and offset.type is I32:
            terms = offset.match_op(Opcode.ADD)
            if self._is_full_range_byte(offset):
                self.lookups[op] = None
            for index, start in (terms, terms[::-1]) if terms else ():
                if self._is_full_range_byte(index) and self.get_ramp(start) == UNIFORM:
                    self.lookups[op] = start

    def _visit_if(self, op: Op, is_unconditional: bool) -> None:
        taken, is_predictable = self.get_prediction(op.args[0]), self.get_ramp(op.args[0]) is not None
        arms = op.regions if taken is None else [op.regions[not taken]]
        for arm in arms:
            self._visit_region(arm, is_unconditional and (is_predictable or taken is not None))
        for result, *incoming in zip(op.results, *(arm.yields for arm in arms)):
            ramps = set(map(self.get_ramp, incoming))
            self.ramps[result] = (
                ramps.pop() if len(ramps) == 1 and (is_predictable or taken is not None) else None
            )

    def _visit_loop(self, op: Op, initial: list[Ramp | None], is_unconditional: bool) -> None:
        body = op.regions[0]
        self.ramps.update(dict.fromkeys(body.params))
        for param, start, next_value in zip(body.params, initial, body.yields):
            step = match_counter_step(param, next_value)
            if step and step.depth < param.depth and self.get_ramp(step) == UNIFORM:
                self.ramps[param] = start
        saved = set(self.vector_accesses), set(self.passing_checks), dict(self.lookups)
        self._visit_region(body, is_unconditional)
        if all(self.get_ramp(inner.args[0]) for inner in op.breaks):
            self.counted_loops.add(op)
        elif any(self.ramps[param] for param in body.params):
            self.ramps.update(dict.fromkeys(body.params))
            self.vector_accesses, self.passing_checks, self.lookups = saved
            self.counted_loops.difference_update(body.walk())
            self._visit_region(body, is_unconditional)

    def _infer_ramp(self, op: Op, ramps: list[Ramp | None]) -> Ramp | None:
        result = op.results[0]
        if op.opcode is Opcode.SELECT:
            return self._infer_select_ramp(op, ramps)
        self.predictions.pop(result, None)
        self.coherent_tests.discard(op)
        if (
            result.type is BOOL
            and op.opcode.is_bitwise
            and (combined := self._predict_logical(op)) is not None
        ):
            self.predictions[result] = combined
        elif result in self._conditions and self.is_varying_test(op):
            if (truth := self._predict_comparison(op)) is None:
                self.coherent_tests.add(op)
                return UNIFORM
            self.predictions[result] = truth
        if result.type is BOOL and self.get_prediction(result) is not None:
            return UNIFORM
        known = [ramp for ramp in ramps if ramp]
        if len(known) < len(ramps):
            return None
        if all(ramp == UNIFORM for ramp in known):
            return UNIFORM
        if result.type is BOOL:
            return UNIFORM if op.opcode.is_integer_comparison and known[0] == known[1] else None
        ramp = None if result.type.is_float else self._infer_affine_ramp(op, known[0], known[-1])
        return None if not ramp or abs(ramp.step) > MAX_STEP else ramp if ramp.step else UNIFORM

    def _infer_affine_ramp(self, op: Op, lhs: Ramp, rhs: Ramp) -> Ramp | None:
        affine = rhs if lhs == UNIFORM else lhs
        constant = predict_constant(op.args[-1])
        match op.opcode:
            case Opcode.ADD | Opcode.SUB if UNIFORM in (lhs, rhs) or lhs[1:] == rhs[1:]:
                return affine._replace(
                    step=lhs.step + rhs.step if op.opcode is Opcode.ADD else lhs.step - rhs.step
                )
            case Opcode.MUL if (factor := predict_constant(op.args[lhs != UNIFORM])) is not None:
                return affine._replace(step=affine.step * factor)
            case Opcode.SHL if constant is not None:
                return lhs._replace(step=lhs.step << constant)
            case Opcode.TRUNC | Opcode.SEXT | Opcode.ZEXT:
                return lhs
        if op.results[0] not in self._control_slice or UNIFORM not in (lhs, rhs):
            return None
        spans_row = constant is None or constant >= MIN_DIVISOR - 1
        if op.opcode.is_integer_min_max or (op.opcode is Opcode.AND and spans_row):
            return affine
        if op.opcode.is_remainder and lhs.step > 0 and (constant is None or constant >= MIN_DIVISOR):
            return lhs
        if lhs == Ramp(1) and (shift := count_dropped_bits(op)):
            # Spans start at multiples of their length, so the constant in `(x + 1) / 2` is the phase.
            phase = split_constant(_strip_clamps(op.args[0], self))[1] % (1 << shift)
            return Ramp(1 << shift if op.opcode is Opcode.AND else 1, shift, phase)
        return None

    def _infer_select_ramp(self, op: Op, ramps: list[Ramp | None]) -> Ramp | None:
        condition, test = op.args[0], op.args[0].op
        if test and self.is_varying_test(test) and op.results[0] in self._control_slice and not ramps[0]:
            # Prefer the operand with a positive step, and then the one that was compared.
            ranks = [(bool(r and r.step > 0), side in test.args) for r, side in zip(ramps[1:], op.args[1:])]
            if max(ranks)[0]:
                is_ordering = test.opcode.is_integer_ordering
                self.predictions[condition] = ranks[0] > ranks[1] if is_ordering else test.opcode is Opcode.NE
                self.ramps[condition] = UNIFORM
        if (taken := self.get_prediction(condition)) is not None:
            return ramps[1 if taken else 2]
        return ramps[1] if ramps[0] and ramps[1] == ramps[2] else None


def predict_constant(value: Value) -> int | None:
    """The constant that `value` is, or that an `expect` annotation predicts."""
    value = (value.match_op(Opcode.ZEXT) or (value,))[0]
    constant: int | None = (value.match_op(Opcode.EXPECT) or (value,))[-1].const
    return constant


def count_dropped_bits(op: Op) -> int:
    """The number of low bits that `x / 2` or `x & ~1` discards; 0 for other operations."""
    constant = op.args[-1].const or 0
    if op.opcode in (Opcode.AND, Opcode.SDIV):
        power = -constant if op.opcode is Opcode.AND else constant
        constant = power.bit_length() - 1 if power > 0 and power.bit_count() == 1 else 0
    drops_bits = op.opcode in (Opcode.AND, Opcode.SDIV, Opcode.LSHR, Opcode.ASHR)
    return constant if drops_bits and constant <= _MAX_RAMP_SHIFT else 0


def _strip_clamps(value: Value, speculation: SpeculationAnalysis) -> Value:
    while value.op and value.op.opcode.is_integer_min_max:
        value = next(arg for arg in value.op.args if speculation.get_ramp(arg) != UNIFORM)
    return value
