"""The object table of a script instance.

Handles and pointers hold an object number and an offset. Compiled code looks up the number in this table for
the object's address and bounds.
"""

import struct
import sys
from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.interface import ScriptInterface
from rsfront.language.types import Array, Record, Vector, is_struct
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.storage import (
    BorrowedStorage,
    Storage,
    allocate_bytes,
    get_address,
    invalidate_plans,
)

EMPTY_ROW = bytes(layouts.OBJECT.size)
# A freed number is quarantined until this many are free, so that a stale handle faults.
_QUARANTINE_LENGTH = 256


class ObjectEntry(NamedTuple):
    value: Any  # the Python object that was bound
    buffer: Buffer | None = None  # for an allocation
    descriptor: Storage | None = None  # for an element or sampler

    @property
    def storage(self) -> Storage | None:
        return self.buffer.storage if self.buffer else self.descriptor


def pack_memory_row(base: int, size: int, pitch: int = 0) -> bytes:
    return struct.pack("<Qqq", base, size, pitch).ljust(layouts.OBJECT.size, b"\0")


def split_pointer(word: int) -> tuple[int, int]:
    """Returns the object number and signed offset of a pointer or handle."""
    half = 1 << layouts.OFFSET_BITS - 1
    number, offset = divmod((word + half) % (1 << 64), 2 * half)
    return number, offset - half


def join_pointer(number: int, offset: int) -> int:
    return ((number << layouts.OFFSET_BITS) + offset) % (1 << 64)


def get_array_metadata(value: Any) -> object:
    """Returns the properties of an array that can change in place, or None if `value` has none."""
    if isinstance(value, np.ndarray):
        return get_address(value), value.shape, value.strides, value.dtype, value.flags.writeable
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return value.data_ptr(), value.shape, value.stride(), value.dtype
    if interface := getattr(value, "__cuda_array_interface__", None):
        return [interface.get(key) for key in ("data", "shape", "strides", "typestr")]
    return None


class ObjectTable:
    def __init__(self, interface: ScriptInterface) -> None:
        self.statics = dict(enumerate(interface.statics, layouts.FIRST_STATIC))
        self.globals = Storage(interface.size, allocate_bytes(interface.size))
        host = self.globals.get_host_bytes()
        host[: len(interface.image)] = np.frombuffer(interface.image, np.uint8)
        self._host = host.data
        self._state = np.zeros(layouts.TABLE_START + layouts.TABLE_LENGTH * layouts.OBJECT.size, np.uint8)
        self.state = self._state.data
        self.address = get_address(self._state)
        self.entries: dict[int, ObjectEntry] = {}
        self.first_bound = layouts.FIRST_STATIC + len(self.statics)
        self.length = self.first_bound  # rows from this index on have never been used
        self.is_wide = False  # some object is too large for 32-bit offsets
        self._references = interface.reference_offsets
        starts = [static.offset for static in interface.statics]
        # The statics that hold handles or pointers.
        self.handle_globals = {
            layouts.FIRST_STATIC + bisect_right(starts, offset) - 1 for offset in interface.reference_offsets
        }
        self._numbers: dict[object, int] = {}
        self._elements: dict[Element, int] = {}  # never collected: they are few
        self._free: dict[int, None] = {}  # an ordered set
        # By a global's offset: its original word, and the snapshot's object number.
        self._redirected: dict[int, tuple[int, int]] = {}
        for number, static in self.statics.items():
            self.set_row(number, pack_memory_row(get_address(host) + static.offset, static.size))

    def get_row(self, number: int) -> bytes:
        start = layouts.TABLE_START + number * layouts.OBJECT.size
        return bytes(self.state[start : start + layouts.OBJECT.size])

    def set_row(self, number: int, row: bytes) -> None:
        start = layouts.TABLE_START + number * layouts.OBJECT.size
        self.state[start : start + len(row)] = row

    def pack_row(self, entry: ObjectEntry, base: int) -> bytes:
        if entry.buffer:
            return entry.buffer.pack_row(base, self.add_element(entry.buffer.element))
        return pack_memory_row(base, entry.descriptor.size if entry.descriptor else 0)

    def add_entry(self, entry: ObjectEntry, identity: object = None) -> int:
        """Returns the object number, which equal identities share. An executor sets the row's address."""
        if number := self._numbers.get(identity):
            return number
        if self._free and (len(self._free) > _QUARANTINE_LENGTH or self.length == layouts.TABLE_LENGTH):
            del self._free[number := next(iter(self._free))]
        elif self.length < layouts.TABLE_LENGTH:
            number, self.length = self.length, self.length + 1
        else:
            raise MemoryError(f"a script can hold at most {layouts.TABLE_LENGTH:,} objects at once")
        self._set_entry(number, entry)
        if identity is not None:
            self._numbers[identity] = number
        return number

    def _set_entry(self, number: int, entry: ObjectEntry) -> None:
        if isinstance(borrowed := entry.storage, BorrowedStorage) and borrowed.metadata is None:
            borrowed.metadata = get_array_metadata(entry.value)
        self.is_wide |= entry.buffer is not None and entry.buffer.size >= layouts.NARROW_LIMIT
        row = self.pack_row(entry, get_address(entry.descriptor.get_host_bytes()) if entry.descriptor else 0)
        invalidate_plans()
        self.set_row(number, row)
        self.entries[number] = entry

    def _remove_entry(self, number: int) -> None:
        self.set_row(number, EMPTY_ROW)
        self.entries.pop(number, None)
        self._free[number] = None

    def replace_buffer(self, number: int, buffer: Buffer) -> None:
        self._set_entry(number, self.entries[number]._replace(buffer=buffer))

    def get_mutable_arrays(self) -> dict[int, BorrowedStorage]:
        """The bound arrays whose metadata the caller can change in place."""
        storages = {number: entry.storage for number, entry in self.entries.items()}
        return {
            number: storage
            for number, storage in storages.items()
            if isinstance(storage, BorrowedStorage) and storage.metadata
        }

    def find_changed_arrays(self) -> list[int]:
        return [
            number
            for number, borrowed in self.get_mutable_arrays().items()
            if borrowed.metadata != get_array_metadata(self.entries[number].value)
        ]

    def redirect_global(self, static: int, buffer: Buffer) -> None:
        """Points a handle or pointer global at `buffer`, until `restore_globals`."""
        offset = self.statics[static].offset
        word, number = self.read_word(offset), self.add_entry(ObjectEntry(None, buffer))
        self._redirected[offset] = word, number
        self._write_word(offset, join_pointer(number, split_pointer(word)[1]))

    def restore_globals(self) -> None:
        for offset, (word, number) in list(self._redirected.items()):
            self._write_word(offset, word)
            del self._redirected[offset]
            self._remove_entry(number)

    def _write_word(self, offset: int, word: int) -> None:
        struct.pack_into("<Q", self.globals.get_host_bytes(write=True).data, offset, word)

    def add_descriptor(self, value: Any, descriptor: bytes) -> int:
        storage = Storage(len(descriptor), np.frombuffer(descriptor, np.uint8).copy())
        return self.add_entry(ObjectEntry(value, descriptor=storage), value)

    def add_element(self, element: Element) -> int:
        number = self._elements.get(element)
        if number is None:
            number = self._elements[element] = self.add_descriptor(element, self._pack_element(element))
        return number

    def add_layout(self, layout: AllocationType) -> int:
        return self.add_entry(ObjectEntry(layout), layout)

    def _pack_element(self, element: Element) -> bytes:
        """Packs the layout that `library/runtime.rsh` declares: a header, the fields, then their names."""
        type = element.type
        fields = type.fields if isinstance(type, Record) and is_struct(type) else []
        width = type.width if isinstance(type, Vector) else 1
        data = struct.pack("<5i", element.data_type, element.kind, width, element.size, len(fields))
        names, names_start = b"", len(data) + 20 * len(fields)
        for field in fields:
            item_type, count = (
                (field.type.element, field.type.length) if isinstance(field.type, Array) else (field.type, 1)
            )
            name = field.name.encode() + b"\0"
            number = self.add_element(get_element(item_type))
            data += struct.pack("<5i", number, count, field.offset, names_start + len(names), len(name))
            names += name
        return data + names

    def read_word(self, offset: int) -> int:
        self.globals.get_host_bytes()
        return int.from_bytes(self._host[offset : offset + 8], "little")

    def get_bound_object(self, static: int) -> int:
        """Returns the number of the object that a handle or pointer global refers to."""
        return split_pointer(self.read_word(self.statics[static].offset))[0]

    def list_held_objects(self, statics: set[int]) -> list[int]:
        """Returns the numbers of the objects that the handles and pointers in `statics` refer to."""
        spans = [
            range(static.offset, static.offset + static.size)
            for static in map(self.statics.__getitem__, statics)
        ]
        return [
            split_pointer(self.read_word(offset))[0]
            for offset in self._references
            if any(offset in span for span in spans)
        ]

    def collect_garbage(self) -> None:
        """Frees the objects that no global refers to. Call it only between calls, when no local is live."""
        if len(self.entries) == len(self._elements):
            return
        live = {split_pointer(self.read_word(offset))[0] for offset in self._references}
        live.update(self._elements.values())
        if dead := self.entries.keys() - live:
            invalidate_plans()
            self._numbers = {identity: number for identity, number in self._numbers.items() if number in live}
            for number in dead:
                self._remove_entry(number)
            self.is_wide = any(
                entry.buffer and entry.buffer.size >= layouts.NARROW_LIMIT for entry in self.entries.values()
            )
