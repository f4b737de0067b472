"""Serializes an instance's globals, statics and objects as plain data. Pickles fix this format.

It is independent of the compiler's object numbers and offsets. A static is identified by its key, and holds
its C bytes with pointers zeroed. Pointers are listed separately, as (key, offset, target, target offset).
"""

from bisect import bisect_right
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.memory import dask_arrays, host_arrays, pillow_images
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.object_table import ObjectEntry, join_pointer, split_pointer
from rsfront.runtime.memory.rebinding import rebind_changed_arrays
from rsfront.runtime.memory.storage import HostArrayStorage, invalidate_plans
from rsfront.runtime.script.marshalling import WORD
from rsfront.runtime.script.state import ScriptState

Snapshot = dict[str, Any]


def _serialize_entry(entry: ObjectEntry) -> tuple[Any, ...]:
    value, buffer = entry.value, entry.buffer
    if isinstance(value, AllocationType):
        return "type", *value
    if buffer and pillow_images.is_image(value) and isinstance(buffer.storage, HostArrayStorage):
        return "image", value, buffer.element, buffer.shape, buffer.storage.array
    if buffer and not isinstance(value, Allocation):
        return "array", value, buffer.element, buffer.shape
    return "value", value


def _deserialize_entry(kind: str, value: Any, *details: Any) -> ObjectEntry:
    if kind == "type":
        return ObjectEntry(AllocationType(value, *details))
    if kind == "value":
        return ObjectEntry(value, value._buffer if isinstance(value, Allocation) else None)
    layout, name = AllocationType(*details[:2]), "an array that the script holds"
    if value is None or dask_arrays.is_dask_array(value):
        return ObjectEntry(value, dask_arrays.make_placeholder_buffer(layout, name))
    # The bound value is already validated and converted. Format 1 stored images and masked arrays raw.
    stored = details[2] if kind == "image" else value
    is_on_host = isinstance(stored, np.ndarray) or pillow_images.is_image(stored)
    array = np.asarray(stored).view() if is_on_host else host_arrays.as_host_or_device_array(stored, name)
    if kind == "image" and isinstance(array, np.ndarray):
        array.flags.writeable = False  # a write would never reach the image
    pad = layout.element.is_padded and array.shape[-1] == 3
    return ObjectEntry(value, Buffer(layout, host_arrays.borrow_storage(array, name, pad)))


def capture_snapshot(instance: ScriptState) -> tuple[Snapshot, list[int]]:
    """Returns the snapshot, and the object numbers of its objects. The objects are not copied."""
    interface, table = instance.interface, instance.table
    starts = [static.offset for static in interface.statics]
    objects: dict[int, int] = {}
    pointers = []
    with instance.lock:
        rebind_changed_arrays(table)
        block = bytearray(table.globals.get_host_bytes().data)
        for position in interface.reference_offsets:
            owner = interface.statics[bisect_right(starts, position) - 1]
            number, offset = split_pointer(table.read_word(position))
            target: tuple[str, object]
            if number in table.statics:
                target = "static", table.statics[number].key
            elif number in table.entries:
                target = "object", objects.setdefault(number, len(objects))
            elif number == layouts.NULL and 0 < offset <= len(interface.functions):
                target, offset = ("function", interface.functions[offset - 1]), 0
            elif table.first_bound <= number < table.length:
                target = "nothing", None
            else:
                continue  # null, or some other member of a union
            WORD.pack_into(block, position, 0)
            pointers.append((owner.key, position - owner.offset, target, offset))
        records = [_serialize_entry(table.entries[number]) for number in objects]
    mutable = (static for static in interface.statics if not static.constant)
    statics = {static.key: bytes(block[static.offset : static.offset + static.size]) for static in mutable}
    state = {"statics": statics, "pointers": pointers, "objects": records, "seed": instance.seed}
    return state, list(objects)


def restore_snapshot(instance: ScriptState, state: Snapshot) -> list[int]:
    """Loads a snapshot into `instance`, and returns the object numbers of its objects."""
    table, functions = instance.table, instance.interface.functions
    numbers = {static.key: number for number, static in table.statics.items()}
    with instance.lock:
        invalidate_plans()
        objects = [instance.handles.add_entry(_deserialize_entry(*record)) for record in state["objects"]]
        block = table.globals.get_host_bytes(write=True)
        # A static that this compiler version has eliminated is ignored.
        for key in state["statics"].keys() & numbers:
            static = table.statics[numbers[key]]
            block[static.offset : static.offset + static.size] = np.frombuffer(
                state["statics"][key], np.uint8
            )
        for key, position, (kind, target), offset in state["pointers"]:
            if kind == "function":
                number, offset = layouts.NULL, functions.index(target) + 1 if target in functions else 0
            else:
                number = objects[target] if kind == "object" else numbers.get(target, layouts.TABLE_LENGTH)
            if key in numbers:
                WORD.pack_into(
                    block.data, table.statics[numbers[key]].offset + position, join_pointer(number, offset)
                )
        instance.seed = state["seed"]
    return objects
