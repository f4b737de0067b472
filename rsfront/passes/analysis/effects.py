"""Mod/ref analysis: which objects an entry point may read and write."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rsfront.abi import layouts
from rsfront.abi.compiled_code import AccessSet
from rsfront.ir.nodes import Function, Op, Slot, Statics, Value, find_reachable
from rsfront.ir.opcodes import Opcode


@dataclass(frozen=True)
class MemoryEffects:
    reads: AccessSet
    writes: AccessSet
    host_calls: set[str]

    def may_write(self, object_number: int, statics: Statics) -> bool:
        # A host callback can launch a kernel, or run the user's message handler.
        may_alias = self.writes.may_access_any and statics.objects[object_number].is_address_taken
        runs_other_code = bool(self.host_calls - {layouts.READ_THROUGH, layouts.WRITE_THROUGH})
        return object_number in self.writes.objects or may_alias or runs_other_code


def walk_call_graph(root: Function) -> Iterator[Op]:
    return (op for function in find_reachable(root) for op in function.body.walk())


def get_handle_global(obj: Value, statics: Statics) -> int | None:
    """Returns the global whose handle or bound pointer `obj` was loaded from. `obj` is then an allocation."""
    word = obj.match_op(Opcode.OBJECT_OF)
    source = word[0].op if word else None
    if source and source.opcode is Opcode.GLOBAL:
        candidate = source.global_slice.object_number
    elif source and source.opcode is Opcode.LOAD and source.args[1].const == 0:
        candidate = source.args[0].const
    else:
        return None
    return (
        int(candidate) if candidate in statics.objects and statics.objects[candidate].holds_handle else None
    )


def _get_parameter_offset(obj: Value) -> int | None:
    """The offset in the user data of the handle that names this object."""
    word = obj.match_op(Opcode.OBJECT_OF)
    load = word[0].op if word else None
    if not (load and load.opcode is Opcode.LOAD and load.args[0].const == layouts.USER_DATA):
        return None
    start = load.args[1].const
    return None if start is None else int(start + load.results.index(word[0]) * load.access.size)


def _find_access_set(ops: list[Op], opcode: Opcode, statics: Statics) -> AccessSet:
    objects, bound, offsets = set(), set(), set()
    for obj in {op.args[0] for op in ops if op.opcode in (opcode, Opcode.ATOMIC)}:
        if obj.const is not None:
            objects.add(obj.const)
        elif static := get_handle_global(obj, statics):
            bound.add(static)
        elif not (isinstance(obj, Slot) or obj.match_op(Opcode.RESERVE)):
            offsets.add(_get_parameter_offset(obj))
    parameters = sorted(offset for offset in offsets if offset is not None)
    return AccessSet(sorted(objects), sorted(bound), bool(offsets), parameters, None in offsets)


def _include_rebound(accesses: AccessSet, effects: MemoryEffects, statics: Statics) -> AccessSet:
    """A handle that is written during the launch may refer to any allocation."""
    is_rebound = any(effects.may_write(static, statics) for static in accesses.via_statics)
    return replace(accesses, may_access_any=True, beyond_parameters=True) if is_rebound else accesses


def find_effects(root: Function, statics: Statics) -> MemoryEffects:
    ops = list(walk_call_graph(root))
    reads, writes = (_find_access_set(ops, opcode, statics) for opcode in (Opcode.LOAD, Opcode.STORE))
    effects = MemoryEffects(reads, writes, {op.symbol for op in ops if op.opcode is Opcode.HOST_CALL})
    effects = replace(effects, writes=_include_rebound(writes, effects, statics))
    return replace(effects, reads=_include_rebound(reads, effects, statics))
