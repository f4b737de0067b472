"""Uniformity analysis: which values may differ between the lanes or threads that run a region together."""

from collections.abc import Iterable

from rsfront.ir.nodes import Op, Region, Value
from rsfront.ir.opcodes import Opcode


def find_varying(body: Region, sources: Iterable[Value]) -> set[Value]:
    """`sources`, and every value in `body` with a data or control dependence on them."""
    varying = set(sources)
    _propagate(body, varying)
    return varying


def is_divergent(loop: Op, varying: set[Value]) -> bool:
    """Whether lanes may leave `loop` in different iterations."""
    return any(op.args[0] in varying for op in loop.breaks)


def _propagate(region: Region, varying: set[Value]) -> None:
    for op in region.ops:
        if not op.regions:
            if not varying.isdisjoint(op.args):
                varying.update(op.results)
            continue
        if op.opcode is Opcode.LOOP:
            _propagate_loop(op, varying)
            exits = [(inner.args[0], inner.args[1:]) for inner in op.breaks]
        else:
            for arm in op.regions:
                _propagate(arm, varying)
            exits = [(op.args[0], tuple(arm.yields)) for arm in op.regions]
        for condition, values in exits:
            varying.update(r for r, value in zip(op.results, values) if {condition, value} & varying)


def _propagate_loop(loop: Op, varying: set[Value]) -> None:
    body = loop.regions[0]
    varying.update(param for param, start in zip(body.params, loop.args) if start in varying)
    _propagate(body, varying)
    while added := {param for param, value in zip(body.params, body.yields) if value in varying} - varying:
        varying |= added
        _propagate(body, varying)
