"""Replaces loads of launch-invariant globals with pure `GLOBAL` operations, enabling CSE and hoisting."""

from rsfront.ir.builder import Values
from rsfront.ir.nodes import Function, GlobalSlice, Op, Statics, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.effects import MemoryEffects, find_effects
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph

_MAX_HOISTED_VALUES = 2000  # they are passed as CUDA kernel parameters, which are limited to 32 KiB


def hoist_invariant_globals(root: Function, statics: Statics) -> Function:
    effects = find_effects(root, statics)
    hoisted: set[Value] = set()
    return rewrite_call_graph(root, lambda _: _GlobalHoister(statics, effects, hoisted))


class _GlobalHoister(Rewriter):
    def __init__(self, statics: Statics, effects: MemoryEffects, hoisted: set[Value]) -> None:
        super().__init__(statics)
        self._effects = effects
        self._hoisted = hoisted

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is not Opcode.LOAD or len(self._hoisted) > _MAX_HOISTED_VALUES:
            return super().rewrite_op(op, args)
        b, access, object_number = self.b, op.access, args[0].const
        static = b.statics.objects.get(object_number)
        if not static or not access.is_within(args[1], static.size):
            return super().rewrite_op(op, args)
        if static.is_constant or self._effects.may_write(object_number, b.statics):
            return super().rewrite_op(op, args)
        slices = (GlobalSlice(object_number, i, access.size) for i in access.get_offsets(args[1].const))
        values = [b.emit_pure(Opcode.GLOBAL, access.type, (), global_slice) for global_slice in slices]
        self._hoisted.update(values)
        return values
