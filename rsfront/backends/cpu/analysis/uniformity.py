"""Classifies each value as uniform, affine or varying across the SIMD lanes.

A value is uniform if it is equal in all active lanes. An affine step is only a prediction:
`clamp(x + 1, 0, last)` has step 1 except at the border. `codegen/stride_guards.py` emits the run-time test.
"""

from itertools import permutations

from rsfront.ir.nodes import BOOL, Function, Op, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.uniformity import find_varying, is_divergent

DYNAMIC_STEP = 1 << 40  # sentinel for a small, non-negative step that is known only at run time
MAX_STEP = 1 << 16
MIN_DIVISOR = 128  # a smaller constant divisor changes the quotient within most vectors


class UniformityAnalysis:
    def __init__(self, function: Function, is_vectorized: bool = True) -> None:
        self.varying: set[Value] = set()
        self.steps: dict[Value, int] = {}
        self.decidable: set[Value] = set()  # conditions that a scalar test can evaluate for all lanes
        self.divergent: set[Op] = set()  # loops that lanes exit in different iterations
        self.crosses_rows = False  # adjacent lanes access a column of some image, as in a transposition
        if is_vectorized:
            ops = function.body.walk()
            sources = [result for op in ops if _is_varying_source(op) for result in op.results]
            self.varying = find_varying(function.body, sources)
            self.divergent = {op for op in ops if op.opcode is Opcode.LOOP and is_divergent(op, self.varying)}
            for op in ops:
                if len(op.results) == 1 and op.results[0] in self.varying and not op.regions:
                    self._classify_result(op, op.results[0])
                if op.opcode in (Opcode.READ, Opcode.WRITE) and (rows := self.match_row_offset(op.args[2])):
                    self.crosses_rows |= bool(self.get_step(rows[0]))

    def get_step(self, value: Value) -> int | None:
        return self.steps.get(value) if value in self.varying else 0

    def is_decidable(self, condition: Value) -> bool:
        return condition in self.decidable or condition not in self.varying

    def match_row_offset(self, offset: Value) -> tuple[Value, Value] | None:
        """The row and the pitch, if the offset puts the lanes on different rows of an image."""
        worklist = [offset]
        while worklist:
            if (term := worklist.pop()) in self.varying:
                worklist += term.match_op(Opcode.ADD)
                for row, factor in permutations(term.match_op(Opcode.MUL), 2):
                    if any(
                        source.is_query(Opcode.FIELD, "pitch") for source in factor.match_op(Opcode.TRUNC)
                    ):
                        return row, factor
        return None

    def _classify_result(self, op: Op, result: Value) -> None:
        steps = [self.get_step(arg) for arg in op.args]
        if result.type is BOOL:
            if op.opcode.is_bitwise:
                is_supported = op.opcode is not Opcode.XOR or bool(op.args[1].const)
                decidable = is_supported and all(map(self.is_decidable, op.args))
            else:
                decidable = op.opcode.is_integer_comparison and None not in steps
            if decidable:
                self.decidable.add(result)
        elif not result.type.is_float:
            step = self._predict_step(op, steps)
            if step is not None and (step >= DYNAMIC_STEP // 2 or abs(step) <= MAX_STEP):
                self.steps[result] = DYNAMIC_STEP if step >= DYNAMIC_STEP // 2 else step

    def _predict_step(self, op: Op, steps: list[int | None]) -> int | None:
        if op.opcode is Opcode.THREAD:
            return 1
        if op.opcode is Opcode.RAMP:
            return None if op.ramp.shift else op.ramp.step
        if op.opcode is Opcode.SELECT:
            arm = self.predict_select_arm(op)
            return steps[arm] if arm else None
        if op.opcode in (Opcode.READ, Opcode.UPDATE):
            return None
        known = [step for step in steps if step is not None]
        if len(known) < len(steps):
            return None
        lhs, rhs = known[0], known[-1]
        constant = op.args[-1].const
        match op.opcode:
            case Opcode.TRUNC | Opcode.SEXT | Opcode.ZEXT:
                return lhs
            case Opcode.ADD if DYNAMIC_STEP not in known or min(known) >= 0:
                return lhs + rhs
            case Opcode.SUB if rhs == 0 or DYNAMIC_STEP not in known:
                return lhs - rhs
            case Opcode.MUL | Opcode.SHL if constant is not None and lhs != DYNAMIC_STEP:
                return int(lhs * constant if op.opcode is Opcode.MUL else lhs << constant)
            case Opcode.MUL if 0 in known and 0 <= lhs + rhs <= 64:
                return DYNAMIC_STEP if lhs + rhs else 0
            case opcode if opcode.is_integer_min_max and 0 in known:
                return lhs + rhs
            case opcode if opcode.is_division and rhs == 0 and 0 <= lhs <= 64:
                if constant is None or constant >= MIN_DIVISOR:
                    return lhs if op.opcode.is_remainder else 0
        return None

    def predict_select_arm(self, select: Op) -> int | None:
        """The index of the operand that `select` probably yields in all lanes, preferring a positive step."""
        steps = {arm: step for arm in (2, 1) if (step := self.get_step(select.args[arm]))}
        if not steps or not self.is_decidable(select.args[0]):
            return None
        return max(steps, key=lambda arm: steps[arm] > 0)


def _is_varying_source(op: Op) -> bool:
    if op.opcode is Opcode.READ:
        return op.access.ramp is not None
    if op.opcode is Opcode.UPDATE:
        return op.access.sharing != "once"
    return op.opcode is Opcode.RAMP or (op.opcode is Opcode.THREAD and op.symbol in ("lane", "narrow_lane"))
