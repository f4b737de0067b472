"""Finds the objects whose atomic updates can accumulate in a private copy that is merged afterwards."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from rsfront.ir.nodes import Function, Op, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.slots import get_slot

_MAX_PRIVATIZED_OBJECTS = 4


def find_privatizable_atomics(
    entry: Function, identify_object: Callable[[Value], Hashable], is_supported: Callable[[Op], bool]
) -> list[list[Op]]:
    """The updates of each launch-invariant object that only one commutative atomic accesses, result unused.

    `identify_object` maps a base address to its object, or to None if it may alias any object.
    """
    accesses: dict[Hashable, list[Op]] = defaultdict(list)
    if entry.body.find_all(Opcode.UPDATE):
        for op in entry.body.walk():
            if op.opcode.is_raw_access and not get_slot(op):
                accesses[identify_object(op.args[0])].append(op)
    if not accesses or None in accesses:
        return []
    used = entry.body.find_used_values()

    def is_candidate(op: Op) -> bool:
        is_reduction = op.access.atomic not in (None, Opcode.CAS) and used.isdisjoint(op.results)
        return is_reduction and op.args[0].depth == op.args[1].depth == 0 and is_supported(op)

    return [
        ops
        for ops in accesses.values()
        if all(map(is_candidate, ops)) and len({(op.access.atomic, op.access.type) for op in ops}) == 1
    ][:_MAX_PRIVATIZED_OBJECTS]
