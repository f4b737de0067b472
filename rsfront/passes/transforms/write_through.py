"""Reports each store to the runtime, which forwards it from a private copy to the caller's array."""

from rsfront.abi import layouts
from rsfront.ir.builder import Values
from rsfront.ir.nodes import I64, Function, Op, Slot, Statics, i64
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph


class _StoreReporter(Rewriter):
    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode not in (Opcode.STORE, Opcode.ATOMIC) or isinstance(args[0], Slot):
            return super().rewrite_op(op, args)
        target = args[0]
        is_local = target.match_op(Opcode.ADDRESS) or target.match_op(Opcode.RESERVE)
        if is_local or target.const in self.b.statics.objects:
            return super().rewrite_op(op, args)
        words = [self.b.emit_pure(Opcode.PACK, I64, (args[0], args[1])), i64(op.access.total_size)]
        if op.opcode is Opcode.ATOMIC:
            self.b.emit_op(Opcode.HOST_CALL, words, [I64], layouts.READ_THROUGH)
        results = super().rewrite_op(op, args)
        self.b.emit_op(Opcode.HOST_CALL, words, [I64], layouts.WRITE_THROUGH)
        return results


def report_stores(root: Function, statics: Statics) -> Function:
    """`root` has been inlined. An atomic reloads its operand first, so that no update is lost."""
    return rewrite_call_graph(root, lambda _: _StoreReporter(statics))
