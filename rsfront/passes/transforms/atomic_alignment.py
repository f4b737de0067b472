"""Checks the base address of each atomic. Memory lowering checks only the offset from that base."""

from rsfront.ir.builder import Values
from rsfront.ir.nodes import Fault, Function, Op, Statics, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.effects import walk_call_graph
from rsfront.passes.analysis.slots import get_slot
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph


def check_atomic_bases(entry: Function, statics: Statics) -> Function:
    """A borrowed array may be less aligned than an atomic that reaches it through a pointer cast."""
    if not any(op.opcode is Opcode.UPDATE for op in walk_call_graph(entry)):
        return entry
    return rewrite_call_graph(entry, lambda _: _BaseChecker(statics))


class _BaseChecker(Rewriter):
    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.UPDATE and not get_slot(op):
            b, field, size = self.b, args[0].op, op.access.size
            misalignment = b.and_(args[0], i64(size - 1))
            number = field.args[0] if field and field.opcode is Opcode.FIELD else i32(0)
            b.emit_check(
                b.eq(misalignment, i64(0)), Fault("misaligned_base"), misalignment, i32(size), number
            )
        return super().rewrite_op(op, args)
