"""Emits the operations that `analysis/bit_width.py` narrows to 8 or 16 bits."""

from rsfront.backends.cpu.analysis.bit_width import SIGN_SENSITIVE_OPS, BitWidthAnalysis, NarrowType
from rsfront.backends.cpu.codegen.instructions import OperandSource
from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.llvm_builder import mangle_type, vector_type
from rsfront.ir.nodes import BOOL, I32, Op, Value
from rsfront.ir.opcodes import Opcode


class NarrowEmitter:
    """Each result is also extended to 32 bits. LLVM removes the extension if all the users are narrow."""

    def __init__(self, operands: OperandSource, bit_widths: BitWidthAnalysis, register_bytes: int) -> None:
        self._operands = operands
        self._llvm = operands.llvm
        self._widths = bit_widths
        self._register_bytes = register_bytes

    def is_narrow(self, value: Value) -> bool:
        return value in self._widths.types and value not in self._widths.source_words

    def get_storage_type(self, value: Value) -> str | None:
        """The narrow vector type of a loop parameter or result, if it has one."""
        return self._get_type(self._widths.types[value]) if value in self._widths.types else None

    def to_storage(self, target: Value, vector: str) -> str:
        return self._llvm.emit_value(
            f"trunc {self._operands.simd.get_type(I32)} {vector} to {self.get_storage_type(target)}"
        )

    def from_storage(self, value: Value, stored: str) -> str:
        return self._llvm.emit_value(
            f"{self._get_extension(value)} {self.get_storage_type(value)} "
            f"{stored} to {self._operands.simd.get_type(I32)}"
        )

    def _count_elements(self, narrow: NarrowType) -> int:
        return self._operands.lanes * (1 if narrow.subword is None else 32 // narrow.bits)

    def _get_type(self, narrow: NarrowType) -> str:
        return vector_type(self._count_elements(narrow), f"i{narrow.bits}")

    def _get_extension(self, value: Value) -> str:
        return (
            "zext" if self._widths.get_signedness((value,), self._widths.types[value].bits) == "u" else "sext"
        )

    def _get_narrow(self, value: Value) -> str:
        llvm, operands, narrow = self._llvm, self._operands, self._widths.types[value]
        wide_type = operands.simd.get_type(I32)
        if word := self._widths.source_words.get(value):
            return llvm.emit_value(
                f"bitcast {wide_type} {operands.get_vector(word)} to {self._get_type(narrow)}"
            )
        operand = operands.get_operand(value)
        return str(
            llvm.available.get((value, "narrow"))
            or llvm.emit_value(f"trunc {wide_type} {operand} to {self._get_type(narrow)}")
        )

    def _extract_subword(self, packed: str, value: Value, type: str, bits: int) -> str:
        """Extracts `value` from `packed`, which has its narrow type, and extends it to elements of `bits`."""
        llvm, source_type = self._llvm, self._widths.types[value]
        shift = (source_type.subword or 0) * source_type.bits % bits
        joined = llvm.emit_value(f"bitcast {self._get_type(source_type)} {packed} to {type}")
        shifted = llvm.emit_value(f"shl {type} {joined}, splat (i{bits} {bits - source_type.bits - shift})")
        shift_name = "lshr" if self._get_extension(value) == "zext" else "ashr"
        return llvm.emit_value(f"{shift_name} {type} {shifted}, splat (i{bits} {bits - source_type.bits})")

    def _emit_operand(self, value: Value, narrow: NarrowType) -> str:
        llvm, type = self._llvm, self._get_type(narrow)
        if not self._operands.is_varying(value):
            scalar = llvm.emit_value(f"trunc i32 {self._operands.get_operand(value)} to i{narrow.bits}")
            return llvm.emit_splat(self._count_elements(narrow), f"i{narrow.bits}", scalar)
        if value in self._widths.low_halves:
            assert value.op
            if (value, "narrow") not in llvm.available:
                lhs, rhs = (self._emit_operand(arg, narrow) for arg in value.op.args)
                llvm.available[value, "narrow"] = llvm.emit_value(f"{value.op.opcode} {type} {lhs}, {rhs}")
            return str(llvm.available[value, "narrow"])
        source_type = self._widths.types[value]
        if source_type == narrow:
            return self._get_narrow(value)
        if narrow.subword is None:
            return llvm.emit_value(
                f"{self._get_extension(value)} {self._get_type(source_type)} "
                f"{self._get_narrow(value)} to {type}"
            )
        return self._extract_subword(self._get_narrow(value), value, type, narrow.bits)

    def _emit_condition(self, value: Value, narrow: NarrowType) -> str:
        if not self._operands.is_varying(value):
            return f"i1 {self._operands.get_operand(value)}"
        operand = self._operands.get_operand(value)
        return (
            f"{vector_type(self._count_elements(narrow), 'i1')} "
            f"{operand if narrow.subword is None else self._get_narrow(value)}"
        )

    def _emit_high_product(self, op: Op) -> str:
        llvm, operands, narrow = self._llvm, self._operands, NarrowType(16)
        lanes, length, wide_type = operands.lanes, self._register_bytes // 2, operands.simd.get_type(I32)
        if not length or lanes % length:
            product = operands.simd.emit_pure(op, list(map(operands.get_vector, op.args)))
            return llvm.emit_value(f"trunc {wide_type} {product} to {self._get_type(narrow)}")
        factors = [
            self._emit_operand(factor, narrow)
            if factor in self._widths.types or not operands.is_varying(factor)
            else llvm.emit_value(
                f"trunc {wide_type} {operands.get_vector(factor)} to {self._get_type(narrow)}"
            )
            for factor in self._widths.match_high_product(op)
        ]
        name = shuffles.get_intrinsic_name(
            "pmulhu.w" if op.opcode is Opcode.LSHR else "pmulh.w", self._register_bytes
        )
        type = vector_type(length, "i16")
        chunks = zip(*(shuffles.split_vector(llvm, "i16", lanes, factor, length) for factor in factors))
        products = [llvm.call_intrinsic(name, type, (type, lhs), (type, rhs)) for lhs, rhs in chunks]
        return shuffles.concat_vectors(llvm, "i16", length, products)[0]

    def emit_op(self, op: Op) -> str:
        llvm, operands, result, opcode = self._llvm, self._operands, op.results[0], op.opcode
        narrow = self._widths.types[result]
        type, wide_type = self._get_type(narrow), operands.simd.get_type(I32)
        if (source := self._widths.match_sign_extension(op)) or self._widths.match_high_product(op):
            narrowed = self._emit_operand(source, narrow) if source else self._emit_high_product(op)
            llvm.available[result, "narrow"] = narrowed
            return llvm.emit_value(f"{self._get_extension(result)} {type} {narrowed} to {wide_type}")
        lhs, rhs = (self._emit_operand(arg, narrow) for arg in op.args[-2:])
        if opcode in SIGN_SENSITIVE_OPS and self._widths.get_signedness(op.args, narrow.bits) == "u":
            opcode = opcode.unsigned
        if opcode is Opcode.SELECT:
            narrowed = llvm.emit_value(
                f"select {self._emit_condition(op.args[0], narrow)}, {type} {lhs}, {type} {rhs}"
            )
        elif opcode.is_integer_min_max:
            narrowed = llvm.call_intrinsic(f"{opcode}.{mangle_type(type)}", type, (type, lhs), (type, rhs))
        else:
            narrowed = llvm.emit_value(
                f"{'icmp ' * (opcode.is_integer_comparison)}{opcode} {type} {lhs}, {rhs}"
            )
        llvm.available[result, "narrow"] = narrowed
        if result.type is BOOL:
            return (
                narrowed
                if narrow.subword is None
                else operands.simd.emit_pure(op, list(map(operands.get_vector, op.args)))
            )
        if narrow.subword is None:
            return llvm.emit_value(f"{self._get_extension(result)} {type} {narrowed} to {wide_type}")
        return self._extract_subword(narrowed, result, wide_type, 32)
