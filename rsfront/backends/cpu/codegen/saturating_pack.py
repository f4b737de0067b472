"""Narrows clamped values to bytes with x86's saturating packs, which make the clamp redundant."""

from collections.abc import Sequence

from rsfront.backends.cpu.codegen.instructions import OperandSource
from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.codegen.x86.deinterleave import get_transpose_mask
from rsfront.backends.cpu.llvm_builder import LLVMBuilder, vector_type
from rsfront.ir.fold import match_constant_rhs
from rsfront.ir.nodes import F32, I32, Value, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.value_ranges import RangeAnalysis

_BYTE_BOUNDS = {Opcode.SMIN: 255, Opcode.SMAX: 0}


def _flatten_or(word: Value, depth: int = 4) -> list[Value]:
    operands = word.match_op(Opcode.OR) if depth else ()
    return [term for operand in operands for term in _flatten_or(operand, depth - 1)] or [word]


def strip_clamp(channel: Value) -> Value:
    """The value of `channel` before it is converted and clamped to 0..255."""
    value = channel
    if source := channel.match_op(Opcode.FPTOSI_FITTING) or channel.match_op(Opcode.FPTOSI):
        # Only this order maps NaN to 0.
        upper = match_constant_rhs(source[0], Opcode.FMIN)
        lower = match_constant_rhs(upper[0], Opcode.FMAX) if upper and upper[1].const == 255 else None
        return lower[0] if lower and lower[1].const == 0 and lower[0].type is F32 else channel
    while (
        value.op
        and value.op.opcode in _BYTE_BOUNDS
        and value.op.args[1].const == _BYTE_BOUNDS[value.op.opcode]
    ):
        value = value.op.args[0]
    return value


def is_byte(value: Value, ranges: RangeAnalysis) -> bool:
    low, high = ranges.get_range(value)
    return low >= 0 and high <= 255


def match_channels(word: Value, ranges: RangeAnalysis) -> list[Value] | None:
    """The four bytes that `word` is assembled from, if it is."""
    channels = [i32(0)] * 4
    for term in _flatten_or(word):
        if term.const is not None:
            bytes = {
                index: i32(term.const >> 8 * index & 255)
                for index in range(4)
                if term.const >> 8 * index & 255
            }
        else:
            channel, shift = match_constant_rhs(term, Opcode.SHL) or (term, i32(0))
            if shift.const % 8 or not is_byte(channel, ranges):
                return None
            bytes = {shift.const // 8: channel}
        for index, value in bytes.items():
            if channels[index].const != 0:
                return None
            channels[index] = value
    return channels


def _convert_to_i32(operands: OperandSource, value: Value, register_bytes: int) -> list[str]:
    """Converts `value` to i32, one register at a time. NaN and out-of-range values become INT_MIN."""
    llvm, simd, length, vector = operands.llvm, operands.simd, register_bytes // 4, operands.get_vector(value)
    if value.type is I32:
        return shuffles.split_vector(llvm, "i32", operands.lanes, vector, length)
    maximum = simd.get_constant(F32, 255)
    vector = simd.emit_select(simd.emit_op(Opcode.FLT, F32, maximum, vector), F32, maximum, vector)
    words, floats = vector_type(length, "i32"), vector_type(length, "float")
    name, extra_args = "x86.avx.cvtt.ps2dq.256", list[tuple[str, str]]()
    if register_bytes == 64:
        name = "x86.avx512.mask.cvttps2dq.512"
        extra_args = [(words, "zeroinitializer"), ("i16", "-1"), ("i32", "4")]
    chunks = shuffles.split_vector(llvm, "float", operands.lanes, vector, length)
    return [llvm.call_intrinsic(name, words, (floats, chunk), *extra_args) for chunk in chunks]


def _pack_registers(
    llvm: LLVMBuilder, registers: Sequence[str], register_bytes: int, order: list[int]
) -> str:
    """Packs four registers into one, 4 bytes from each per 16-byte block, then shuffles by `order`."""
    words, halves, bytes = (vector_type(register_bytes * 8 // bits, f"i{bits}") for bits in (32, 16, 8))
    pairs = (((words, registers[index]), (words, registers[index + 1])) for index in (0, 2))
    packed_halves = [
        (halves, llvm.call_intrinsic(shuffles.get_intrinsic_name("packssdw", register_bytes), halves, *pair))
        for pair in pairs
    ]
    return llvm.emit_shuffle(
        bytes,
        llvm.call_intrinsic(shuffles.get_intrinsic_name("packuswb", register_bytes), bytes, *packed_halves),
        "poison",
        order,
    )


def pack_pixels(operands: OperandSource, channels: list[Value], register_bytes: int) -> str:
    llvm, order = operands.llvm, get_transpose_mask(register_bytes)
    groups = zip(*(_convert_to_i32(operands, strip_clamp(channel), register_bytes) for channel in channels))
    combined, length = shuffles.concat_vectors(
        llvm,
        "i8",
        register_bytes,
        [_pack_registers(llvm, registers, register_bytes, order) for registers in groups],
    )
    return llvm.emit_value(f"bitcast {vector_type(length, 'i8')} {combined} to {operands.simd.get_type(I32)}")


def pack_row(operands: OperandSource, value: Value, register_bytes: int) -> str:
    llvm, length, chunks = (
        operands.llvm,
        register_bytes // 4,
        _convert_to_i32(operands, value, register_bytes),
    )
    order = [index % length // 4 * 16 + index // length * 4 + index % 4 for index in range(register_bytes)]
    packed = [
        _pack_registers(llvm, chunks[index : index + 4], register_bytes, order)
        for index in range(0, len(chunks), 4)
    ]
    return shuffles.concat_vectors(llvm, "i8", register_bytes, packed)[0]
