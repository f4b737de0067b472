"""Finds globals that one work item writes and another may read. A kernel with such a race runs serially."""

from collections import defaultdict
from typing import NamedTuple

from rsfront.abi import layouts
from rsfront.ir.nodes import Function, Op, Site, Slot, Statics, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.affine import split_scale
from rsfront.passes.analysis.effects import get_handle_global, walk_call_graph


class DataRace(NamedTuple):
    name: str  # of the global
    write: Site | None
    read: Site | None
    only_across_rows: bool = False  # each x has its own element, so a 1-D launch is safe


def _find_axes(value: Value, visited: set[Value]) -> set[str]:
    """Returns the axes that `value` depends on, with "?" for any other per-work-item dependence."""
    if value.const is not None or value in visited:
        return set()
    visited.add(value)
    if value.op is None or not value.op.opcode.is_pure:
        return {"?"}
    if value.op.opcode is Opcode.COORDINATE:
        return {value.op.symbol}
    return set().union(*(_find_axes(arg, visited) for arg in value.op.args))


def _find_terms(value: Value) -> list[Value]:
    value = split_scale(value)[0]
    if value.op and value.op.opcode in (Opcode.ADD, Opcode.SUB, Opcode.SEXT, Opcode.ZEXT, Opcode.TRUNC):
        return [term for arg in value.op.args for term in _find_terms(arg)]
    return [value]


def _find_disjoint_axes(offset: Value) -> set[str]:
    """Returns the axes along which an offset like `x` or `y * width + x` is distinct for each work item."""
    axes: set[str] = set()
    for term in _find_terms(offset):
        used = _find_axes(term, set())
        is_stride = term.match_op(Opcode.MUL) and used <= {"y", "z"}
        if used and not is_stride and not term.match_op(Opcode.COORDINATE):
            return set()
        axes |= used
    # Two unscaled coordinates, as in `x + y`, collide along diagonals.
    unscaled = [term for term in _find_unscaled_terms(offset) if term.match_op(Opcode.COORDINATE)]
    return axes if "x" in axes and len(unscaled) <= 1 else set()


def _find_unscaled_terms(offset: Value) -> list[Value]:
    def split_sum(value: Value) -> list[Value]:
        if value.op and value.op.opcode in (Opcode.ADD, Opcode.SUB, Opcode.SEXT, Opcode.ZEXT):
            return [term for arg in value.op.args for term in split_sum(arg)]
        return [value]

    return [term for summand in split_sum(offset) for term in split_sum(split_scale(summand)[0])]


def find_races(root: Function, statics: Statics) -> list[DataRace]:
    by_static: dict[int, list[Op]] = defaultdict(list)
    by_address: dict[tuple[Value, ...], list[Op]] = defaultdict(list)
    unknown = []
    for op in walk_call_graph(root):
        if op.opcode.is_object_access and not isinstance(obj := op.args[0], Slot):
            if obj.const in statics.objects:
                by_static[obj.const].append(op)
            elif get_handle_global(obj, statics):
                by_address[op.args[:2]].append(op)
            elif obj.const is None and op.access.checked and not obj.match_op(Opcode.RESERVE):
                unknown.append(op)
    escaping = {arg.const for op in walk_call_graph(root) for arg in _get_escaping_operands(op)}
    for static in escaping & set(statics.objects):
        if statics.objects[static].is_address_taken and not statics.objects[static].is_constant:
            by_static[static] += unknown

    races = []
    for static, ops in by_static.items():
        if sites := _find_conflict(ops):
            axes = _find_disjoint_axes(ops[0].args[1]) if len({op.args[:2] for op in ops}) == 1 else set()
            if "y" not in axes:
                races.append(DataRace(statics.objects[static].name, *sites, only_across_rows=bool(axes)))
    # Allocation accesses are assumed disjoint unless the offset ignores the coordinates: `histogram[v]++`.
    for (obj, offset), ops in by_address.items():
        if (
            (sites := _find_conflict(ops))
            and _find_axes(offset, set()) <= {"?"}
            and not _uses_counter(offset)
        ):
            races.append(
                DataRace(statics.objects[get_handle_global(obj, statics) or layouts.NULL].name, *sites)
            )
    return races


def _get_escaping_operands(op: Op) -> list[Value]:
    """Returns the values through which an object number may escape into an untracked pointer."""
    if op.opcode in (Opcode.CALL, Opcode.SELECT, Opcode.PACK, Opcode.LOOP, Opcode.BREAK):
        return list(op.args)
    return [value for region in op.regions for value in region.yields]


def _uses_counter(offset: Value) -> bool:
    """A loop counter may have been initialized from a coordinate."""
    return any(term.op is None and term.const is None for term in _find_terms(offset))


def _find_conflict(ops: list[Op]) -> tuple[Site | None, Site | None] | None:
    write = next((op for op in ops if op.opcode is Opcode.STORE), None)
    read = next((op for op in ops if op.opcode is not Opcode.STORE), None)
    return (write.site, read.site) if write and read else None
