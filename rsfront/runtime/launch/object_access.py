"""Resolves the access sets of compiled code to the objects that one launch may read or write."""

from rsfront.abi import layouts
from rsfront.abi.compiled_code import AccessSet, CompiledCode, KernelInfo
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.memory.object_table import ObjectEntry, ObjectTable


def find_reached_objects(access_set: AccessSet, request: LaunchRequest, table: ObjectTable) -> set[int]:
    """Returns the object numbers in an access set, given the current handles and arguments."""
    numbers = {*access_set.objects, *map(table.get_bound_object, access_set.via_statics)}
    if access_set.beyond_parameters or not request.parameters.keys() >= set(access_set.parameter_offsets):
        return numbers.union(table.entries, request.arguments)
    return numbers.union(request.parameters[offset] for offset in access_set.parameter_offsets)


def get_entry(number: int, request: LaunchRequest, table: ObjectTable) -> ObjectEntry | None:
    buffer = request.snapshots.get(number) or request.arguments.get(number)
    return ObjectEntry(None, buffer) if buffer else table.entries.get(number)


def find_accessed_objects(
    code: KernelInfo, request: LaunchRequest, table: ObjectTable
) -> dict[int, tuple[ObjectEntry, bool]]:
    """Returns each object that the code may access, and whether it may be written, by object number."""
    numbers = dict.fromkeys(find_reached_objects(code.reads, request, table), False)
    numbers |= dict.fromkeys(find_reached_objects(code.writes, request, table), True)
    accessed = {}
    for number, write in numbers.items():
        entry = get_entry(number, request, table)
        if entry and entry.storage:
            accessed[number] = entry, write
    return accessed


def accesses_globals(access_set: AccessSet, table: ObjectTable) -> bool:
    numbers = [*access_set.objects, *map(table.get_bound_object, access_set.via_statics)]
    return access_set.may_access_any or any(number in table.statics for number in numbers)


def writes_log(code: KernelInfo) -> bool:
    return layouts.LOG in code.writes.objects


def may_change_handles(code: CompiledCode, table: ObjectTable) -> bool:
    """Whether running `code` may create an object, or store to a global that holds a handle or pointer."""
    handle_globals = table.handle_globals
    may_write_indirectly = code.writes.may_access_any and any(
        table.statics[number].exposed for number in handle_globals
    )
    return (
        code.uses_host_callbacks or may_write_indirectly or not handle_globals.isdisjoint(code.writes.objects)
    )
