"""C's conversions and operators on scalars and vectors."""

from rsfront.ir.builder import Builder
from rsfront.ir.nodes import F32, F64, I32, Value, constant, i32
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import BOOL, DOUBLE, HALF, INT, Scalar
from rsfront.lower.scalarization import to_ir_type, wrap_integer

COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})

# The opcodes for signed, unsigned and floating-point operands.
_OPCODES = {
    "+": (Opcode.ADD, Opcode.ADD, Opcode.FADD),
    "-": (Opcode.SUB, Opcode.SUB, Opcode.FSUB),
    "*": (Opcode.MUL, Opcode.MUL, Opcode.FMUL),
    "/": (Opcode.SDIV, Opcode.UDIV, Opcode.FDIV),
    "%": (Opcode.SREM, Opcode.UREM),
    "&": (Opcode.AND, Opcode.AND),
    "|": (Opcode.OR, Opcode.OR),
    "^": (Opcode.XOR, Opcode.XOR),
    "<<": (Opcode.SHL, Opcode.SHL),
    ">>": (Opcode.ASHR, Opcode.LSHR),
    "==": (Opcode.EQ, Opcode.EQ, Opcode.FEQ),
    "!=": (Opcode.NE, Opcode.NE, Opcode.FNE),
    "<": (Opcode.SLT, Opcode.ULT, Opcode.FLT),
    "<=": (Opcode.SLE, Opcode.ULE, Opcode.FLE),
}
_COLUMN_BY_KIND = {"i": 0, "u": 1, "b": 1, "f": 2}


def promote_type(type: Scalar) -> Scalar:
    return INT if type.kind != "f" and type.bits < 32 else type


def is_true(b: Builder, value: Value) -> Value:
    return b.emit_arith(Opcode.FNE if value.type.is_float else Opcode.NE, value, constant(value.type, 0))


def fit_to_type(b: Builder, value: Value, type: Scalar) -> Value:
    """Wraps or rounds a result that was computed in a wider type."""
    if type is HALF:
        return b.emit_cast(Opcode.FROM_HALF, F32, b.emit_cast(Opcode.TO_HALF, I32, value))
    return wrap_integer(b, value, type.bits, type.kind == "i") if type.bits < 32 else value


def convert_scalar(b: Builder, value: Value, source: Scalar, target: Scalar) -> Value:
    if source is target:
        return value
    if target is BOOL:
        return b.cast_int(is_true(b, value), I32)
    to_type = to_ir_type(target)
    if source.kind != "f" and target.kind != "f":
        value = b.cast_int(value, to_type, source.kind == "i")
        is_lossless = source.bits < target.bits and (source.kind != "i" or target.kind == "i")
        return value if is_lossless else fit_to_type(b, value, target)
    if source.kind != "f":
        signed = source.kind == "i" or source.bits < 32
        return fit_to_type(b, b.emit_cast(Opcode.SITOFP if signed else Opcode.UITOFP, to_type, value), target)
    if target.kind != "f":
        return _convert_saturating(b, value, target)
    if source is DOUBLE and target is HALF:
        value = _round_to_odd(b, value)
    elif value.type is not to_type:
        value = b.emit_cast(Opcode.FPEXT if to_type is F64 else Opcode.FPTRUNC, to_type, value)
    return fit_to_type(b, value, target)


def _convert_saturating(b: Builder, value: Value, target: Scalar) -> Value:
    if target.bits >= 32:
        return b.emit_cast(Opcode.FPTOSI if target.kind == "i" else Opcode.FPTOUI, to_ir_type(target), value)
    min_value, max_value = target.limits
    if target.kind == "i":
        return b.smin(b.smax(b.emit_cast(Opcode.FPTOSI, I32, value), i32(min_value)), i32(max_value))
    # fmax also maps NaN to 0, as the conversion requires.
    value = b.emit_arith(Opcode.FMAX, value, constant(value.type, 0))
    return b.emit_cast(Opcode.FPTOSI, I32, b.emit_arith(Opcode.FMIN, value, constant(value.type, max_value)))


def _round_to_odd(b: Builder, double: Value) -> Value:
    """Converts to f32 with round-to-odd, which avoids double rounding in a later conversion to half."""
    nearest = b.emit_cast(Opcode.FPTRUNC, F32, double)
    extended = b.emit_cast(Opcode.FPEXT, F64, nearest)
    is_rounded_up = b.flt(b.emit_arith(Opcode.FABS, double), b.emit_arith(Opcode.FABS, extended))
    toward_zero = b.sub(b.bitcast(I32, nearest), b.cast_int(is_rounded_up, I32))
    odd = b.or_(toward_zero, b.cast_int(b.emit_arith(Opcode.FNE, double, extended), I32))
    return b.bitcast(F32, odd)


def emit_compare(b: Builder, operator: str, type: Scalar, x: Value, y: Value) -> Value:
    if operator[0] == ">":
        operator, x, y = operator.replace(">", "<"), y, x
    return b.emit_arith(_OPCODES[operator][_COLUMN_BY_KIND[type.kind]], x, y)


def emit_binary(b: Builder, operator: str, type: Scalar, x: Value, y: Value, relaxed: bool = False) -> Value:
    opcode = _OPCODES[operator][_COLUMN_BY_KIND[type.kind]]
    if operator in ("<<", ">>"):
        y = b.cast_int(y, x.type)
    # Contract to FMA here, not in the target compilers, so that relaxed code is bit-identical on all devices.
    if relaxed and opcode in (Opcode.FADD, Opcode.FSUB):
        if product := y.match_op(Opcode.FMUL):
            factor = b.emit_arith(Opcode.FNEG, product[1]) if opcode is Opcode.FSUB else product[1]
            return b.emit_arith(Opcode.FMA, product[0], factor, x)
        if product := x.match_op(Opcode.FMUL):
            return b.emit_arith(
                Opcode.FMA, *product, b.emit_arith(Opcode.FNEG, y) if opcode is Opcode.FSUB else y
            )
    return fit_to_type(b, b.emit_arith(opcode, x, y), type)


def emit_negation(b: Builder, type: Scalar, value: Value) -> Value:
    if type.kind == "f":
        return b.emit_arith(Opcode.FNEG, value)
    return emit_binary(b, "-", type, constant(value.type, 0), value)
