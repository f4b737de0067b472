"""Atomic privatization: gives each tile private copies of a small object, such as a histogram.

Requires that the kernel only updates the object, and discards the atomics' results. They become non-atomic
updates of a copy, and the copies are merged into the object at the end of the tile.
"""

from functools import partial, reduce

from rsfront.ir.atomics import emit_update, get_identity, make_plain_access, merge_total
from rsfront.ir.builder import Values
from rsfront.ir.nodes import I32, I64, Function, Op, Region, Scratch, Statics, Value, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.atomics import find_privatizable_atomics
from rsfront.passes.rewriter import Rewriter

_MAX_OBJECT_BYTES = 16 << 10
# Adjacent work items tend to update the same bin, so lanes rotate among several copies. The padding maps a
# bin's copies to different cache sets.
_COPY_COUNT, _COPY_STRIDE = 8, _MAX_OBJECT_BYTES + 192


def privatize_atomics(entry: Function, statics: Statics) -> Function:
    candidates = find_privatizable_atomics(entry, lambda base: base, lambda op: op.args[1].type is I32)
    updates = {ops[0].args[0]: ops[0] for ops in candidates}
    return _TilePrivatizer(statics, updates).rewrite_function(entry) if updates else entry


class _TilePrivatizer(Rewriter):
    def __init__(self, statics: Statics, updates: dict[Value, Op]) -> None:
        super().__init__(statics)
        self._updates = updates

    def _locate_copies(self, base: Value) -> tuple[Value, Value, Value]:
        """The scratch address, its size, and the number of privatized bytes: the whole object or 0."""
        b, size = self.b, self.map_values(self._updates[base].args)[1]
        scratch = Scratch(("atomics", list(self._updates).index(base)), _COPY_COUNT * _COPY_STRIDE)
        buffer = b.emit_pure(Opcode.SCRATCH, I64, (), scratch)
        aligned_size = b.and_(size, i32(-self._updates[base].access.size))
        private_bytes = b.select(b.ule(size, i32(_MAX_OBJECT_BYTES)), aligned_size, i32(0))
        return buffer, i32(_COPY_COUNT * _COPY_STRIDE), private_bytes

    def rewrite_body(self, function: Function) -> Region:
        # The operands of the row loop have been hoisted above it.
        row_loop = next(op for op in function.body.ops if Region(ops=[op]).find_all(Opcode.UPDATE))
        for op in function.body.ops:
            for base in self._updates if op is row_loop else ():
                self._initialize_copies(base)
            self.copy_op(op)
        for base in self._updates:
            self._merge_copies(base)
        return self.b.finish_region()

    def _initialize_copies(self, base: Value) -> None:
        b, (*buffer, private_bytes) = self.b, self._locate_copies(base)
        access = self._updates[base].access
        identity, non_atomic = get_identity(access), make_plain_access(access)

        def initialize_bin(offset: Value) -> None:
            for copy in range(_COPY_COUNT):
                b.emit_op(
                    Opcode.WRITE, [*buffer, b.add(offset, i32(copy * _COPY_STRIDE)), identity], (), non_atomic
                )

        b.emit_for(i32(0), private_bytes, initialize_bin, i32(access.size))

    def _merge_copies(self, base: Value) -> None:
        b, (*buffer, private_bytes), update = self.b, self._locate_copies(base), self._updates[base]
        access = update.access._replace(sharing="once")

        def merge_bin(offset: Value) -> None:
            offsets = (b.add(offset, i32(copy * _COPY_STRIDE)) for copy in range(_COPY_COUNT))
            partials = [
                b.emit_op(Opcode.READ, [*buffer, copy_offset], [access.type], make_plain_access(access))[0]
                for copy_offset in offsets
            ]
            assert access.atomic
            total = reduce(partial(b.emit_arith, access.atomic), partials)
            merge_total(b, [*self.map_values(update.args[:2]), offset], total, access)

        b.emit_for(i32(0), private_bytes, merge_bin, i32(access.size))

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is not Opcode.UPDATE or op.args[0] not in self._updates:
            return super().rewrite_op(op, args)
        b, (*buffer, private_bytes) = self.b, self._locate_copies(op.args[0])
        copy_offset = b.mul(b.and_(b.get_thread_index("lane"), i32(_COPY_COUNT - 1)), i32(_COPY_STRIDE))
        operands, private = (
            [*buffer, b.add(args[2], copy_offset), args[3]],
            op.access._replace(sharing="private"),
        )
        b.if_(
            b.ne(private_bytes, i32(0)),
            lambda: emit_update(b, operands, private)[:0],
            lambda: emit_update(b, args, op.access)[:0],
        )
        return [get_identity(op.access)]  # unused
