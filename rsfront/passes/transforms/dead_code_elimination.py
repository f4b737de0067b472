"""Mark-and-sweep dead-code elimination, in place. Also removes dead loop parameters and region results."""

from collections.abc import Sequence
from itertools import compress

from rsfront.ir.nodes import Function, Op, Region, Slot, Value
from rsfront.ir.opcodes import Opcode


def eliminate_dead_code(function: Function) -> None:
    _remove_dead_ops(function.body, _find_live_values(function.body))


def _has_side_effects(op: Op) -> bool:
    """A checked load may fault, and a loop may not terminate."""
    if op.opcode.is_pure:
        return False
    if op.opcode is Opcode.LOAD:
        is_safe = isinstance(slot := op.args[0], Slot) and op.access.is_within(op.args[1], slot.size)
        return op.access.checked and not is_safe
    return op.opcode not in (Opcode.READ, Opcode.IF)


def _find_live_values(body: Region) -> set[Value]:
    sources: dict[Value, Sequence[Value]] = {}  # for results and parameters of regions
    pending = list(body.yields)

    def collect_roots(region: Region) -> bool:
        """Adds the region's liveness roots to `pending`, and returns whether it has any."""
        root_count = len(pending)
        for op in region.ops:
            if op.opcode.is_pure:
                continue
            if op.opcode is Opcode.IF:
                for index, result in enumerate(op.results):
                    sources[result] = [op.args[0], *(arm.yields[index] for arm in op.regions)]
                if collect_roots(op.regions[0]) | collect_roots(op.regions[1]):
                    pending.append(op.args[0])
            elif op.opcode is Opcode.LOOP:
                inner = op.regions[0]
                sources.update(zip(inner.params, zip(op.args, inner.yields)))
                exits = op.breaks
                for index, result in enumerate(op.results, 1):
                    sources[result] = [exit.args[index] for exit in exits]
                collect_roots(inner)
                pending.append(_EFFECT)
            elif op.opcode is Opcode.BREAK:
                pending.append(op.args[0])
            elif _has_side_effects(op):
                pending.extend((_EFFECT, *op.args))
        return len(pending) > root_count

    collect_roots(body)
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += sources.get(value) or (value.op.args if value.op and not value.op.regions else ())
    return live


_EFFECT = Slot("sentinel for a side effect with no operands", 0)


def _remove_dead_ops(region: Region, live: set[Value]) -> None:
    kept = []
    for op in region.ops:
        if op.regions:
            _remove_dead_results(op, live)
            if op.opcode is Opcode.LOOP or op.results or op.regions[0].ops or op.regions[1].ops:
                kept.append(op)
        elif not live.isdisjoint(op.results) or _has_side_effects(op):
            kept.append(op)
    region.ops = kept


def _remove_dead_results(op: Op, live: set[Value]) -> None:
    used = [result in live for result in op.results]
    op.results = tuple(compress(op.results, used))
    if op.opcode is Opcode.LOOP:
        for exit in op.breaks:
            exit.args = (exit.args[0], *compress(exit.args[1:], used))
        body = op.regions[0]
        used = [param in live for param in body.params]
        op.args, body.params = tuple(compress(op.args, used)), list(compress(body.params, used))
    for region in op.regions:
        region.yields = list(compress(region.yields, used))
        _remove_dead_ops(region, live)
