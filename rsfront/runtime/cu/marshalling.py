"""Encodes Python values as C++ values. Pointers are left null, to be patched at launch."""

from typing import Any, NamedTuple

from rsfront.language.type_layout import find_reference_offsets
from rsfront.language.types import FunctionType, Pointer, Type
from rsfront.runtime.cu import pointers
from rsfront.runtime.device.driver import Gpu
from rsfront.runtime.script import marshalling


class PointerArgument(NamedTuple):
    """A pointer in encoded bytes, the value passed for it, and the validated form of that value."""

    offset: int
    pointer: Pointer
    argument: Any
    array: pointers.PointerTarget | None


def pack_value(
    type: Type, value: Any, name: str, gpu: Gpu, offset: int = 0
) -> tuple[bytes, list[PointerArgument]]:
    """The encoded bytes, and an entry for each pointer in them, whose offset includes `offset`."""
    entries: list[tuple[Pointer, Any, pointers.PointerTarget | None]] = []

    def record_pointer(argument: Any, pointer: Type, name: str) -> int:
        assert isinstance(pointer, Pointer)
        if isinstance(pointer.target, FunctionType) and argument is not None:
            raise TypeError(f"{name} points to a function, so it can only be None")
        entries.append((pointer, argument, pointers.check_pointer_argument(argument, pointer, name, gpu)))
        return 0

    data = marshalling.encode_value(type, value, name, record_pointer)
    offsets = find_reference_offsets(type, offset) if entries else ()
    return data, [
        PointerArgument(pointer_offset, *entry)
        for pointer_offset, entry in zip(offsets, entries, strict=True)
    ]
