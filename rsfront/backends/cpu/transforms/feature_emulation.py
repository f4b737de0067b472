"""Expands half conversions and fused multiply-add on x86 targets that lack F16C or FMA.

LLVM would emit a library call per lane, and the Python process may not export the half routines.
"""

from rsfront.backends.cpu.target import CpuTarget
from rsfront.ir.builder import Builder, Values
from rsfront.ir.nodes import F32, F64, I32, I64, Function, Op, Statics, Value, constant, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph

_REBIAS = 127 - 15 << 23  # between the exponent of a half and that of a float
_HALF_INFINITY = 0x7C00


def emulate_missing_features(root: Function, statics: Statics, target: CpuTarget) -> Function:
    if not target.triple.startswith("x86") or (target.has_feature("f16c") and target.has_feature("fma")):
        return root
    return rewrite_call_graph(root, lambda _: _FeatureEmulator(statics))


def _emit_to_half(b: Builder, value: Value) -> Value:
    magnitude = b.emit_arith(Opcode.FABS, value)
    bits = b.bitcast(I32, magnitude)
    # Adding 0.5 makes the hardware round a subnormal half into the low bits.
    shifted = b.bitcast(I32, b.fadd(magnitude, constant(F32, 0.5)))
    to_even = b.add(b.and_(b.lshr(bits, i32(13)), i32(1)), i32(0xFFF - _REBIAS))
    normal = b.umin(b.lshr(b.add(bits, to_even), i32(13)), i32(_HALF_INFINITY))
    half = b.select(b.flt(magnitude, constant(F32, 2**-14)), b.and_(shifted, i32(0x7FF)), normal)
    half = b.select(b.emit_arith(Opcode.FEQ, value, value), half, i32(_HALF_INFINITY | 0x200))
    return b.or_(half, b.and_(b.lshr(b.bitcast(I32, value), i32(16)), i32(0x8000)))


def _emit_from_half(b: Builder, half: Value) -> Value:
    magnitude = b.and_(half, i32(0x7FFF))
    rebias = b.select(b.slt(magnitude, i32(_HALF_INFINITY)), i32(_REBIAS), i32(2 * _REBIAS))
    normal = b.add(b.shl(magnitude, i32(13)), rebias)
    subnormal = b.fmul(b.emit_cast(Opcode.SITOFP, F32, magnitude), constant(F32, 2**-24))
    bits = b.select(b.slt(magnitude, i32(0x400)), b.bitcast(I32, subnormal), normal)
    sign = b.shl(b.and_(half, i32(0x8000)), i32(16))
    return b.bitcast(F32, b.or_(bits, sign))


def _emit_fma(b: Builder, *args: Value) -> Value:
    """The product is exact in double. The sum is rounded to odd, which avoids double rounding."""
    x, y, addend = (b.emit_cast(Opcode.FPEXT, F64, arg) for arg in args)
    product = b.fmul(x, y)
    total = b.fadd(product, addend)
    added = b.fsub(total, product)
    error = b.fadd(b.fsub(product, b.fsub(total, added)), b.fsub(addend, added))
    bits = b.bitcast(I64, total)
    correction = b.lshr(b.xor(bits, b.bitcast(I64, error)), i64(63))
    odd = b.bitcast(F64, b.or_(b.sub(bits, correction), i64(1)))
    return b.emit_cast(
        Opcode.FPTRUNC, F32, b.select(b.flt(constant(F64, 0), b.emit_arith(Opcode.FABS, error)), odd, total)
    )


class _FeatureEmulator(Rewriter):
    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.FMA and args[0].type is F32:  # for doubles, every C library has `fma`
            return [_emit_fma(self.b, *args)]
        if op.opcode in (Opcode.TO_HALF, Opcode.FROM_HALF):
            return [(_emit_to_half if op.opcode is Opcode.TO_HALF else _emit_from_half)(self.b, *args)]
        return super().rewrite_op(op, args)
