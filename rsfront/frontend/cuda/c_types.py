"""Converts clang's C++ types. One that Python cannot represent becomes an `Opaque` with the reason."""

import re
from collections.abc import Iterator

from rsfront.abi.cu_interface import CudaVector, CuEnumType
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import c_types, cursor_kinds, cursors
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.cuda import cxx_kinds
from rsfront.language import types
from rsfront.language.type_layout import find_reference_offsets
from rsfront.language.types import Array, Field, FunctionType, Opaque, Pointer, Record, Scalar, Type

_RECORD, _ENUM, _REFERENCES = 105, 106, (103, 104)  # CXTypeKind
_SMALL_FLOATS = {"__half": types.HALF, "__nv_bfloat16": types.BFLOAT16}
_VECTOR = re.compile(
    r"(u?(char|short|int|long|longlong)|float|double)[1-4](_\d\da)?|__half2|__nv_bfloat162|dim3"
)


def format_type(type: clang.CXType) -> str:
    """A C++ spelling of `type` that is valid at the end of the file."""
    return clang.take_text(clang.getTypeSpelling(type)).replace("(anonymous namespace)::", "")


def is_deeply_const(type: clang.CXType) -> bool:
    """Whether `type` is `const`, or an array of any rank whose elements are."""
    while not c_types.is_const(type):
        type = clang.getArrayElementType(clang.getCanonicalType(type))
        if not type.kind:
            return False
    return True


def _format_unqualified(type: clang.CXType) -> str:
    return re.sub(r"^(const |volatile )+", "", format_type(type))


class CxxTypeConverter(c_types.TypeConverter):
    """Adds references, enumerations, inheritance and CUDA's vector and 16-bit float types."""

    def _convert_canonical(self, type: clang.CXType) -> Type:
        if type.kind in _REFERENCES:
            return Opaque(f"the reference `{format_type(type)}`")
        if type.kind == _ENUM:
            return self._convert_enum(type)
        result = super()._convert_canonical(type)
        if type.kind == _RECORD and isinstance(result, Record):
            if result.name in _SMALL_FLOATS:
                return _SMALL_FLOATS[result.name]
            if _VECTOR.fullmatch(result.name) and result.fields:
                return CudaVector(result.fields[0].type, len(result.fields), result.name, result.align)
        return Opaque(f"`{result}`") if isinstance(result, Opaque) and result is not types.VOID else result

    def convert_parameter_type(self, type: clang.CXType) -> Type:
        return (
            result
            if isinstance(result := self.convert_type(type), CudaVector)
            else super().convert_parameter_type(type)
        )

    def _convert_enum(self, type: clang.CXType) -> Type:
        declaration = clang.getTypeDeclaration(type)
        base = super()._convert_canonical(type)
        if not isinstance(base, Scalar):
            return base
        get_value = (
            clang.getEnumConstantDeclValue if base.kind == "i" else clang.getEnumConstantDeclUnsignedValue
        )
        members = {
            cursors.get_name(child): get_value(child)
            for child in cursors.list_children(declaration)
            if child.kind == cursor_kinds.ENUMERATOR
        }
        return CuEnumType(_format_unqualified(type), base.kind, base.bits, members)

    def _convert_record(self, declaration: Cursor) -> Record:
        key = clang.getCanonicalCursor(declaration).decl
        if key in self._records:
            return self._records[key]
        type = clang.getCursorType(declaration)
        size = clang.getSizeOf(type)
        record = self._records[key] = Record(
            _format_unqualified(type), declaration.kind == cursor_kinds.UNION, True, size >= 0
        )
        self.locations[record] = self._sources.get_name_span(declaration)
        if clang.isInvalidDeclaration(declaration):
            record.fields.append(Field("", Opaque(f"a member of `{record.name}` that could not be read"), 0))
        elif record.complete:
            record.layout = size, clang.getAlignOf(type)
            fields = [*self._convert_inherited_fields(declaration), *self._convert_direct_fields(type)]
            # Libclang gives no offsets for base classes, but a single non-virtual base is at offset 0.
            offsets = [field.offset for field in fields]
            if offsets[:1] != [0] * (size > 1 or bool(fields)) or (
                offsets.count(0) > 1 and not record.is_union
            ):
                fields = [Field("", Opaque(f"the virtual functions or bases of `{record.name}`"), 0)]
            if record.is_union and any(
                next(find_reference_offsets(field.type), None) is not None for field in fields
            ):
                fields = [Field("", Opaque(f"a pointer in the union `{record.name}`"), 0)]
            if self._check_complexity(record, [field.type for field in fields]):
                record.fields += fields
        self.records.append(record)
        return record

    def _convert_inherited_fields(self, declaration: Cursor) -> Iterator[Field]:
        for child in cursors.list_children(declaration):
            if child.kind == cxx_kinds.BASE:
                base = self.convert_type(clang.getCursorType(child))
                if isinstance(base, Record) and not clang.isVirtualBase(child):
                    yield from base.fields
                elif isinstance(base, CudaVector):
                    yield from self._convert_direct_fields(clang.getCanonicalType(clang.getCursorType(child)))
                else:
                    yield Field("", Opaque(f"the base `{cursors.get_name(child)}`"), 0)
            elif clang.isVirtualMethod(child):
                yield Field("", Opaque(f"the virtual function `{cursors.get_name(child)}`"), 0)

    def _convert_direct_fields(self, type: clang.CXType) -> Iterator[Field]:
        for index, cursor in enumerate(cursors.list_fields(type)):
            if field := self._convert_field(cursor):
                field_type = Opaque(f"the bit-field `{field.name}`") if field.bits else field.type
                field_type = (
                    Opaque(f"the member `{field.name}`") if find_invalid_declaration(cursor) else field_type
                )
                field = Field(field.name or f"_{index}", field_type, field.offset)
                self.locations[field] = self._sources.get_name_span(cursor)
                yield field


def find_invalid_declaration(declaration: Cursor, depth: int = 0) -> Cursor | None:
    """The invalid declaration, this one or a typedef that it uses, whose type clang replaced with `int`."""
    if clang.isInvalidDeclaration(declaration):
        return declaration
    for child in cursors.list_children(declaration) if depth < 50 else ():
        if child.kind == cursor_kinds.TYPE_REFERENCE:
            referenced: Cursor = clang.getCursorReferenced(child)
            if referenced.kind not in cxx_kinds.ALIASES:
                if clang.isInvalidDeclaration(referenced):
                    return referenced
            elif invalid := find_invalid_declaration(referenced, depth + 1):
                return invalid
    return None


def find_unsupported_part(type: Type) -> str | None:
    """The part of `type` that Python cannot marshal, or None. A pointer within a struct is opaque."""
    if isinstance(type, Pointer):
        target = type.target
        if isinstance(target, FunctionType):
            return "a pointer to a function"
        is_opaque = target is types.VOID or (
            isinstance(target, Record) and not (target.complete or target.fields)
        )
        return None if is_opaque else _check_member(target)
    if isinstance(type, Array):
        return "an array of unknown length" if type.length is None else _check_member(type.element)
    if isinstance(type, Record):
        reason = next(filter(None, (_check_member(field.type) for field in type.fields)), None)
        return reason or (None if type.complete else f"the undefined `{type}`")
    return None if isinstance(type, Scalar) else str(type)


def _check_member(type: Type) -> str | None:
    return None if isinstance(type, Pointer) else find_unsupported_part(type)
