"""Specializes an entry function for a lane count.

Replaces the lane-count queries with constants, and gives each lane an interleaved copy of every local.
"""

from collections import defaultdict

from rsfront.ir.builder import Values
from rsfront.ir.nodes import I32, I64, Function, Op, Slot, Statics, Value, constant, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.slots import get_slot
from rsfront.passes.rewriter import Rewriter


def find_granules(function: Function) -> dict[Slot, int] | None:
    """The unit, in bytes, in which each local is interleaved across lanes; None if an access may span two."""
    granules: dict[Slot, int] = defaultdict(int)
    for op in function.body.walk():
        if slot := get_slot(op):
            if op.access.align < op.access.size:
                return None
            granules[slot] = max(granules[slot], op.access.size)
    return granules


def specialize_lane_count(
    entry: Function, statics: Statics, lanes: int, border_lanes: int = 1, tile_width: int = I32.max_value
) -> Function:
    return _LaneSpecializer(statics, entry, lanes, border_lanes, tile_width).rewrite_function(entry)


class _LaneSpecializer(Rewriter):
    def __init__(
        self, statics: Statics, entry: Function, lanes: int, border_lanes: int, tile_width: int
    ) -> None:
        super().__init__(statics)
        self._lanes = lanes
        self._granules = (find_granules(entry) or {}) if lanes > 1 else {}
        self._constants = {"lanes": lanes, "narrow_lanes": border_lanes, "strip": tile_width} | (
            {"lane": 0} if lanes == 1 else {}
        )
        for slot, granule in self._granules.items():
            self.value_map[slot] = Slot(slot.name, (slot.size + -slot.size % granule) * lanes)

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.THREAD and op.symbol in self._constants:
            return [i32(self._constants[op.symbol])]
        if (slot := get_slot(op)) in self._granules:
            assert slot
            return self._interleave_access(op, args, slot)
        return super().rewrite_op(op, args)

    def _interleave_access(self, op: Op, args: Values, slot: Slot) -> Values:
        """The lanes' copies of an element are adjacent, so a uniform index is one vector access."""
        b, access, granule = self.b, op.access, self._granules[slot]
        base, _, offset, *values = args
        new_slot = self.value_map[slot]
        assert isinstance(new_slot, Slot)
        offset = b.cast_int(offset, I32)
        results: list[Value] = []
        for index in range(access.count):
            position = b.add(offset, i32(index * access.size))
            remainder = b.and_(position, i32(granule - 1)) if access.size < granule else i32(0)
            row = b.mul(b.sub(position, remainder), i32(self._lanes))
            position = b.add(b.add(row, remainder), b.mul(b.get_thread_index("lane"), i32(granule)))
            operands = values if op.opcode is Opcode.UPDATE else values[index : index + 1]
            types = [result.type for result in op.results[:1]]
            location = base, i32(new_slot.size), position
            results += b.emit_op(op.opcode, [*location, *operands], types, access._replace(count=1))
        return results

    def rewrite_loop(self, op: Op, initial: Values) -> Values:
        """Rebases induction variables to zero, so that one that starts at `x - r` is affine in `x`."""
        body, b = op.regions[0], self.b
        steps: dict[int, Value] = {}
        for index, (param, yielded) in enumerate(zip(body.params, body.yields)):
            terms = yielded.match_op(Opcode.ADD)
            is_induction = (
                terms and terms[0] is param and terms[1].depth < param.depth and param.type in (I32, I64)
            )
            if is_induction and self._lanes > 1 and initial[index].const is None:
                steps[index] = self.map_values(terms)[1]
        if not steps:
            return super().rewrite_loop(op, initial)

        def emit_iteration(*params: Value) -> Values:
            current = [b.add(initial[i], p) if i in steps else p for i, p in enumerate(params)]
            yielded = self.rewrite_region(body, current)
            return [b.add(params[i], steps[i]) if i in steps else v for i, v in enumerate(yielded)]

        self._break_values.append([])
        starts = [constant(v.type, 0) if i in steps else v for i, v in enumerate(initial)]
        results = b.emit_loop(emit_iteration, starts, [result.type for result in op.results], op.loop_kind)
        self._break_values.pop()
        return results
