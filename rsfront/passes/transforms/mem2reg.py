"""Scalar replacement of aggregates: promotes slots that are accessed only at constant offsets to SSA form."""

from collections import defaultdict
from itertools import pairwise

from rsfront.ir.builder import Values, Var
from rsfront.ir.nodes import I32, I64, Access, Function, Op, Slot, Statics, Ty, Value, constant
from rsfront.ir.opcodes import Opcode
from rsfront.ir.thread_state import THREAD
from rsfront.passes.rewriter import Rewriter

_MAX_SLICES = 256

SlotSlice = tuple[int, int, Ty]  # offset, size and type
_ADDRESSING = frozenset({Opcode.LOAD, Opcode.STORE, Opcode.ATOMIC, Opcode.CLEAR})


def find_escaping_slots(function: Function) -> set[Slot]:
    """Returns the slots whose address is used other than as the target of an access."""
    used = set(function.body.yields)
    for op in function.body.walk():
        used.update(op.args[1:] if op.opcode in _ADDRESSING else op.args)
        for region in op.regions:
            used.update(region.yields)
    return {value for value in used if isinstance(value, Slot)}


def find_promotable_slots(function: Function, is_entry: bool) -> dict[Slot, set[SlotSlice]]:
    slices: dict[Slot, set[SlotSlice]] = defaultdict(set)
    unpromotable = find_escaping_slots(function)
    for op in function.body.walk():
        if op.opcode in (Opcode.CALL, Opcode.RESERVE) or not is_entry:
            unpromotable.add(THREAD)
        if op.opcode in _ADDRESSING and isinstance(slot := op.args[0], Slot):
            accessed = slices[slot]
            if op.opcode is Opcode.CLEAR:
                continue
            access = op.access
            if op.opcode is Opcode.ATOMIC or not access.is_within(op.args[1], slot.size):
                unpromotable.add(slot)
            else:
                accessed.update(
                    (offset, access.size, access.type) for offset in access.get_offsets(op.args[1].const)
                )
    unpromotable.update(slot for slot, accessed in slices.items() if len(accessed) > _MAX_SLICES)
    return {slot: accessed for slot, accessed in slices.items() if slot not in unpromotable}


def _get_int_type(bits: int) -> Ty:
    return I64 if bits > 32 else I32


class SlotPromoter(Rewriter):
    """Partitions each slot at every access boundary, so that unions and type punning need no memory."""

    def __init__(self, statics: Statics, slots: dict[Slot, set[SlotSlice]]) -> None:
        super().__init__(statics)
        self._partitions: dict[Value, dict[int, tuple[int, Var]]] = {}  # by offset: the size and the variable
        for slot, slices in slots.items():
            boundaries = sorted({offset + end for offset, size, _ in slices for end in (0, size)})
            floats = {(offset, size): type for offset, size, type in slices if type.is_float}
            self._partitions[slot] = {
                start: (end - start, Var(floats.get((start, end - start), _get_int_type(8 * (end - start)))))
                for start, end in pairwise(boundaries)
            }

    def rewrite_op(self, op: Op, args: Values) -> Values:
        partitions = self._partitions.get(op.args[0]) if op.opcode in _ADDRESSING else None
        if partitions is None:
            return super().rewrite_op(op, args)
        if op.opcode is Opcode.CLEAR:
            for _, var in partitions.values():
                self.b.write_var(var, constant(var.type, 0))
            return ()
        access = op.access
        starts = access.get_offsets(args[1].const)
        if op.opcode is Opcode.LOAD:
            return [self._read_partitions(partitions, start, access) for start in starts]
        for start, value in zip(starts, args[2:]):
            self._write_partitions(partitions, start, access, value)
        return ()

    def _read_partitions(self, partitions: dict[int, tuple[int, Var]], start: int, access: Access) -> Value:
        b, int_type = self.b, _get_int_type(access.type.bits)
        result, position = constant(int_type, 0), 0
        while position < access.size:
            size, var = partitions[start + position]
            bits = b.cast_int(b.bitcast(_get_int_type(var.type.bits), b.read_var(var)), int_type)
            result = b.or_(result, b.shl(bits, constant(int_type, 8 * position)))
            position += size
        return b.bitcast(access.type, result)

    def _write_partitions(
        self, partitions: dict[int, tuple[int, Var]], start: int, access: Access, value: Value
    ) -> None:
        b, int_type = self.b, _get_int_type(access.type.bits)
        bits, position = b.bitcast(int_type, value), 0
        while position < access.size:
            size, var = partitions[start + position]
            field = b.cast_int(b.lshr(bits, constant(int_type, 8 * position)), _get_int_type(var.type.bits))
            field = b.and_(field, constant(field.type, (1 << 8 * size) - 1))
            b.write_var(var, b.bitcast(var.type, field))
            position += size
