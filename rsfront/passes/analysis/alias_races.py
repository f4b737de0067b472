"""Finds races between two globals that are bound to one array, which `data_races.py` assumes distinct."""

from rsfront.ir.nodes import Function, Statics, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.dependence import find_backward_slice
from rsfront.passes.analysis.effects import get_handle_global


def _depends_on_index(offset: Value) -> bool:
    """Whether it is computed from a coordinate or a loop counter, and not only from loaded values."""
    return any(value.op is None and value.const is None for value in find_backward_slice([offset]))


def find_racing_globals(work_item: Function, statics: Statics) -> list[tuple[int, int]]:
    """Pairs of a global that is read and another that is written, at offsets where work items may collide."""
    accessed: dict[Opcode, set[int]] = {Opcode.LOAD: set(), Opcode.STORE: set()}
    for op in work_item.body.walk():
        static = op.opcode in accessed and get_handle_global(op.args[0], statics)
        if static and not _depends_on_index(op.args[1]):
            accessed[op.opcode].add(static)
    return [(read, written) for read in accessed[Opcode.LOAD] for written in accessed[Opcode.STORE] - {read}]
