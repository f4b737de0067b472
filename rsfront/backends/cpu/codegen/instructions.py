"""Emits pure operations as scalar or vector LLVM instructions. None of them traps or yields poison."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Protocol

from rsfront.abi import layouts
from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.llvm_builder import TYPES, LLVMBuilder, format_literal, mangle_type, vector_type
from rsfront.ir.nodes import BOOL, F32, F64, I32, I64, Op, Ty, Value, constant
from rsfront.ir.opcodes import Opcode

_CASTS = {Opcode.ZEXT, Opcode.SEXT, Opcode.TRUNC, Opcode.BITCAST}
_CASTS |= {Opcode.SITOFP, Opcode.UITOFP, Opcode.FPEXT, Opcode.FPTRUNC}
_COMPARISONS = {
    Opcode.FEQ: "fcmp oeq",
    Opcode.FNE: "fcmp une",
    Opcode.FLT: "fcmp olt",
    Opcode.FLE: "fcmp ole",
}
_COMPARISONS |= {opcode: f"icmp {opcode}" for opcode in Opcode if opcode.is_integer_comparison}
_INTRINSICS = {opcode: opcode.mnemonic for opcode in Opcode if opcode.is_integer_min_max}
_INTRINSICS |= {Opcode.FMIN: "minnum", Opcode.FMAX: "maxnum", Opcode.FMA: "fma", Opcode.FABS: "fabs"}
_INTRINSICS |= {Opcode.FFLOOR: "floor", Opcode.FCEIL: "ceil", Opcode.FTRUNC: "trunc", Opcode.FRINT: "rint"}
_INTRINSICS |= {Opcode.FSQRT: "sqrt", Opcode.FCOPYSIGN: "copysign"}


class InstructionEmitter:
    """Emits operations on `lanes` lanes. Operands and results are LLVM operand strings."""

    def __init__(self, llvm: LLVMBuilder, lanes: int) -> None:
        self.llvm = llvm
        self.lanes = lanes
        self._uses_word_masks = lanes > 1 and llvm.module.mask_lanes > 0

    def get_vector_type(self, element: str) -> str:
        return element if self.lanes == 1 else vector_type(self.lanes, element)

    def get_type(self, type: Ty) -> str:
        return self.get_vector_type(TYPES[type])

    def get_constant(self, type: Ty, number: float) -> str:
        text = format_literal(constant(type, number))
        return text if self.lanes == 1 else f"splat ({TYPES[type]} {text})"

    def emit_op(self, opcode: Opcode, type: Ty, *args: str) -> str:
        """An operation whose operands all have `type`."""
        type_name = self.get_type(type)
        if type is BOOL and opcode.is_bitwise and any(map(self._is_word_mask, args)):
            return self.from_word_mask(self.emit_op(opcode, I32, *map(self.to_word_mask, args)))
        if opcode in _INTRINSICS:
            return self.llvm.call_intrinsic(
                f"{_INTRINSICS[opcode]}.{mangle_type(type_name)}",
                type_name,
                *((type_name, lhs) for lhs in args),
            )
        result = self.llvm.emit_value(
            f"{_COMPARISONS.get(opcode, opcode.mnemonic)} {type_name} {', '.join(args)}"
        )
        if opcode in _COMPARISONS and type.bits == 32 and self._uses_word_masks:
            self.llvm.available[result, "in words"] = True
        return result

    # Masks stay in 32-bit lanes. Otherwise LLVM packs them into bytes for each `and`, and unpacks each use.

    def _is_word_mask(self, mask: str) -> bool:
        return (mask, "in words") in self.llvm.available

    def to_word_mask(self, mask: str) -> str:
        """`mask` as 32-bit lanes, with the sign bit set in each active lane."""
        if (mask, "words") not in self.llvm.available:
            words = self.emit_cast("sext", BOOL, mask, I32)
            is_constant = not mask.startswith("%")
            self.llvm.available[mask, "words"] = (
                words if is_constant else self.llvm.emit_fence(self.lanes, "i32", words)
            )
        return str(self.llvm.available[mask, "words"])

    def from_word_mask(self, words: str) -> str:
        mask = self.emit_op(
            Opcode.SLT, I32, self.llvm.emit_fence(self.lanes, "i32", words), self.get_constant(I32, 0)
        )
        self.llvm.available[mask, "words"] = words
        return mask

    def emit_alloca(self, type: Ty) -> str:
        """Allocates a stack variable for `emit_store` and `emit_load`."""
        return self.llvm.emit_alloca(self.get_type(I32 if type is BOOL and self._uses_word_masks else type))

    def emit_store(self, type: Ty, value: str, address: str) -> None:
        if type is BOOL and self._uses_word_masks:
            type, value = I32, self.to_word_mask(value)
        self.llvm.emit_store(self.get_type(type), value, address)

    def emit_load(self, type: Ty, address: str) -> str:
        if type is BOOL and self._uses_word_masks:
            return self.from_word_mask(self.llvm.emit_load(self.get_type(I32), address))
        return self.llvm.emit_load(self.get_type(type), address)

    def emit_any(self, mask: str) -> str:
        llvm, length = self.llvm, self.llvm.module.mask_lanes
        if self._is_word_mask(mask) and self.lanes > length:
            register, chunks = (
                InstructionEmitter(llvm, length),
                shuffles.split_vector(llvm, "i32", self.lanes, self.to_word_mask(mask), length),
            )
            return register.emit_any(
                register.from_word_mask(reduce(partial(register.emit_op, Opcode.OR, I32), chunks))
            )
        bits = llvm.emit_value(f"bitcast {self.get_type(BOOL)} {mask} to i{self.lanes}")
        return llvm.emit_value(f"icmp ne i{self.lanes} {bits}, 0")

    def emit_cast(self, name: str, source: Ty, value: str, target: Ty) -> str:
        return self.llvm.emit_value(f"{name} {self.get_type(source)} {value} to {self.get_type(target)}")

    def emit_select(self, condition: str, type: Ty, lhs: str, rhs: str) -> str:
        if type is BOOL and self._is_word_mask(condition):
            return self.from_word_mask(
                self.emit_select(condition, I32, self.to_word_mask(lhs), self.to_word_mask(rhs))
            )
        return self.llvm.emit_value(
            f"select {self.get_type(BOOL)} {condition}, "
            f"{self.get_type(type)} {lhs}, {self.get_type(type)} {rhs}"
        )

    def emit_min_max(self, opcode: Opcode, type: Ty, value: str, bound: str) -> str:
        """fmin or fmax with a `bound` that is not NaN, in a form that is one instruction on x86."""
        order = (value, bound) if opcode is Opcode.FMIN else (bound, value)
        return self.emit_select(self.emit_op(Opcode.FLT, type, *order), type, value, bound)

    def emit_bounds_test(self, type: Ty, offset: str, byte_count: int, size: str) -> str:
        """Whether `byte_count` bytes at `offset` are inside an object of `size` bytes. Scalars only."""
        limit = self.emit_op(Opcode.SUB, type, size, str(byte_count - 1))
        return self.emit_op(Opcode.ULT, type, offset, self.emit_op(Opcode.SMAX, type, limit, "0"))

    def emit_pure(self, op: Op, args: Sequence[str]) -> str:
        opcode, type, source, llvm = op.opcode, op.results[0].type, op.args[-1].type, self.llvm
        if opcode in _CASTS:
            return self.emit_cast(opcode.mnemonic, source, args[0], type)
        match opcode:
            case Opcode.EXPECT:
                return args[0]
            case Opcode.SELECT:
                return self.emit_select(args[0], type, args[1], args[2])
            case _ if opcode.is_shift:
                in_range = op.args[1].const is not None
                mask = self.get_constant(type, type.bits - 1)
                count = args[1] if in_range else self.emit_op(Opcode.AND, type, args[1], mask)
                return self.emit_op(opcode, type, args[0], count)
            case _ if opcode.is_division:
                if op.args[1].const not in (None, 0, -1):
                    return self.emit_op(opcode, type, *args)
                return self.emit_division(opcode, type, args[0], args[1])
            case Opcode.CLZ:
                type_name = self.get_type(type)
                return llvm.call_intrinsic(
                    f"ctlz.{mangle_type(type_name)}", type_name, (type_name, args[0]), ("i1", "false")
                )
            case Opcode.FPTOSI_FITTING:
                return self._emit_frozen_cast("fptosi", source, args[0], type)
            case Opcode.FPTOSI | Opcode.FPTOUI:
                return self._emit_saturating_cast(opcode, source, args[0], type)
            case Opcode.OBJECT_OF:
                bias = self.get_constant(I64, 1 << layouts.OFFSET_BITS - 1)
                rounded = self.emit_op(Opcode.ADD, I64, args[0], bias)
                number = self.emit_op(Opcode.LSHR, I64, rounded, self.get_constant(I64, layouts.OFFSET_BITS))
                return self.emit_cast("trunc", I64, number, I32)
            case Opcode.OFFSET_OF:
                shift = self.get_constant(I64, 64 - layouts.OFFSET_BITS)
                return self.emit_op(Opcode.ASHR, I64, self.emit_op(Opcode.SHL, I64, args[0], shift), shift)
            case Opcode.TO_HALF:
                half = llvm.emit_value(
                    f"fptrunc {self.get_type(F32)} {args[0]} to {self.get_vector_type('half')}"
                )
                bits = llvm.emit_value(
                    f"bitcast {self.get_vector_type('half')} {half} to {self.get_vector_type('i16')}"
                )
                return llvm.emit_value(f"zext {self.get_vector_type('i16')} {bits} to {self.get_type(I32)}")
            case Opcode.FROM_HALF:
                bits = llvm.emit_value(
                    f"trunc {self.get_type(I32)} {args[0]} to {self.get_vector_type('i16')}"
                )
                half = llvm.emit_value(
                    f"bitcast {self.get_vector_type('i16')} {bits} to {self.get_vector_type('half')}"
                )
                return llvm.emit_value(f"fpext {self.get_vector_type('half')} {half} to {self.get_type(F32)}")
        return self.emit_op(opcode, source, *args)

    def emit_division(
        self, opcode: Opcode, type: Ty, lhs: str, rhs: str, bits: int = 32, uniform_divisor: str = ""
    ) -> str:
        """`bits` bounds the magnitude of `lhs`. `uniform_divisor` is `rhs` as a scalar, if it is uniform."""
        zero, one = self.get_constant(type, 0), self.get_constant(type, 1)
        by_zero = self.emit_op(Opcode.EQ, type, rhs, zero)
        is_signed = not opcode.is_unsigned
        prefix = "s" if is_signed else "u"
        # The instruction must not see -1 either, because INT_MIN / -1 traps.
        is_special = (
            self.emit_op(Opcode.ULE, type, self.emit_op(Opcode.ADD, type, rhs, one), one)
            if is_signed
            else by_zero
        )
        divisor = self.emit_select(is_special, type, one, rhs)
        if self.lanes > 1 and type is I32:
            # No target has vector integer division, but a double represents any such quotient exactly.
            float_type, sign = F32 if bits <= 23 else F64, "s" if bits < 32 else prefix
            x = self.emit_cast(f"{sign}itofp", I32, lhs, float_type)
            if uniform_divisor and bits not in (22, 23):
                # The bias exceeds two rounding errors, but is too small to reach the next integer.
                scalar, bias = InstructionEmitter(self.llvm, 1), 1 + 2 ** (-22 if float_type is F32 else -40)
                y = scalar.emit_cast(f"{prefix}itofp", I32, uniform_divisor, float_type)
                reciprocal = scalar.emit_op(Opcode.FDIV, float_type, scalar.get_constant(float_type, bias), y)
                exact = self.emit_op(
                    Opcode.FMUL,
                    float_type,
                    x,
                    self.llvm.emit_splat(self.lanes, TYPES[float_type], reciprocal),
                )
            else:
                exact = self.emit_op(
                    Opcode.FDIV, float_type, x, self.emit_cast(f"{prefix}itofp", I32, divisor, float_type)
                )
            quotient = self._emit_frozen_cast(f"fpto{sign}i", float_type, exact, I32)
        else:
            quotient = self.emit_op(Opcode.SDIV if is_signed else Opcode.UDIV, type, lhs, divisor)
        quotient = self.emit_select(
            is_special, type, self.emit_op(Opcode.MUL, type, lhs, rhs) if is_signed else zero, quotient
        )
        if opcode.is_remainder:
            return self.emit_op(Opcode.SUB, type, lhs, self.emit_op(Opcode.MUL, type, quotient, rhs))
        return quotient

    def _emit_frozen_cast(self, name: str, source: Ty, value: str, type: Ty) -> str:
        return self.llvm.emit_value(
            f"freeze {self.get_type(type)} {self.emit_cast(name, source, value, type)}"
        )

    def _emit_saturating_cast(self, opcode: Opcode, source: Ty, value: str, type: Ty) -> str:
        """Open-coded, because LLVM scalarizes its saturating conversion intrinsics on x86."""
        lowest = type.min_value if opcode is Opcode.FPTOSI else 0
        highest = lowest + (1 << type.bits) - 1
        clamped = self.emit_op(Opcode.FMAX, source, value, self.get_constant(source, lowest))
        too_large = self.emit_op(Opcode.FLE, source, self.get_constant(source, highest + 1), value)
        result = self.emit_select(
            too_large,
            type,
            self.get_constant(type, highest),
            self._emit_frozen_cast(opcode.mnemonic, source, clamped, type),
        )
        if lowest == 0:
            return result
        return self.emit_select(
            self.emit_op(Opcode.FEQ, source, value, value), type, result, self.get_constant(type, 0)
        )


class OperandSource(Protocol):
    """The part of `OperandEmitter` that the specialized emitters call back into."""

    llvm: LLVMBuilder
    lanes: int
    simd: InstructionEmitter

    def is_varying(self, value: Value) -> bool: ...
    def get_operand(self, value: Value) -> str: ...
    def get_vector(self, value: Value) -> str: ...
