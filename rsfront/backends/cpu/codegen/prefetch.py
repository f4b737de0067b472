"""Software prefetching for the access patterns that hardware prefetchers miss.

A warp reads an image diagonally, and the next rows of work items nearly always read just below the current
one. A transposition traverses the columns of one image, and so accesses the other in narrow column tiles.
"""

from rsfront.backends.cpu.codegen.operands import OperandEmitter
from rsfront.ir.nodes import I32, Op
from rsfront.ir.opcodes import Opcode

_PREFETCH_ROWS = 6
_CACHE_LINE_BYTES = 64  # bytes


def emit_prefetches(operands: OperandEmitter, op: Op) -> None:
    """Prefetches for the first access to each object, with all lanes active. A prefetch cannot fault."""
    llvm, (base, _, offset, *_) = operands.llvm, op.args
    if offset.type is I32 and ("prefetched", base) not in llvm.available:
        for target in _emit_prefetch_offsets(operands, op):
            llvm.available["prefetched", base] = True
            address = llvm.emit_gep(operands.get_pointer(base), target, "i32")
            llvm.call_intrinsic(
                "prefetch.p0", "void", ("ptr", address), ("i32", "0"), ("i32", "3"), ("i32", "1")
            )


def _emit_prefetch_offsets(operands: OperandEmitter, op: Op) -> list[str]:
    llvm, uniformity, (base, _, offset, *_) = operands.llvm, operands.uniformity, op.args
    per_line = min(max(_CACHE_LINE_BYTES // op.access.total_size, 2), operands.lanes)

    def emit_op(opcode: Opcode, lhs: str, rhs: object) -> str:
        return operands.scalar.emit_op(opcode, I32, lhs, str(rhs))

    def extract_lane(index: object) -> str:
        return llvm.emit_value(
            f"extractelement {operands.simd.get_type(I32)} {operands.get_vector(offset)}, i32 {index}"
        )

    rows = uniformity.match_row_offset(offset)
    if rows and uniformity.get_step(rows[0]):
        # A cache line serves several rows of work items, so the lanes rotate. Either direction may be next.
        rotation = emit_op(Opcode.UREM, emit_op(Opcode.UDIV, extract_lane(0), op.access.total_size), per_line)
        firsts = range(0, operands.lanes - per_line + 1, per_line)
        offsets = [extract_lane(emit_op(Opcode.ADD, rotation, first)) for first in firsts]
        return [
            emit_op(Opcode.ADD, start, direction * _CACHE_LINE_BYTES * 3 // 2)
            for start in offsets
            for direction in (-1, 1)
        ]
    if rows and op.opcode is Opcode.READ:
        pitch, starts = (
            operands.get_operand(rows[1]),
            list(map(extract_lane, range(0, operands.lanes, per_line // 2))),
        )
    elif op.access.ramp and uniformity.crosses_rows and (index := base.match_op(Opcode.FIELD)):
        span, pitch = (
            op.access.ramp.get_offsets(operands.lanes),
            operands.load_object_field(index[0], "pitch", "i32"),
        )
        starts = [
            emit_op(Opcode.ADD, operands.get_operand(offset), delta)
            for delta in range(min(span), max(span), _CACHE_LINE_BYTES)
        ]
    else:
        return []
    return [emit_op(Opcode.ADD, start, emit_op(Opcode.MUL, pitch, _PREFETCH_ROWS)) for start in starts]
