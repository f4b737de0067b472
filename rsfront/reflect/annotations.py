"""Maps C types to the type annotations of a generated module."""

from rsfront.language.type_layout import find_reference_offsets, get_numpy_name
from rsfront.language.types import (
    BFLOAT16,
    VOID,
    Array,
    Pointer,
    Record,
    Scalar,
    Type,
    Vector,
    is_handle,
    is_matrix,
)

_HANDLE_ANNOTATIONS = {
    "rs_allocation": "generated.Cells",
    "rs_script": "generated.AnyScript",
    "rs_sampler": "rsfront.Sampler",
    "rs_element": "rsfront.Element",
}


def format_array_annotation(element: Type) -> str:
    while isinstance(element, Array):
        element = element.element
    return (
        "generated.AnyArray"
        if element in (VOID, BFLOAT16)
        else f"generated.Array[np.{get_numpy_name(element)}]"
    )


def format_value_annotations(type: Type) -> tuple[str, str]:
    """Returns the annotations for reading a value of `type` and for assigning one."""
    if isinstance(type, Scalar):
        name = {"b": "bool", "f": "float"}.get(type.kind, "int")
        return name, {"int": "generated.Int", "float": "generated.Real"}.get(name, name)
    if isinstance(type, Pointer) or (isinstance(type, Record) and is_handle(type)):
        name = (
            "generated.Cells"
            if isinstance(type, Pointer)
            else _HANDLE_ANNOTATIONS.get(type.name, "generated.Handle")
        )
        return f"{name} | None", f"{name} | None"
    if is_matrix(type):
        return "generated.Array[np.float32]", "generated.Values"
    if next(find_reference_offsets(type), None) is not None:
        return "generated.Items" if isinstance(type, Array) else "generated.Fields", "generated.Values"
    return format_array_annotation(type) if isinstance(
        type, Vector | Array
    ) else "np.void", "generated.Values"


def may_hold_allocation(type: Type) -> bool:
    """Conservative: true of any array or struct that contains a handle or a pointer."""
    if isinstance(type, Pointer) or is_handle(type):
        return str(type).endswith("rs_allocation")
    return next(find_reference_offsets(type), None) is not None
