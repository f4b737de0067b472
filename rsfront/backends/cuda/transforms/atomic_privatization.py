"""Atomic privatization: accumulates bins in shared memory, where atomics are much cheaper than in global.

Both passes require that work items only add to the bins, so that the order of updates does not matter.
"""

from collections import Counter
from collections.abc import Sequence

from rsfront.backends.cuda.analysis.alias import AliasAnalysis
from rsfront.backends.cuda.transforms.grid_stride_loops import find_outer_loop
from rsfront.ir.atomics import emit_update, get_identity, make_plain_access, merge_total
from rsfront.ir.builder import Values
from rsfront.ir.nodes import I32, I64, Access, Function, Op, Region, Slot, Statics, Value, constant, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.atomics import find_privatizable_atomics
from rsfront.passes.analysis.slots import find_slots, get_slot
from rsfront.passes.rewriter import Rewriter

_MAX_SHARED_BYTES = 4096  # of each array; later bins are updated in global memory
_WORD_ACCESS = Access(I32, 4, align=4)
_ATOMIC_ADD = _WORD_ACCESS._replace(atomic=Opcode.ADD)


class SharedSlot(Slot):
    """A local in shared memory, with one instance per block."""

    __slots__ = ()


def _count_uses(body: Region) -> Counter[Value]:
    uses = Counter(arg for op in body.walk() for arg in op.args)
    uses.update(value for op in body.walk() for region in op.regions for value in region.yields)
    return uses


def privatize_accumulator(entry: Function, statics: Statics) -> Function:
    """Gives each block one accumulator, and so one partial result, if work items only add to its elements."""
    slots, index = find_slots(entry.body), find_outer_loop(entry.body)
    loop, uses = entry.body.ops[index], _count_uses(entry.body)
    if [slot.name for slot in slots] != ["accumulator"] or entry.find_callees() or loop.results:
        return entry
    # Only the first thread runs the initializer, so it must neither fault nor define a value for the loop.
    others = Region(ops=[op for op in entry.body.ops if op is not loop])
    if others.find_all(Opcode.SHUFFLE, Opcode.CHECK):
        return entry
    if any(op.results for op in entry.body.ops[:index] if not op.opcode.is_pure):
        return entry
    increments: dict[Op, Value] = {}
    for region in [loop.regions[0], *(region for op in loop.regions[0].walk() for region in op.regions)]:
        accesses = [op for op in region.ops if any(map(get_slot, op.walk()))]
        while accesses:
            read = accesses.pop(0)
            if read.regions:
                continue
            if not accesses or (addend := _match_increment(read, accesses[0], uses)) is None:
                return entry
            increments[accesses.pop(0)] = addend
    return (
        _AccumulatorPrivatizer(statics, slots[0], increments).rewrite_function(entry) if increments else entry
    )


def _match_increment(read: Op, write: Op, uses: Counter[Value]) -> Value | None:
    """The addend, if `read` and `write` do nothing but increment one word."""
    if (read.opcode, write.opcode) != (Opcode.READ, Opcode.WRITE) or read.args != write.args[:3]:
        return None
    if any(op.access[:3] != _WORD_ACCESS[:3] or op.access.align < 4 for op in (read, write)):
        return None
    (old,), new = read.results, write.args[3]
    terms = new.match_op(Opcode.ADD)
    return terms[terms[0] is old] if old in terms and uses[old] == uses[new] == 1 else None


class _AccumulatorPrivatizer(Rewriter):
    def __init__(self, statics: Statics, slot: Slot, increments: dict[Op, Value]) -> None:
        super().__init__(statics)
        self.value_map[slot] = SharedSlot(slot.name, slot.size)
        self._increments = increments

    def rewrite_body(self, function: Function) -> Region:
        ops, index = function.body.ops, find_outer_loop(function.body)
        self._run_on_first_thread(ops[:index])
        self.b.emit_op(Opcode.BARRIER, ())
        self.copy_op(ops[index])
        self.b.emit_op(Opcode.BARRIER, ())
        self._run_on_first_thread(ops[index + 1 :])
        return self.b.finish_region()

    def _run_on_first_thread(self, ops: Sequence[Op]) -> None:
        """Pure operations that do not depend on the others run on all threads, so they remain available."""
        guarded: list[Op] = []
        for op in ops:
            if op.opcode.is_pure and not any(arg.op in guarded for arg in op.args):
                self.copy_op(op)
            else:
                guarded.append(op)
        self.b.if_(
            self.b.eq(self.b.get_thread_index("rank"), i32(0)),
            lambda: self.rewrite_region(Region(ops=guarded)),
        )

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.THREAD and op.symbol == "worker":
            return [self.b.get_thread_index("block")]
        if op in self._increments:
            emit_update(self.b, [*args[:3], *self.map_values([self._increments[op]])], _ATOMIC_ADD)
            return ()
        return super().rewrite_op(op, args)


def privatize_atomics(entry: Function, aliasing: AliasAnalysis) -> Function:
    """Accumulates a block's atomic additions in shared memory, and adds each total to the array once."""
    if entry.find_callees() or not aliasing.are_distinct:
        return entry
    loop_ops = set(entry.body.ops[find_outer_loop(entry.body)].walk())
    arrays = find_privatizable_atomics(
        entry,
        aliasing.identify_object,
        lambda op: op.access.atomic in (Opcode.ADD, Opcode.FADD) and op in loop_ops,
    )
    return _BinPrivatizer(aliasing.statics, arrays).rewrite_function(entry) if arrays else entry


class _BinPrivatizer(Rewriter):
    def __init__(self, statics: Statics, arrays: Sequence[Sequence[Op]]) -> None:
        super().__init__(statics)
        self._arrays = {
            SharedSlot(
                "bins",
                min(ops[0].args[1].const or _MAX_SHARED_BYTES, _MAX_SHARED_BYTES) & -ops[0].access.size,
            ): ops
            for ops in arrays
        }
        self._slots = {op: slot for slot, ops in self._arrays.items() for op in ops}

    def _locate_bin(self, slot: Slot, offset: Value) -> list[Value]:
        return [self.b.emit_cast(Opcode.ADDRESS, I64, slot), i32(slot.size), self.b.cast_int(offset, I32)]

    def _emit_bin_loop(self, slot: SharedSlot, is_flush: bool) -> None:
        """Initializes the bins, or flushes them to their array. A changed bin has passed a bounds check."""
        b, update = self.b, self._arrays[slot][0]
        non_atomic = make_plain_access(update.access)

        def visit_bin(offset: Value) -> None:
            if not is_flush:
                b.emit_op(
                    Opcode.WRITE,
                    [*self._locate_bin(slot, offset), get_identity(update.access)],
                    (),
                    non_atomic,
                )
                return
            base, size = self.map_values(update.args[:2])
            (total,) = b.emit_op(Opcode.READ, self._locate_bin(slot, offset), [non_atomic.type], non_atomic)
            merge_total(b, [base, size, b.cast_int(offset, size.type)], total, update.access)

        first, step = (
            b.mul(b.get_thread_index(name), i32(non_atomic.size)) for name in ("rank", "block_threads")
        )
        b.emit_for(first, i32(slot.size), visit_bin, step)

    def rewrite_body(self, function: Function) -> Region:
        for slot in self._arrays:
            self._emit_bin_loop(slot, False)
        self.b.emit_op(Opcode.BARRIER, ())
        self.rewrite_region(function.body)
        self.b.site = None
        self.b.emit_op(Opcode.BARRIER, ())
        for slot in self._arrays:
            self._emit_bin_loop(slot, True)
        return self.b.finish_region()

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op not in self._slots:
            return super().rewrite_op(op, args)
        b, slot, offset = self.b, self._slots[op], args[2]
        is_shared = b.ult(offset, constant(offset.type, slot.size))

        def update_shared() -> Values:
            return emit_update(b, [*self._locate_bin(slot, offset), args[3]], op.access)

        if args[1].const is not None and args[1].const <= _MAX_SHARED_BYTES:
            return update_shared()
        return b.if_(is_shared, update_shared, lambda: emit_update(b, args, op.access))
