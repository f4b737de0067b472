"""Type layout queries that the compiler and the runtime share."""

from collections.abc import Iterable, Iterator

from rsfront.language.types import (
    Array,
    Field,
    Pointer,
    Record,
    Scalar,
    Type,
    Vector,
    get_lane_type,
    is_handle,
)


def get_cell_size(type: Type, packed: bool) -> int:
    """Return the size in bytes. With `packed`, a 3-vector has no padding lane, as in an RGB image."""
    return type.element.size * type.width if packed and isinstance(type, Vector) else type.size


def pack_parameters(parameters: Iterable[tuple[str, Type]]) -> Record:
    """Lay out an invokable's parameters as the fields of one struct."""
    fields, size = [], 0
    for name, type in parameters:
        size += -size % type.align
        fields.append(Field(name, type, size))
        size += type.size
    return Record("", fields=fields, layout=(size, 1))


def find_reference_offsets(type: Type, offset: int = 0) -> Iterator[int]:
    """Yield the offset of each handle and pointer in a value of `type`."""
    if isinstance(type, Pointer) or is_handle(type):
        yield offset
    elif isinstance(type, Record):
        for field in type.fields:
            yield from find_reference_offsets(field.type, offset + field.offset)
    elif isinstance(type, Array) and (element_offsets := list(find_reference_offsets(type.element, offset))):
        for index in range(type.length or 0):
            yield from (start + index * type.element.size for start in element_offsets)


def get_numpy_name(cell_type: Type) -> str:
    """Return the name of the NumPy scalar type for an array of `cell_type`."""
    scalar = get_lane_type(cell_type)
    if not isinstance(scalar, Scalar):
        return "void"
    family = {"i": "int", "u": "uint", "f": "float"}.get(scalar.kind)
    return f"{family}{scalar.bits}" if family else "bool_"
