"""Emits scalar guards for affine values, and the execution masks.

An affine value is represented by its first lane, its step, and a condition that the other lanes follow.
Away from the borders the conditions hold, so loads are vector loads and bounds checks are scalar.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from rsfront.backends.cpu.analysis.uniformity import DYNAMIC_STEP
from rsfront.backends.cpu.codegen.operands import OperandEmitter
from rsfront.backends.cpu.llvm_builder import LIKELY, UNLIKELY
from rsfront.ir.nodes import BOOL, Op, Value
from rsfront.ir.opcodes import Opcode

_MAX_DYNAMIC_FACTOR = 1 << 16  # keeps a dynamic step from overflowing within a vector


class AffineValue(NamedTuple):
    first: str
    step: str
    guard: str


@dataclass(frozen=True, eq=False)
class ExecutionMask:
    """All lanes; or the lanes of `outer` where `condition` equals `truth`; or a loop-carried vector."""

    outer: ExecutionMask | None = None
    condition: Value | None = None
    truth: bool = True
    carried: str | None = None


ALL_LANES = ExecutionMask()


class StrideGuards:
    def __init__(self, operands: OperandEmitter) -> None:
        self._operands = operands
        self._llvm = operands.llvm
        self._uniformity = operands.uniformity
        self._scalar = operands.scalar
        self.bits_type = f"i{operands.lanes}"

    def get_affine(self, value: Value) -> AffineValue:
        if not self._operands.is_varying(value):
            return AffineValue(self._operands.get_operand(value), "0", "true")
        if (value, "stride") not in self._llvm.available:
            assert value.op
            self._llvm.available[value, "stride"] = self._derive_affine(value.op, value)
        affine: AffineValue = self._llvm.available[value, "stride"]
        return affine

    def _derive_affine(self, op: Op, value: Value) -> AffineValue:
        opcode, scalar, emit_and = op.opcode, self._scalar, self._llvm.emit_and
        if opcode in (Opcode.THREAD, Opcode.RAMP):
            return AffineValue("0", str(self._uniformity.steps[value]), "true")
        if opcode is Opcode.SELECT:
            arm = self._uniformity.predict_select_arm(op)
            assert arm
            selected = self.get_affine(op.args[arm])
            return selected._replace(
                guard=emit_and(selected.guard, self.emit_all_equal(op.args[0], arm == 1))
            )
        inputs = [self.get_affine(arg) for arg in op.args]
        guards = [operand.guard for operand in inputs]
        index = int(self._uniformity.get_step(op.args[0]) == 0 and len(op.args) == 2)
        affine, other = op.args[index], op.args[-1 - index]
        if opcode.is_integer_min_max:
            pair = (affine, other) if opcode.is_min else (other, affine)
            return inputs[index]._replace(guard=self._emit_all_ordered(opcode.less_equal, *pair))
        first = scalar.emit_pure(op, [operand.first for operand in inputs])
        if opcode.is_extension:
            guards.append(self._emit_endpoints(affine, opcode.less_equal)[2])
        elif opcode.is_division:
            # All lanes have the same quotient if the first and last, both non-negative, do.
            low, high, no_overflow = self._emit_endpoints(op.args[0], Opcode.SLE)
            span = scalar.emit_op(Opcode.SUB, value.type, high, low)
            remainder, divisor = Opcode.UREM if opcode.is_unsigned else Opcode.SREM, inputs[1].first
            residue = (
                first if opcode.is_remainder else scalar.emit_division(remainder, value.type, low, divisor)
            )
            fits = scalar.emit_op(
                Opcode.SLT, value.type, scalar.emit_op(Opcode.ADD, value.type, residue, span), divisor
            )
            guards += [no_overflow, scalar.emit_op(Opcode.SLE, value.type, "0", low), fits]
        step = str(self._uniformity.steps[value])
        if self._uniformity.steps[value] == DYNAMIC_STEP:
            steps = [operand.step for operand in inputs]
            if opcode is Opcode.MUL:
                steps[1 - index] = inputs[1 - index].first
                guards.append(
                    scalar.emit_op(Opcode.ULE, value.type, steps[1 - index], str(_MAX_DYNAMIC_FACTOR))
                )
            step = inputs[0].step if opcode.is_remainder else scalar.emit_pure(op, steps)
        return AffineValue(first, step, emit_and(*guards))

    def _emit_endpoints(self, value: Value, less_equal: Opcode) -> tuple[str, str, str]:
        """The first and last lanes, and the condition that the lanes between them do not overflow."""
        first, step, guard = self.get_affine(value)
        direction = self._uniformity.get_step(value)
        if not direction:
            return first, first, guard
        scalar = self._scalar
        distance = scalar.emit_op(Opcode.MUL, value.type, step, str(self._operands.lanes - 1))
        last = scalar.emit_op(Opcode.ADD, value.type, first, distance)
        ordered = scalar.emit_op(less_equal, value.type, *((first, last) if direction > 0 else (last, first)))
        return first, last, self._llvm.emit_and(guard, ordered)

    def _emit_all_ordered(self, opcode: Opcode, lhs: Value, rhs: Value) -> str:
        lhs_ends, rhs_ends = (
            self._emit_endpoints(lhs, opcode.less_equal),
            self._emit_endpoints(rhs, opcode.less_equal),
        )
        lhs_step, rhs_step = self._uniformity.get_step(lhs) or 0, self._uniformity.get_step(rhs) or 0
        # The two are closest at one end. Both ends are tested only if a step is dynamic.
        nearest = (0, 1) if DYNAMIC_STEP in (lhs_step, rhs_step) else (int(lhs_step > rhs_step),)
        tests = [self._scalar.emit_op(opcode, lhs.type, lhs_ends[end], rhs_ends[end]) for end in nearest]
        return self._llvm.emit_and(lhs_ends[2], rhs_ends[2], *tests)

    def emit_all_equal(self, condition: Value, truth: bool) -> str:
        """A sufficient (not necessary) scalar condition that `condition` equals `truth` in every lane."""
        llvm, scalar = self._llvm, self._scalar
        if not self._operands.is_varying(condition):
            operand = self._operands.get_operand(condition)
            return operand if truth else scalar.emit_op(Opcode.XOR, BOOL, operand, "true")
        if (condition, truth) not in llvm.available:
            assert condition.op
            llvm.available[condition, truth] = self._emit_scalar_test(
                condition.op.opcode, truth, *condition.op.args
            )
        return str(llvm.available[condition, truth])

    def _emit_scalar_test(self, opcode: Opcode, truth: bool, lhs: Value, rhs: Value) -> str:
        if opcode is Opcode.XOR:
            return self.emit_all_equal(lhs, not truth)
        if opcode.is_integer_ordering:
            return (
                self._emit_all_ordered(opcode, lhs, rhs)
                if truth
                else self._emit_all_ordered(opcode.inverse, rhs, lhs)
            )
        if opcode in (Opcode.AND, Opcode.OR):
            tests = [self.emit_all_equal(lhs, truth), self.emit_all_equal(rhs, truth)]
            needs_both = (opcode is Opcode.AND) == truth
        else:
            needs_both = (opcode is Opcode.EQ) == truth
            test = Opcode.SLE if needs_both else Opcode.SLT
            tests = [self._emit_all_ordered(test, lhs, rhs), self._emit_all_ordered(test, rhs, lhs)]
        return self._llvm.emit_and(*tests) if needs_both else self._scalar.emit_op(Opcode.OR, BOOL, *tests)

    # Masks

    def get_active_lanes(self, mask: ExecutionMask) -> str:
        simd = self._operands.simd
        if mask.outer is None or mask.condition is None:
            return mask.carried or simd.get_constant(BOOL, 1)
        if mask not in self._llvm.available:
            operand = self._operands.get_vector(mask.condition)
            if not mask.truth:
                operand = simd.emit_op(Opcode.XOR, BOOL, operand, simd.get_constant(BOOL, 1))
            if mask.outer is not ALL_LANES:
                operand = simd.emit_op(Opcode.AND, BOOL, self.get_active_lanes(mask.outer), operand)
            self._llvm.available[mask] = operand
        return str(self._llvm.available[mask])

    def to_bits(self, lanes: str) -> str:
        return self._llvm.emit_value(
            f"bitcast {self._operands.simd.get_type(BOOL)} {lanes} to {self.bits_type}"
        )

    def emit_any(self, mask: ExecutionMask) -> str:
        return self._operands.simd.emit_any(self.get_active_lanes(mask))

    def try_emit_all_active(self, mask: ExecutionMask) -> str | None:
        """A sufficient scalar condition that all lanes are active, or None if that takes vector code."""
        if mask.outer is None or mask.condition is None:
            return None if mask.carried else "true"
        outer = (
            self.try_emit_all_active(mask.outer) if self._uniformity.is_decidable(mask.condition) else None
        )
        return outer and self._llvm.emit_and(outer, self.emit_all_equal(mask.condition, mask.truth))

    def emit_all_active(self, mask: ExecutionMask) -> str:
        return self.try_emit_all_active(mask) or self._llvm.emit_value(
            f"icmp eq {self.bits_type} {self.to_bits(self.get_active_lanes(mask))}, -1"
        )

    def branch_if_any(self, mask: ExecutionMask, if_true: str, if_false: str) -> None:
        """Requires `mask.outer` to have an active lane."""
        llvm = self._llvm
        assert mask.condition
        if self._uniformity.is_decidable(mask.condition):
            for truth, label, weights in ((mask.truth, if_true, LIKELY), (not mask.truth, if_false, LIKELY)):
                undecided = llvm.create_label()
                with llvm.enter_scope():
                    llvm.emit_branch(self.emit_all_equal(mask.condition, truth), label, undecided, weights)
                llvm.start_block(undecided)
            with llvm.enter_scope():
                llvm.emit_branch(self.emit_any(mask), if_true, if_false)
        else:
            is_rare = mask.truth and mask.condition.match_op(Opcode.EXPECT)
            llvm.emit_branch(self.emit_any(mask), if_true, if_false, UNLIKELY if is_rare else "")
