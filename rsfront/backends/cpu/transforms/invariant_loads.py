"""Loop-invariant code motion for loads: lets those that are invariant in a row move out of the row loop.

Such a load becomes a `fetch`, which is pure: out of bounds it yields an arbitrary value, and its check stays
in the loop. Work items are unordered, so a load that precedes its own work item's stores may precede all.
"""

from rsfront.ir.builder import Values
from rsfront.ir.nodes import Fetch, Function, LoopKind, Op, Statics
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter


def _find_hoistable_loads(entry: Function) -> tuple[set[Op], int]:
    """The loads that no store of the same work item can precede, and the depth of the row loop."""
    body = entry.body.find_loops(LoopKind.ROW)[0].regions[0]
    ops = [
        op
        for op in body.walk()
        if op.opcode is Opcode.LOOP or (op.opcode.is_raw_access and not op.args[0].match_op(Opcode.ADDRESS))
    ]
    writes = [op for op in ops if op.opcode in (Opcode.WRITE, Opcode.UPDATE)]
    written, hoistable = {op.args[0] for op in writes}, set()
    for op in ops:
        if writes and (op is writes[0] or (op.opcode is Opcode.LOOP and writes[0] in op.regions[0].walk())):
            break
        if op.opcode is Opcode.READ and op.args[0] not in written:
            hoistable.add(op)
    return hoistable, body.params[0].depth


class _LoadHoister(Rewriter):
    def __init__(self, statics: Statics, reads: set[Op], depth: int) -> None:
        super().__init__(statics)
        self._reads = reads
        self._depth = depth

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op in self._reads and all(arg.depth < self._depth for arg in args):
            fetches = [Fetch(op.access, component) for component in range(op.access.count)]
            return [self.b.emit_pure(Opcode.FETCH, op.access.type, tuple(args), fetch) for fetch in fetches]
        return super().rewrite_op(op, args)


def hoist_invariant_loads(entry: Function, statics: Statics) -> Function:
    reads, depth = _find_hoistable_loads(entry)
    if not any(all(arg.depth < depth for arg in op.args) for op in reads):
        return entry
    return _LoadHoister(statics, reads, depth).rewrite_function(entry)
