"""Removes alignment assumptions, so that a kernel can access external arrays that start at any address."""

from rsfront.ir.builder import Values
from rsfront.ir.nodes import Function, Op, Statics
from rsfront.passes.analysis.slots import get_slot
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph
from rsfront.passes.transforms.atomic_alignment import check_atomic_bases


def drop_alignment(entry: Function, statics: Statics) -> Function:
    """The target-independent passes assume that every object starts at a multiple of 16 bytes."""
    return rewrite_call_graph(check_atomic_bases(entry, statics), lambda _: _AlignmentDropper(statics))


class _AlignmentDropper(Rewriter):
    def rewrite_op(self, op: Op, args: Values) -> Values:
        if not op.opcode.is_raw_access or get_slot(op):
            return super().rewrite_op(op, args)
        types = [result.type for result in op.results]
        return self.b.emit_op(op.opcode, args, types, op.access._replace(align=1))
