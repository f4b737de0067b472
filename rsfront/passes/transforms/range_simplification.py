"""Uses value ranges to remove checks, clamps, masks and saturation.

An operation is only replaced by one that is defined for all operands, so the result is still speculatable.
"""

from collections.abc import Sequence

from rsfront.ir.builder import Values
from rsfront.ir.fold import match_constant_rhs
from rsfront.ir.nodes import BOOL, I32, Function, Op, Statics, Value, constant
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.interval_arithmetic import ANY_FLOAT, Range, get_limits
from rsfront.passes.analysis.value_ranges import RangeAnalysis
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph

_MAX_EXACT = (1 << 24) - 1  # f32 represents every integer up to this exactly
_INTEGER_OPCODES = {Opcode.FADD: Opcode.ADD, Opcode.FSUB: Opcode.SUB, Opcode.FMUL: Opcode.MUL}
_INTEGER_OPCODES |= {Opcode.FMA: Opcode.ADD, Opcode.FMIN: Opcode.SMIN, Opcode.FMAX: Opcode.SMAX}


def simplify_with_ranges(root: Function, statics: Statics) -> Function:
    return rewrite_call_graph(root, lambda function: _RangeSimplifier(statics, RangeAnalysis(function)))


class _RangeSimplifier(Rewriter):
    def __init__(self, statics: Statics, ranges: RangeAnalysis) -> None:
        super().__init__(statics)
        self._ranges = ranges

    def rewrite_op(self, op: Op, args: Values) -> Values:
        bounds = self._ranges.operand_ranges[op]
        if (
            op.opcode in (Opcode.CHECK, Opcode.IF, Opcode.BREAK, Opcode.SELECT)
            and bounds[0][0] == bounds[0][1]
        ):
            args = [constant(BOOL, bounds[0][0]), *args[1:]]
        elif op.opcode.is_pure and (simplified := self._simplify_op(op, args, bounds)):
            return [simplified]
        return super().rewrite_op(op, args)

    def _simplify_op(self, op: Op, args: Values, bounds: Sequence[Range]) -> Value | None:
        b, opcode, type = self.b, op.opcode, op.results[0].type
        low, high = self._ranges.by_value[op.results[0]]
        if low == high and not type.is_float:
            return constant(type, low)
        if not bounds:
            return None
        if exact := self._compute_in_integers(op, args, low, high):
            return exact
        is_non_negative = all(low >= 0 for low, _ in bounds)
        match opcode:
            case _ if (opcode.is_min or opcode.is_max) and (is_non_negative or not opcode.is_unsigned):
                return _fold_min_max(opcode, args, bounds) or self._clamp_before_conversion(opcode, args)
            case Opcode.AND if (
                is_non_negative and (mask := args[1].const) and not mask & mask + 1 and bounds[0][1] <= mask
            ):
                return args[0]
            case Opcode.SDIV | Opcode.SREM if is_non_negative:
                return b.emit_arith(opcode.unsigned, *args)
            case Opcode.ASHR if (
                (shifted := op.args[0].op) and shifted.opcode is Opcode.SHL and shifted.args[1] is op.args[1]
            ):
                # A sign extension is redundant if the operand is already in range.
                fits = self._ranges.by_value[op.args[0]] != get_limits(type) and op.args[1].const is not None
                return self.map_values(shifted.args)[0] if fits else None
            # Few CPUs convert unsigned numbers in one instruction.
            case Opcode.UITOFP if is_non_negative:
                return b.emit_cast(Opcode.SITOFP, type, args[0])
            case Opcode.FPTOSI | Opcode.FPTOUI:
                lowest = 0 if opcode is Opcode.FPTOUI else type.min_value
                if lowest <= bounds[0][0] and bounds[0][1] <= type.max_value:
                    return b.emit_cast(Opcode.FPTOSI_FITTING, type, args[0])
        return None

    def _compute_in_integers(self, op: Op, args: Values, low: float, high: float) -> Value | None:
        """Moves float arithmetic on small converted integers, which is exact, before a single conversion."""
        b, type = self.b, op.results[0].type
        if op.opcode is Opcode.FPTOSI and type is I32 and self._ranges.get_range(op.args[0]) != ANY_FLOAT:
            return (
                _as_integer(args[0])
                if max(map(abs, self._ranges.get_range(op.args[0]))) <= _MAX_EXACT
                else None
            )
        if op.opcode not in _INTEGER_OPCODES or max(-low, high) > _MAX_EXACT:
            return None
        integers = [integer for arg in args if (integer := _as_integer(arg))]
        if len(integers) < len(args):
            return None
        if max(abs(end) for arg in op.args for end in self._ranges.get_range(arg)) > _MAX_EXACT:
            return None
        # A product of floats can be -0.
        if op.opcode is Opcode.FMUL and (integers[1].const or 0) <= 0:
            return None
        if op.opcode is Opcode.FMA:
            integers = [b.mul(*integers[:2]), integers[2]]
        return b.emit_cast(Opcode.SITOFP, type, b.emit_arith(_INTEGER_OPCODES[op.opcode], *integers))

    def _clamp_before_conversion(self, opcode: Opcode, args: Values) -> Value | None:
        """Rewrites `clamp((int)f, 0, 255)` to clamp the float, so that the conversion need not saturate."""
        b, inner = self.b, match_constant_rhs(args[0], Opcode.SMAX if opcode is Opcode.SMIN else Opcode.SMIN)
        if opcode not in (Opcode.SMIN, Opcode.SMAX) or not inner:
            return None
        if not (source := inner[0].match_op(Opcode.FPTOSI)):
            return None
        low, high = (inner[1].const, args[1].const)[:: 1 if opcode.is_min else -1]
        if low is None or high is None or not 0 <= low <= high <= _MAX_EXACT:
            return None
        lower_clamped = b.emit_arith(Opcode.FMAX, source[0], constant(source[0].type, low))
        clamped = b.emit_arith(Opcode.FMIN, lower_clamped, constant(source[0].type, high))
        return b.emit_cast(Opcode.FPTOSI_FITTING, args[0].type, clamped)


def _as_integer(value: Value) -> Value | None:
    if value.const is not None:
        is_exact = abs(value.const) <= _MAX_EXACT and value.const.is_integer() and repr(value.const) != "-0.0"
        return constant(I32, value.const) if is_exact else None
    source = value.match_op(Opcode.SITOFP)
    return source[0] if source and source[0].type is I32 else None


def _fold_min_max(opcode: Opcode, args: Values, bounds: Sequence[Range]) -> Value | None:
    if ANY_FLOAT in bounds:
        return None
    for lesser in (0, 1):
        if bounds[lesser][1] <= bounds[1 - lesser][0]:
            return args[lesser if opcode.is_min else 1 - lesser]
    return None
