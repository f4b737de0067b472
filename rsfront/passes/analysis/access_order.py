"""The order of a work item's loads and stores, which decides whether aliased arguments need a copy."""

from collections.abc import Hashable

from rsfront.ir.nodes import Function, Op, Statics, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.effects import get_handle_global


def _number_offsets(accesses: list[Op]) -> dict[Op, int]:
    """Value numbers of the offsets, on the assumption that all handles name one object."""
    numbers: dict[Value, int] = {}
    expressions: dict[Hashable, int] = {}

    def number_value(value: Value) -> int:
        if value not in numbers:
            key: Hashable = value
            if value.const is not None:
                key = value.type, value.const
            elif value.op and value.op.opcode in (Opcode.FIELD, Opcode.OFFSET_OF):
                key = value.op.opcode, value.op.attr
            elif value.op and value.op.opcode.is_pure:
                key = value.op.opcode, value.op.attr, *map(number_value, value.op.args)
            numbers[value] = expressions.setdefault(key, len(expressions))
        return numbers[value]

    return {op: number_value(op.args[1]) for op in accesses}


def find_stencil_sources(work_item: Function, statics: Statics) -> list[int]:
    """Returns the globals that `work_item` loads through before its first store, at non-store offsets.

    If such a global aliases the stored object, a work item cannot observe its own stores through it,
    but may observe those of other work items. `work_item` must be inlined.
    """
    ops = work_item.body.walk()
    if work_item.body.find_all(Opcode.CALL, Opcode.HOST_CALL):
        return []
    accesses = (op for op in ops if op.opcode.is_object_access)
    handle_globals = {op: static for op in accesses if (static := get_handle_global(op.args[0], statics))}
    stores = {op for op in handle_globals if op.opcode is not Opcode.LOAD}
    storing = stores | {op for op in ops if op.opcode is Opcode.LOOP and not stores.isdisjoint(op.walk())}
    first_store = next((index for index, op in enumerate(ops) if op in storing), len(ops))
    offsets = _number_offsets(list(handle_globals))
    store_offsets = {offsets[op] for op in stores}
    sources = {static for op, static in handle_globals.items() if {offsets[op]} != store_offsets}
    return sorted(sources - {handle_globals[op] for op in ops[first_store:] if op in handle_globals})
