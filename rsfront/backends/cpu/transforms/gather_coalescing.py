"""Gather coalescing: groups the bounds checks of an interior loop, then merges gathers of adjacent elements.

A load cannot fault, so it can sink to its first use. The four taps of a bilinear sample then need one branch
and two loads. Checks keep their order, and no load moves past a possible store.
"""

from rsfront.backends.cpu.analysis.uniformity import UniformityAnalysis
from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import Function, LoopKind, Op
from rsfront.ir.opcodes import Opcode


def coalesce_gathers(entry: Function) -> Function:
    """Reorders in place: the result shares `entry`'s body."""
    uniformity, result = UniformityAnalysis(entry), entry
    for loop in entry.body.find_loops(LoopKind.INTERIOR):
        for region in [region for op in loop.walk() for region in op.regions]:
            gathers = {
                op for op in region.find_children(Opcode.READ) if uniformity.get_step(op.args[2]) is None
            }
            if len(gathers) > 1:
                region.ops = _sink_gathers(region.ops, gathers)
                result = Function(entry.name, body=entry.body)
    return result


def _sink_gathers(ops: list[Op], gathers: set[Op]) -> list[Op]:
    scheduled: list[Op] = []
    deferred: dict[Op, None] = {}  # gathers, and the operations that depend on them
    for op in ops:
        is_dependent = any(arg.op in deferred for arg in op.args)
        if op in gathers or (op.opcode.is_pure and is_dependent):
            deferred[op] = None
            continue
        if is_dependent or not (op.opcode.is_pure or op.opcode in (Opcode.CHECK, Opcode.READ)):
            scheduled += _merge_load_pairs(list(deferred))
            deferred.clear()
        scheduled.append(op)
    return _group_checks(scheduled + _merge_load_pairs(list(deferred)))


def _group_checks(ops: list[Op]) -> list[Op]:
    """Moves pure operations above the checks among them, so that the checks become consecutive."""
    scheduled: list[Op] = []
    checks: list[Op] = []
    for op in ops:
        if op.opcode is Opcode.CHECK:
            checks.append(op)
        elif op.opcode.is_pure:
            scheduled.append(op)
        else:
            scheduled += [*checks, op]
            checks = []
    return scheduled + checks


def _merge_load_pairs(ops: list[Op]) -> list[Op]:
    """Merges each one-component load with a later load of the next element."""
    singles: dict[object, Op] = {}
    remaining = []
    for op in ops:
        access = op.access if op.opcode is Opcode.READ else None
        if access and access.count == 1 and access.size <= 4 and not access.is_table:
            variable, constant = split_constant(op.args[2])
            location = op.args[0], access[:2], variable
            if first := singles.pop((location, constant - access.size), None):
                first.attr, first.results = first.access._replace(count=2), first.results + op.results
                op.results[0].op = first
                continue
            singles[location, constant] = op
        remaining.append(op)
    return remaining
