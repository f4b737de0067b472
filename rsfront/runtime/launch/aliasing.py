"""Enforces the aliasing rule: a launch behaves as if it read all its inputs first.

One array that is bound twice is one object. `resolve_aliasing` selects a snapshot, a shared object or
write-through for each array. A cached plan only tests for overlap, and falls back to this module.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CompiledCode
from rsfront.runtime.launch.object_access import find_reached_objects
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.launch.write_through import WriteThrough
from rsfront.runtime.memory.borrowed_arrays import BorrowSet, get_identity, get_name, is_writable
from rsfront.runtime.memory.buffer import Buffer
from rsfront.runtime.memory.object_table import ObjectTable
from rsfront.runtime.memory.overlap import are_dense_and_disjoint, find_overlaps, is_self_overlapping
from rsfront.runtime.memory.storage import BorrowedStorage, Storage, invalidate_plans
from rsfront.runtime.script.program import CompiledProgram


@dataclass(eq=False)
class ObjectAccess:
    """How a launch may access one object. The role "bound" is for a handle or pointer."""

    number: int
    storage: Storage
    role: Literal["input", "output", "user data", "bound"]
    is_read: bool
    is_written: bool
    identity: Hashable  # equal for views of the same elements in the same order


@dataclass
class AliasResolution:
    """The treatment of each access that overlaps another."""

    copied: set[ObjectAccess] = field(default_factory=set)  # read from a snapshot
    # Written, and overlaps another written array: it is read from a snapshot, and each store is forwarded.
    written_through: set[ObjectAccess] = field(default_factory=set)
    shared: set[ObjectAccess] = field(
        default_factory=set
    )  # one object with another access, and written by either

    @property
    def needs_copies(self) -> bool:
        return bool(self.copied or self.written_through)

    @property
    def is_output_bound(self) -> bool:
        """Whether a handle or pointer may also reach the output."""
        return {"output", "bound"} <= {access.role for access in self.shared}


def resolve_aliasing(accesses: Sequence[ObjectAccess], is_pointwise: bool = False) -> AliasResolution:
    """`is_pointwise`: a work item reads only its own input cells, before it writes them as its output."""
    resolution = AliasResolution()
    read = {item.identity for item in accesses if item.role == "bound" and item.is_read}
    written = {item.identity for item in accesses if item.role == "bound" and item.is_written}

    def is_read(access: ObjectAccess) -> bool:
        return access.identity in read if access.role == "bound" else access.is_read

    def is_written(access: ObjectAccess) -> bool:
        return access.identity in written if access.role == "bound" else access.is_written

    def is_one_object(first: ObjectAccess, second: ObjectAccess) -> bool:
        roles = {first.role, second.role}
        if first.identity != second.identity:
            return False
        if roles == {"input", "output"} and is_written(first) != is_written(second):
            return is_pointwise
        return roles == {"bound"} or not (is_read(first) or is_read(second))

    for indices in find_overlaps([item.storage for item in accesses]):
        pair = [accesses[index] for index in indices]
        readers = [item for item in pair if not is_written(item)]
        if len(readers) == 2:
            continue
        if is_one_object(*pair):
            resolution.shared.update(pair)
        elif readers:
            resolution.copied.update(readers)
        else:
            resolution.written_through.update(pair)
    for access in accesses:
        if is_written(access) and is_writable(access.storage) and is_self_overlapping(access.storage):
            if access.role == "output":
                raise ValueError("the elements of out overlap each other, but each needs its own memory")
            resolution.written_through.add(access)
    resolution.shared -= resolution.copied
    return resolution


def _list_buffers(
    numbers: Iterable[int], request: LaunchRequest, table: ObjectTable
) -> Iterator[tuple[int, Buffer]]:
    for number in numbers:
        if buffer := request.arguments.get(number) or ((entry := table.entries.get(number)) and entry.buffer):
            yield number, buffer


def list_accesses(code: CompiledCode, request: LaunchRequest, table: ObjectTable) -> list[ObjectAccess]:
    read, written = (
        find_reached_objects(access_set, request, table) for access_set in (code.reads, code.writes)
    )
    accesses = []
    for number, buffer in _list_buffers(sorted(read | written), request, table):
        access = ObjectAccess(
            number, buffer.storage, "bound", number in read, number in written, get_identity(buffer.storage)
        )
        if number == layouts.OUTPUT:
            access.role = "output"
            access.is_read &= not request.returns_output
        elif number == layouts.USER_DATA:
            access.role = "user data"
        elif number in request.arguments:
            # An input is a value or is behind a const pointer, so an unresolved store is not to it.
            access.role, access.is_written = "input", number in code.writes.objects
        accesses.append(access)
    return accesses


def resolve_request(
    code: CompiledCode, request: LaunchRequest, table: ObjectTable, program: CompiledProgram
) -> AliasResolution:
    """Also sets `request.is_pointwise`. An old-style kernel is analyzed only if it is called in place."""
    request.is_pointwise = request.returns_output
    reached = find_reached_objects(code.reads, request, table) | find_reached_objects(
        code.writes, request, table
    )
    if are_dense_and_disjoint([buffer.storage for _, buffer in _list_buffers(reached, request, table)]):
        return AliasResolution()
    accesses = list_accesses(code, request, table)
    output = next((access for access in accesses if access.role == "output"), None)
    if output and not request.returns_output and request.key.kind == "kernel":
        is_in_place = any(
            access.role == "input" and access.identity == output.identity for access in accesses
        )
        request.is_pointwise = is_in_place and program.get_access_order(request.key.slot).is_pointwise
    return resolve_aliasing(accesses, request.is_pointwise)


def _take_snapshot(storage: Storage, borrows: BorrowSet) -> Storage:
    if isinstance(storage, BorrowedStorage) or storage.is_shared:
        borrows.write_back()  # an earlier launch of this call may hold newer contents
    return storage.clone().copy() if isinstance(storage, BorrowedStorage) else storage.copy()


def make_snapshots(
    resolution: AliasResolution, request: LaunchRequest, table: ObjectTable, borrows: BorrowSet
) -> None:
    """Fills `request.snapshots` and `request.write_through`, keeping any existing snapshots."""
    if not resolution.needs_copies:
        return
    for access in resolution.written_through:
        if access.storage.device_bounds or not request.key.writes_through:
            raise ValueError(
                f"{get_name(access.storage)} is written and overlaps memory that is also written, "
                "but needs to be disjoint from it"
            )
    snapshots: dict[Hashable, Storage] = {}
    for access in resolution.copied | resolution.written_through:
        number, storage = access.number, access.storage
        if number in request.snapshots:
            continue
        key = access.identity if access.role == "bound" else number
        if key not in snapshots:
            snapshots[key] = _take_snapshot(storage, borrows)
        if access.role == "bound":
            invalidate_plans()  # its object table row is about to point to the snapshot
        buffer = request.arguments.get(number) or table.entries[number].buffer
        assert buffer
        request.snapshots[number] = Buffer(buffer.layout, snapshots[key], buffer.cell_size)
        if access in resolution.written_through:
            request.write_through[number] = WriteThrough(snapshots[key].get_host_bytes(write=True), storage)


def has_alias_race(
    code: CompiledCode, request: LaunchRequest, table: ObjectTable, program: CompiledProgram
) -> bool:
    """Whether a kernel must run serially, because two of its globals refer to one object."""
    read_globals, written_globals = code.reads.via_statics, code.writes.via_statics
    if request.key.kind != "kernel" or not written_globals:
        return False
    entries = {
        static: table.entries.get(table.get_bound_object(static))
        for static in (*read_globals, *written_globals)
    }
    identities = {
        static: get_identity(entry.storage) for static, entry in entries.items() if entry and entry.storage
    }
    if len(set(identities.values())) == len(identities):
        return False
    return any(
        read in identities
        and identities[read] == identities.get(written)
        and (
            read in written_globals or read not in program.get_access_order(request.key.slot).stencil_sources
        )
        for read, written in program.get_racing_globals(request.key.slot)
    )


def refresh_snapshots(request: LaunchRequest, table: ObjectTable, borrows: BorrowSet) -> None:
    """Updates the snapshots in place, since the running code may hold their addresses in registers."""
    for number, snapshot in request.snapshots.items():
        original = request.arguments.get(number) or table.entries[number].buffer
        assert original
        snapshot.storage.get_host_bytes(write=True)[:] = _take_snapshot(
            original.storage, borrows
        ).get_host_bytes()


def separate_stencil_sources(
    code: CompiledCode,
    request: LaunchRequest,
    table: ObjectTable,
    borrows: BorrowSet,
    program: CompiledProgram,
) -> None:
    """Points a global at a snapshot if the kernel writes its object through another global.

    Work items may interleave in any order. This selects the order in which all those loads come first.
    """
    if request.key.kind != "kernel" or code.serial or code.writes.may_access_any or request.write_through:
        return

    def get_buffer(static: int) -> Buffer | None:
        entry = table.entries.get(table.get_bound_object(static))
        return entry.buffer if entry else None

    written = {get_identity(target.storage) for target in map(get_buffer, code.writes.via_statics) if target}
    for static in code.reads.via_statics if written else ():
        if static in code.writes.via_statics or not (buffer := get_buffer(static)):
            continue
        is_written = get_identity(buffer.storage) in written
        if is_written and static in program.get_access_order(request.key.slot).stencil_sources:
            request.has_redirected_globals = True
            table.redirect_global(static, Buffer(buffer.layout, _take_snapshot(buffer.storage, borrows)))


def has_written_alias(resolution: AliasResolution, code: CompiledCode, table: ObjectTable) -> bool:
    """Whether the code must allow for an object that it writes by one name and accesses by another."""
    statics = {*code.reads.via_statics, *code.writes.via_statics}
    names = [*{*code.reads.objects, *code.writes.objects}, *map(table.get_bound_object, statics)]
    written = {*code.writes.objects, *map(table.get_bound_object, code.writes.via_statics)} - {layouts.NULL}
    return bool(resolution.shared) or any(names.count(number) > 1 for number in written)
