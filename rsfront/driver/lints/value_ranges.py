"""Warns about indices, divisors and shift counts that value range analysis proves invalid for all inputs."""

from collections.abc import Sequence

from rsfront.diagnostics.catalogue import load_catalog
from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.ir.builder import Builder
from rsfront.ir.nodes import Function, Op
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import Scalar, Vector
from rsfront.lower.arithmetic import fit_to_type
from rsfront.lower.scalarization import RValue, get_lanes
from rsfront.lower.script import ScriptLowering
from rsfront.lower.statements import FunctionLowering
from rsfront.passes.analysis.interval_arithmetic import Range
from rsfront.passes.analysis.value_ranges import find_operand_ranges
from rsfront.passes.transforms.inlining import Inliner
from rsfront.passes.transforms.memory_lowering import lower_memory_accesses
from rsfront.passes.transforms.range_simplification import simplify_with_ranges
from rsfront.syntax import tree
from rsfront.validate.exports import ValidatedScript


class _InstrumentedLowering(FunctionLowering):
    """Emits a marker operation for each divisor and shift count, at the operator's source location."""

    def _bind_variable(self, variable: tree.VariableDecl, value: RValue) -> None:
        # Functions are analyzed without their callers, so only this bounds a uchar parameter to 0..255.
        if isinstance(variable.type, Scalar | Vector) and (scalar := get_lanes(variable.type)[0]).kind != "f":
            value = [fit_to_type(self.b, lane, scalar) for lane in value]
        super()._bind_variable(variable, value)

    def _emit_binary(self, operator: str, scalar: Scalar, lhs: RValue, rhs: RValue) -> RValue:
        if self.function_name and scalar.kind != "f" and operator in ("/", "%"):
            self.b.emit_op(Opcode.DIVISOR, rhs)
        elif self.function_name and operator in ("<<", ">>"):
            self.b.emit_op(Opcode.SHIFT_COUNT, rhs, attr=max(scalar.bits, 32))
        return super()._emit_binary(operator, scalar, lhs, rhs)

    def _lower_binary(self, expr: tree.BinaryExpr) -> RValue:
        if expr.op not in ("/", "%", "<<", ">>") or not isinstance(expr.type, Scalar):
            return super()._lower_binary(expr)
        lhs, rhs = self.lower_expr(expr.left), self.lower_expr(expr.right)
        self.set_location(expr.span)
        return self._emit_binary(expr.op, expr.type, lhs, rhs)


def _format_range(low: float, high: float) -> str:
    return f"always {int(low)}" if low == high else f"always between {int(low)} and {int(high)}"


def _find_range_error(op: Op, ranges: Sequence[Range]) -> tuple[str, str] | None:
    if op.opcode is Opcode.CHECK and op.fault.kind in ("index", "bytes") and op.args[2].const is not None:
        (low, high), limit, unit = ranges[1], op.args[2].const, op.fault.unit
        if high < 0 or low >= limit:
            actual = _format_range(low // unit, high // unit)
            return "index-range", f"this index is {actual}, but only 0 to {limit // unit - 1} are valid"
    elif op.opcode is Opcode.DIVISOR and (0, 0) in ranges:
        return "zero-divisor", "the divisor is always 0, so a quotient is 0 and a remainder is the dividend"
    elif op.opcode is Opcode.SHIFT_COUNT and (ranges[0][1] < 0 or ranges[0][0] >= op.bit_width):
        actual = _format_range(*ranges[0])
        return "shift-range", f"the shift count is {actual}, so it is taken modulo {op.bit_width}"
    return None


def lint_value_ranges(script: ValidatedScript, functions: Sequence[tree.FunctionDecl]) -> list[Diagnostic]:
    lowering = ScriptLowering(script, function_lowering=_InstrumentedLowering)
    inliner, b = Inliner(lowering.statics, for_kernel=False), Builder(lowering.statics)
    for function in functions:
        b.emit_op(Opcode.CALL, (), (), inliner.prepare_callee(lowering.get_function(function)))
    caller = Function("all", body=b.finish_region())
    caller = lower_memory_accesses(
        caller, lowering.statics, clamp=False, wide_offsets=False, has_stack=True, on_host=True
    )
    warnings = {}
    # Simplification comes first, because it removes unreachable code.
    for op, ranges in find_operand_ranges(simplify_with_ranges(caller, lowering.statics)).items():
        if op.site and not op.site.caller and (error := _find_range_error(op, ranges)):
            code, message = error
            warnings[op.site.span] = Diagnostic(
                code, "warning", message, op.site.span, help=load_catalog()[code].help
            )
    return list(warnings.values())
