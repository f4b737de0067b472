"""Thread coarsening: gives each thread a span of adjacent work items, which it first runs speculatively.

The speculative region runs the work items in lockstep, so that `load_store_vectorizer.py` can widen and share
their accesses. It assumes that checks pass, that clamps do not change the span's own columns, and that border
tests fail. Each assumption is a guard. All guards precede the first store, so after a failure the thread
restarts in a fallback loop, one work item at a time, which reports faults exactly.

In the IR, the region is the first arm of an `if`, and a guard is a check that exits to the second arm.
Sequential work, such as accumulation, forms the end of the first arm, from its first work-item marker on.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rsfront.backends.cuda.analysis.alias import MAX_ACCESS_BYTES, AliasAnalysis
from rsfront.backends.cuda.transforms.grid_stride_loops import contains_work_items
from rsfront.ir.builder import Values
from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import Fault, Function, Op, Region, Statics, Value, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.affine import as_affine_sum
from rsfront.passes.analysis.dependence import find_backward_slice
from rsfront.passes.analysis.slots import get_slot
from rsfront.passes.analysis.uniformity import find_varying, is_divergent
from rsfront.passes.rewriter import Rewriter

GUARD = Fault("guard")
RANGE_GUARD = Fault("range guard")  # an index is below a non-negative limit

_MAX_SPECULATED_OPS = 3000  # in a speculative region
_MAX_STENCIL_OPS = 1400  # so that the values which its work items share stay in registers
_MAX_SPAN_BYTES = 64  # of any one array
_MAX_CARRIED_VALUES = 32  # per loop, for all work items together
_UNROLL_FACTOR = 4  # for a sliding-window loop, so that consecutive iterations share loads


def is_speculative_if(op: Op) -> bool:
    test = op.args[0].match_op(Opcode.NE) if op.opcode is Opcode.IF else ()
    return bool(test and test[0].is_query(Opcode.THREAD, "attempt"))


def _is_clamp(op: Op) -> bool:
    return op.opcode.is_integer_min_max or op.opcode is Opcode.SELECT


class CoarseningPlan:
    """Analyzes the loop over a span's work items, and chooses the coarsening factor."""

    def __init__(self, entry: Function, aliasing: AliasAnalysis, max_factor: int) -> None:
        loops = entry.body.find_all(Opcode.LOOP)
        self.loop = loop = next(op for op in loops if op.regions[0].find_children(Opcode.WORK_ITEM))
        body = loop.regions[0]
        self.break_op = loop.breaks[0]
        self.x = next(param for param in body.params if self.break_op.args[0] in find_varying(body, {param}))
        self.varying = find_varying(body, {self.x})
        all_ops = body.walk()
        self.accesses = [op for op in all_ops if op.opcode.is_raw_access and not get_slot(op)]
        self.data_dependent = find_varying(body, {result for op in self.accesses for result in op.results})
        self.address_slice = find_backward_slice(op.args[2] for op in self.accesses)
        self.lockstep_ops: list[Op] = []
        self.sequential_ops: list[Op] = []
        self._partition_ops(
            [op for op in body.ops if op is not self.break_op], set(body.params) - {self.x}, aliasing
        )
        self.factor = self._choose_factor(all_ops, max_factor)
        reads = [inner for op in self.lockstep_ops for inner in op.walk() if inner.opcode is Opcode.READ]
        is_profitable = self.factor > 1 or any(
            op.access.align < min(op.access.total_size, MAX_ACCESS_BYTES) for op in reads
        )
        self.speculates = is_profitable and len(all_ops) <= _MAX_SPECULATED_OPS

    def _partition_ops(self, ops: Sequence[Op], carried: set[Value], aliasing: AliasAnalysis) -> None:
        """Work items run in lockstep up to the first operation that cannot be deferred or repeated."""
        carried, has_written, is_sequential = find_varying(self.loop.regions[0], carried), False, False
        for op in ops:
            inner = op.walk()
            uses = [arg for child in inner for arg in child.args]
            uses += [value for child in inner for region in child.regions for value in region.yields]
            is_deferred = not carried.isdisjoint(uses)
            if op.opcode.is_pure or op.opcode is Opcode.WORK_ITEM:
                is_deferred |= op.opcode is Opcode.WORK_ITEM
            elif op.opcode in (Opcode.WRITE, Opcode.EXTERN_CALL):  # a foreign call also follows every guard
                is_sequential |= is_deferred or bool(get_slot(op))
                has_written = True
            else:
                reads = [child for child in inner if child.opcode is Opcode.READ]
                may_read = not has_written or all(aliasing.is_read_only(child.args[0]) for child in reads)
                allowed = (Opcode.IF, Opcode.LOOP, Opcode.BREAK, Opcode.CHECK, *(Opcode.READ,) * may_read)
                is_sequential |= is_deferred or any(
                    get_slot(child) or not (child.opcode.is_pure or child.opcode in allowed)
                    for child in inner
                )
            (self.sequential_ops if is_deferred or is_sequential else self.lockstep_ops).append(op)

    def _get_stride(self, access: Op) -> int:
        """The byte stride of `access` between adjacent work items, away from the border."""

        def strip_clamp(op: Op) -> Value | None:
            inner = [arg for arg in op.args[op.opcode is Opcode.SELECT :] if arg in self.varying]
            return inner[0] if inner and (_is_clamp(op) or op.opcode.is_extension) else None

        return as_affine_sum(access.args[2], strip_clamp).terms.get(self.x, 0)

    def is_sliding_window(self, loop: Op) -> bool:
        """Whether `loop` is an innermost loop that accesses memory at x plus an offset."""
        ops = loop.regions[0].walk()
        sums = (op for op in loop.regions[0].find_all(Opcode.ADD) if self.x in op.args)
        reads_at_x = any(op.results[0] in self.address_slice for op in sums)
        return (
            self.factor > 1
            and reads_at_x
            and all(op.opcode is not Opcode.LOOP for op in ops)
            and len(ops) < 200
        )

    def _choose_factor(self, all_ops: Sequence[Op], factor: int) -> int:
        sequential = [inner for op in self.sequential_ops for inner in op.walk()]
        if any(
            op.opcode in (Opcode.LOOP, Opcode.CALL, Opcode.CLEAR)
            or (get_slot(op) and op.opcode is not Opcode.UPDATE)
            for op in sequential
        ):
            return 1
        # Work items with divergent trip counts run best on separate threads.
        if any(op.opcode is Opcode.LOOP and is_divergent(op, self.varying) for op in all_ops):
            return 1
        lockstep = {inner for op in self.lockstep_ops for inner in op.walk()}
        steps = [step for op in self.accesses if op in lockstep and (step := self._get_stride(op)) > 0]
        if not steps:
            return 1
        bases = [op.args[0] for op in self.accesses if op.opcode is Opcode.READ and self._get_stride(op) > 0]
        is_stencil = len(set(bases)) < len(bases)
        factor = min(
            factor,
            max(1 + is_stencil, *(MAX_ACCESS_BYTES // math.gcd(step, MAX_ACCESS_BYTES) for step in steps)),
        )
        # A warp's stores should be contiguous, because no cache coalesces them.
        for step in (
            self._get_stride(op) for op in self.accesses if op.opcode is Opcode.WRITE and op in lockstep
        ):
            factor = (
                min(factor, max(MAX_ACCESS_BYTES // math.gcd(step, MAX_ACCESS_BYTES), 1 + is_stencil))
                if step > 0
                else factor
            )
        if is_stencil:
            factor = min(factor, max(_MAX_STENCIL_OPS // len(all_ops), 4))
        loops = [op.regions[0] for op in all_ops if op.opcode is Opcode.LOOP]
        carried = max((len(self.varying.intersection(loop.params)) for loop in loops), default=0)
        limit = min(
            _MAX_SPAN_BYTES // max(steps),
            _MAX_SPECULATED_OPS // len(all_ops),
            _MAX_CARRIED_VALUES // (carried or 1),
        )
        return 1 << max(min(factor, limit), 1).bit_length() - 1


def coarsen_threads(entry: Function, statics: Statics, plan: CoarseningPlan, grid_stride: bool) -> Function:
    """Coarsens each thread to `plan.factor` work items. Threads loop over the grid only if `grid_stride`."""
    return _ThreadCoarsener(statics, plan, grid_stride).rewrite_function(entry)


class _ThreadCoarsener(Rewriter):
    def __init__(self, statics: Statics, plan: CoarseningPlan, grid_stride: bool) -> None:
        super().__init__(statics)
        self._grid_stride = grid_stride
        self._plan = plan
        self._span_start = i32(0)  # the first x of the span
        self._value_maps: list[dict[Value, Value]] = []  # one per work item
        self._is_guarded = False

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.THREAD and op.symbol == "cells":
            return [i32(self._plan.factor)]
        if op.opcode is Opcode.SPAN_START:
            self._span_start = args[0]
            return ()
        if op.opcode is Opcode.CHECK and self._is_guarded:
            self.b.emit_check(args[0], RANGE_GUARD if op.fault.kind in ("x", "y", "z", "index") else GUARD)
            return ()
        return super().rewrite_op(op, args)

    def rewrite_loop(self, op: Op, initial: Values) -> Values:
        if op is not self._plan.loop:
            is_once = not self._grid_stride and contains_work_items(op) and not op.results
            return (
                self._emit_single_iteration(op.regions[0], initial)
                if is_once
                else super().rewrite_loop(op, initial)
            )

        def emit_fallback() -> Values:
            if self._plan.factor > 1:
                return Rewriter.rewrite_loop(self, op, initial)
            body, break_op = op.regions[0], self._plan.break_op
            iteration = Region(
                body.params, [child for child in body.ops if child is not break_op], body.yields
            )
            return self._get_loop_results(self.rewrite_region(iteration, initial))

        if not self._plan.speculates:
            return emit_fallback()
        b = self.b
        return b.if_(
            b.ne(b.get_thread_index("attempt"), i32(0)),
            lambda: self._emit_speculative(initial),
            emit_fallback,
        )

    def _emit_single_iteration(self, body: Region, initial: Values) -> Values:
        break_index = next(index for index, op in enumerate(body.ops) if op.opcode is Opcode.BREAK)
        (is_done,) = self.rewrite_region(
            Region(body.params, body.ops[:break_index], [body.ops[break_index].args[0]]), initial
        )
        return self.b.if_(
            self.b.not_(is_done), lambda: self.rewrite_region(Region(ops=body.ops[break_index + 1 :]))
        )

    def _get_loop_results(self, params: Values) -> Values:
        """The results of the work-item loop if it exits with `params`."""
        final = dict(zip(self._plan.loop.regions[0].params, params))
        return [
            final.get(value) or self.value_map.get(value, value) for value in self._plan.break_op.args[1:]
        ]

    def _emit_speculative(self, initial: Values) -> Values:
        b, plan, body = self.b, self._plan, self._plan.loop.regions[0]
        columns = [b.add(self._span_start, i32(index)) for index in range(plan.factor)]
        if plan.factor > 1:
            b.emit_check(b.eq(initial[body.params.index(plan.x)], columns[0]), GUARD)
            b.emit_check(b.ult(columns[-1], b.get_launch_field("x_end")), GUARD)
        self._value_maps = [self.value_map | {plan.x: x} for x in columns]
        self._is_guarded = True
        self._emit_lockstep(sorted(plan.lockstep_ops, key=lambda op: op.opcode is Opcode.WRITE))
        self._is_guarded = False
        for value_map, x in zip(self._value_maps, columns):
            params = [x if param is plan.x else value for param, value in zip(body.params, initial)]
            with self._use_value_map(value_map):
                initial = self.rewrite_region(Region(body.params, plan.sequential_ops, body.yields), params)
        return self._get_loop_results(initial)

    @contextmanager
    def _use_value_map(self, value_map: dict[Value, Value]) -> Iterator[None]:
        outer, self.value_map = self.value_map, value_map
        yield
        self.value_map = outer

    def _replicate_values(self, values: Values, targets: Values) -> list[Value]:
        """One copy of each value per work item, or a single copy if its target is uniform."""
        return [
            value_map.get(value, value)
            for value, target in zip(values, targets, strict=True)
            for value_map in (self._value_maps if target in self._plan.varying else self._value_maps[:1])
        ]

    def _bind_replicas(self, targets: Values, replicas: Values) -> None:
        values = iter(replicas)
        for target in targets:
            shared = None if target in self._plan.varying else next(values)
            for value_map in self._value_maps:
                value_map[target] = shared or next(values)

    def _emit_lockstep(self, ops: Sequence[Op], loop: Op | None = None) -> None:
        b, plan = self.b, self._plan
        for op in ops:
            b.site = op.site
            if op.opcode is Opcode.BREAK:
                assert loop
                b.break_if(
                    self._value_maps[0].get(op.args[0], op.args[0]),
                    self._replicate_values(op.args[1:], loop.results),
                )
            elif op.opcode is Opcode.LOOP and plan.factor > 1:
                self._emit_lockstep_loop(op)
            elif op.opcode is Opcode.IF and op.args[0] not in plan.varying:
                arms = (partial(self._emit_arm, op, arm) for arm in op.regions)
                self._bind_replicas(op.results, b.if_(self._value_maps[0].get(op.args[0], op.args[0]), *arms))
            elif op.opcode is Opcode.IF and (likely := self._predict_arm(op)):
                for value_map in self._value_maps:
                    condition = value_map[op.args[0]]
                    b.emit_check(condition if likely is op.regions[0] else b.not_(condition), GUARD)
                self._bind_replicas(op.results, self._emit_arm(op, likely))
            else:
                for value_map in self._value_maps:
                    with self._use_value_map(value_map):
                        if column := self._simplify_column(op):
                            value_map[op.results[0]] = column
                        else:
                            self.copy_op(op)

    def _emit_arm(self, op: Op, arm: Region) -> Values:
        self._emit_lockstep(arm.ops)
        return self._replicate_values(arm.yields, op.results)

    def _emit_lockstep_loop(self, op: Op) -> None:
        body = op.regions[0]

        def emit_iteration(*params: Value) -> Values:
            yielded: Values = params
            for _ in range(_UNROLL_FACTOR if self._plan.is_sliding_window(op) else 1):
                self._bind_replicas(body.params, yielded)
                self._emit_lockstep(body.ops, op)
                yielded = self._replicate_values(body.yields, body.params)
            return yielded

        types = [value.type for value in self._replicate_values(op.results, op.results)]
        self._bind_replicas(
            op.results, self.b.emit_loop(emit_iteration, self._replicate_values(op.args, body.params), types)
        )

    def _predict_arm(self, op: Op) -> Region | None:
        """The arm with more loads, for a branch on the coordinates. The other is presumed to be a border."""
        first, second = (len(arm.find_all(Opcode.READ)) for arm in op.regions)
        if op.args[0] in self._plan.data_dependent or first == second or self._plan.factor == 1:
            return None
        return op.regions[first < second]

    def _is_in_span(self, value: Value) -> bool:
        base, distance = split_constant(value) if not value.type.is_float else (None, 0)
        return base is self._span_start and 0 <= distance < self._plan.factor

    def _fold_column_bits(self, opcode: Opcode, column: Value, operand: Value) -> Value | None:
        """A span starts at a multiple of its length, so `x >> 1` and `x & 1` fold within it."""
        b, factor, number = self.b, self._plan.factor, operand.const
        if factor == 1 or number is None or not self._is_in_span(column):
            return None
        distance = split_constant(column)[1]
        if opcode is not Opcode.AND and 1 << number <= factor:
            start = b.mul(self._span_start.match_op(Opcode.MUL)[0], i32(factor >> number))
            return b.add(start, i32(distance >> number))
        if opcode is Opcode.AND and -factor <= number < factor:
            return b.add(self._span_start if number < 0 else i32(0), i32(distance & number))
        return None

    def _simplify_column(self, op: Op) -> Value | None:
        """Speculates that an index clamp leaves the span's own columns unchanged. Others stay clamped."""
        b, plan = self.b, self._plan
        if op.opcode in (Opcode.LSHR, Opcode.ASHR, Opcode.AND):
            return self._fold_column_bits(op.opcode, *self.map_values(op.args))
        if not _is_clamp(op) or op.results[0] not in plan.address_slice or plan.factor == 1:
            return None
        args = self.map_values(op.args)
        if op.opcode is Opcode.SELECT:
            # In a choice between a neighbor and x itself, x is the border case.
            arms = [
                index for index in (1, 2) if self._is_in_span(args[index]) and op.args[index] is not plan.x
            ]
            if len(arms) != 1 or op.args[0] in plan.data_dependent:
                return None
            b.emit_check(args[0] if arms[0] == 1 else b.not_(args[0]), GUARD)
            return args[arms[0]]
        for side in (0, 1):
            column, limit = args[side], args[1 - side]
            if self._is_in_span(column) and op.args[1 - side] not in plan.varying:
                last = b.add(self._span_start, i32(plan.factor - 1))
                ordered = (last, limit) if op.opcode.is_min else (limit, self._span_start)
                b.emit_check(b.emit_arith(op.opcode.less_equal, *ordered), GUARD)
                return column
        return None
