"""Rules for the types that a script can export to its host."""

from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Label, Span
from rsfront.language import types
from rsfront.language.types import Array, Field, Pointer, Record, Type, is_struct
from rsfront.validate.context import RuleReport
from rsfront.validate.type_predicates import is_complete, quote_type, strip_pointers, walk_type

_USE_ALLOCATION = "store an `rs_allocation` or an index instead of the pointer"


class _ExportError(NamedTuple):
    code: str
    message: str
    help: str
    declaration: Record | Field | None = None  # the declaration to change; None for the export itself
    field: Field | None = None


def export_type(report: RuleReport, type: Type, span: Span, reason: str, workaround: str = "") -> bool:
    """Add the structs in `type` to `report.structs`, or report why it is not exportable and return False."""
    error = _find_error(report, type, None, None)
    if error is None:
        return True
    spans = report.unit.locations
    labels = [Label(span, reason)]
    if error.field in spans:
        labels.append(Label(spans[error.field], f"this field is {quote_type(error.field.type)}"))
    error_span = spans.get(error.declaration, span) if error.declaration else span
    help = f"{error.help}, or {workaround}" if workaround else error.help
    report.add_error(error.code, error_span, error.message, help, *labels)
    return False


def _find_error(
    report: RuleReport, type: Type, outermost: Record | None, field: Field | None
) -> _ExportError | None:
    """`outermost` is the outermost struct that encloses `type`, and `field` the innermost field."""
    match type:
        case Record() if is_struct(type):
            return _find_struct_error(report, type, outermost or type)
        case Pointer() if outermost:
            message = f"{quote_type(outermost)} contains a pointer, so it cannot be exported"
            return _ExportError("pointer-in-struct", message, _USE_ALLOCATION, outermost, field)
        case Pointer(target):
            return _find_pointer_error(type) or _find_error(report, target, None, None)
        case Array(element):
            return _find_array_error(type, outermost, field) or _find_error(report, element, outermost, field)
        case Record() | types.Scalar() | types.Vector(width=2 | 3 | 4):
            return None
    help = "use a scalar, a vector of 2 to 4 lanes, a matrix, a handle, or a struct or array of those"
    return _ExportError("unexportable-type", f"{quote_type(type)} cannot be exported", help, outermost, field)


def _find_struct_error(report: RuleReport, record: Record, outermost: Record) -> _ExportError | None:
    if record in report.structs:
        return None
    if record.is_union:
        help = "export a struct, or just the member that the host needs"
        return _ExportError("exported-union", "a union cannot be exported", help, record)
    if not record.complete:
        message = f"{quote_type(record)} is exported but never defined"
        return _ExportError("unexportable-type", message, "define the struct in this script", record)
    if not record.tagged:
        help = f"write `struct {record.name or 'Name'} {{ ... }}`"
        help += " (a typedef name is not enough)" if record.name else ""
        return _ExportError("untagged-struct", "a struct needs a tag to be exported", help, record)
    for field in record.fields:
        if field.bits:
            message = f"{quote_type(record)} has a bit-field, so it cannot be exported"
            return _ExportError("exported-bit-field", message, "use a whole integer and masks", field)
        if error := _find_error(report, field.type, outermost, field):
            return error
    report.structs[record] = None
    return None


def _find_pointer_error(pointer: Pointer) -> _ExportError | None:
    target = pointer.target
    if isinstance(target, Pointer):
        subject, help = "a pointer", "use one level of pointer"
    elif isinstance(target, Array):
        subject, help = "an array", f"point to its elements, as `{target.element} *`"
    elif isinstance(target, types.FunctionType):
        subject, help = "a function", "export an integer that selects the function"
    elif target == types.VOID:
        subject, help = "`void`", "name the type that it points to"
    else:
        return None
    return _ExportError("exported-pointer", f"a pointer to {subject} cannot be exported", help)


def _find_array_error(array: Array, outermost: Record | None, field: Field | None) -> _ExportError | None:
    element = array.element
    if not is_complete(array):
        subject, help = "an array of unknown length", "specify its length"
    elif isinstance(element, Array):
        subject, help = "an array of arrays", "flatten it to one dimension"
    elif isinstance(element, Pointer) and not outermost:
        subject, help = "an array of pointers", "use an array of `rs_allocation`"
    elif isinstance(element, types.Vector) and element.width == 3 and array.length != 1:
        subject, help = f"an array of `{element}`", f"use `{element.element}4`, which has the same size"
    else:
        return None
    return _ExportError("exported-array", f"{subject} cannot be exported", help, outermost, field)


def reject_nested_pointer(report: RuleReport, type: Type, span: Span, subject: str) -> bool:
    """Report a struct or array that contains a pointer, passed by value or by address. True if reported."""
    target = strip_pointers(type)
    if not any(isinstance(member, Pointer) for member in walk_type(target)):
        return False
    spans = report.unit.locations
    fields = (field for member in walk_type(target) if isinstance(member, Record) for field in member.fields)
    labels = [Label(spans[f], "the pointer") for f in fields if isinstance(f.type, Pointer) and f in spans]
    message = f"{subject} cannot use {quote_type(target)}, which contains a pointer"
    report.add_error("pointer-in-struct", span, message, _USE_ALLOCATION, *labels[:1])
    return True
