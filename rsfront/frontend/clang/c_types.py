"""Converts clang's C types to `rsfront.language.types`."""

from collections.abc import Sequence

from rsfront.diagnostics.diagnostic import Span
from rsfront.frontend.clang import ast_memory_layout, cursor_kinds, cursors
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.language import limits, types
from rsfront.language.types import Array, Field, FunctionType, Pointer, Record, Scalar, Type, VariableArray
from rsfront.support.recursion_limit import MAX_DEPTH

# By CXTypeKind.
_BUILTIN_TYPES: dict[int, Type] = {
    2: types.VOID,
    3: types.BOOL,
    5: types.UCHAR,
    8: types.USHORT,
    9: types.UINT,
    10: types.ULONG,
    11: types.ULONG,
    13: types.CHAR,
    14: types.CHAR,
    16: types.SHORT,
    17: types.INT,
    18: types.LONG,
    19: types.LONG,
    21: types.FLOAT,
    22: types.DOUBLE,
    31: types.HALF,
    32: types.HALF,
}
_UNEXPOSED, _POINTER, _RECORD, _ENUM, _UNPROTOTYPED, _FUNCTION = 1, 101, 105, 106, 110, 111
_ARRAY, _INCOMPLETE_ARRAY, _VARIABLE_ARRAY, _VECTOR = 112, 114, 115, 176

# Shared by all translation units, so that a script and the library have the same `rs_allocation` type.
_PRELUDE_RECORDS: dict[str, Record] = {}


def is_const(type: clang.CXType) -> bool:
    return bool(clang.isConstQualifiedType(clang.getCanonicalType(type)))


class TypeConverter:
    """Converts and memoizes the types of one translation unit, enforcing the limits on their size."""

    def __init__(self, sources: SourceManager) -> None:
        self.records: list[Record] = []  # from user files, in order of conversion
        self.locations: dict[Record | Field, Span] = {}
        self.bounds: dict[VariableArray, int] = {}  # the node of each bound that is not yet evaluated
        self.is_too_deep = self.is_too_large = False  # a type exceeded a limit
        self._complexity: dict[int, tuple[int, int]] = {}  # the depth and component count of each type, by id
        self._depth = 0
        self._sources = sources
        self._cache: dict[int, Type] = {}
        self._records: dict[int, Record] = {}
        self._variable_arrays: dict[int, VariableArray] = {}

    def convert_type(self, type: clang.CXType) -> Type:
        return self._cache.get(type.node) or self.convert_node(type.node)

    def get_expression_type(self, expression: Cursor) -> Type:
        node = ast_memory_layout.get_type_node(expression)
        return self._cache.get(node) or self.convert_node(node)

    def convert_node(self, node: int) -> Type:
        canonical = clang.getCanonicalType(clang.CXType(_UNEXPOSED, node, self._sources.ast.handle))
        result = self._cache.get(canonical.node)
        if result is None:
            if self._depth > MAX_DEPTH:
                self.is_too_deep = True
                return types.Opaque("a type that is nested too deeply")
            self._depth += 1
            result = self._convert_canonical(canonical)
            self._depth -= 1
            components = _list_component_types(result)
            if components and not self._check_complexity(result, components):
                result = types.Opaque("a type that is too large")
                self._check_complexity(result, components)
        self._cache[node] = self._cache[canonical.node] = result
        return result

    def _check_complexity(self, type: Type, components: Sequence[Type]) -> bool:
        """Record the size of `type`. Typedefs and tags can build one that is exponentially large."""
        sizes = [self._complexity.get(id(component), (0, 1)) for component in components]
        depth = 1 + max((depth for depth, _ in sizes), default=0)
        count = 1 + sum(count for _, count in sizes)
        self._complexity[id(type)] = depth, count
        self.is_too_deep |= depth > MAX_DEPTH
        self.is_too_large |= count > limits.MAX_TYPE_MEMBERS
        return depth <= MAX_DEPTH and count <= limits.MAX_TYPE_MEMBERS

    def convert_parameter_type(self, type: clang.CXType) -> Type:
        """The type after the decay of an array or a function to a pointer."""
        result = self.convert_type(type)
        if isinstance(result, Array | VariableArray):
            return Pointer(result.element, is_const(type))
        return Pointer(result) if isinstance(result, FunctionType) else result

    def _convert_canonical(self, type: clang.CXType) -> Type:
        kind = type.kind
        if kind in _BUILTIN_TYPES:
            return _BUILTIN_TYPES[kind]
        if kind == _POINTER:
            target = clang.getPointeeType(type)
            return Pointer(self.convert_type(target), is_const(target))
        if kind == _VECTOR:
            element, width = self.convert_type(clang.getElementType(type)), clang.getNumElements(type)
            if isinstance(element, Scalar) and width in (2, 3, 4, 8, 16):
                return types.Vector(element, width)
        elif kind == _RECORD:
            return self._convert_record(clang.getTypeDeclaration(type))
        elif kind == _ENUM:
            integer = clang.getEnumDeclIntegerType(clang.getTypeDeclaration(type))
            return self.convert_type(integer) if integer.kind else types.UINT
        elif kind in (_ARRAY, _INCOMPLETE_ARRAY):
            length = clang.getNumElements(type) if kind == _ARRAY else None
            return Array(self.convert_type(clang.getArrayElementType(type)), length)
        elif kind == _VARIABLE_ARRAY:
            return self._convert_variable_array(type)
        elif kind in (_FUNCTION, _UNPROTOTYPED):
            count = clang.getNumArgTypes(type)
            parameters = tuple(self.convert_type(clang.getArgType(type, i)) for i in range(count))
            variadic = kind == _FUNCTION and bool(clang.isFunctionTypeVariadic(type))
            return FunctionType(self.convert_type(clang.getResultType(type)), parameters, variadic)
        spelling = clang.take_text(clang.getTypeSpelling(type))
        return types.Opaque(spelling.removeprefix("const ").removeprefix("volatile "))

    def _convert_variable_array(self, type: clang.CXType) -> VariableArray:
        element = self.convert_type(clang.getArrayElementType(type))
        bound = ast_memory_layout.get_array_bound(type)
        if not bound:
            return VariableArray(element)
        if bound not in self._variable_arrays:
            array = self._variable_arrays[bound] = VariableArray(element)
            self.bounds[array] = bound
        return self._variable_arrays[bound]

    def _convert_record(self, declaration: Cursor) -> Record:
        key = clang.getCanonicalCursor(declaration).decl
        if key in self._records:
            return self._records[key]
        type = clang.getCursorType(declaration)
        name = cursors.get_name(declaration)
        span = self._sources.get_name_span(declaration)
        builtin = span.file is BUILTIN
        if builtin and name in _PRELUDE_RECORDS:
            return _PRELUDE_RECORDS[name]

        # Clang spells only a tagged record with its keyword. Handles have tags, but scripts use the typedef.
        tagged = bool(name) and clang.take_text(clang.getTypeSpelling(type)) != name
        if builtin and name in types.HANDLE_NAMES:
            tagged = False
        size = clang.getSizeOf(type)
        record = self._records[key] = Record(name, declaration.kind == cursor_kinds.UNION, tagged, size >= 0)
        if record.complete:
            record.layout = size, clang.getAlignOf(type)
            members = cursors.list_fields(type)
            fits = self._check_complexity(
                record, [self.convert_type(clang.getCursorType(member)) for member in members]
            )
            for cursor in members if fits else ():
                if field := self._convert_field(cursor):
                    record.fields.append(field)
                    if not builtin:
                        self.locations[field] = self._sources.get_name_span(cursor)
        if builtin:
            record = self._records[key] = _PRELUDE_RECORDS.setdefault(name, record)
        else:
            self.records.append(record)
            self.locations[record] = span
        return record

    def _convert_field(self, field: Cursor) -> Field | None:
        name, type = cursors.get_name(field), self.convert_type(clang.getCursorType(field))
        offset, bit = divmod(max(clang.getOffsetOfField(field), 0), 8)
        width = clang.getFieldDeclBitWidth(field)
        if width < 0:
            return Field(name, type, offset)
        return Field(name, type, offset, (bit, width)) if name else None  # an unnamed bit-field is padding


def _list_component_types(type: Type) -> Sequence[Type]:
    """The types in the spelling of `type`. A record has none: `_convert_record` measures its fields."""
    if isinstance(type, Pointer):
        return () if isinstance(type.target, Record) else (type.target,)
    if isinstance(type, FunctionType):
        return (type.result, *type.parameters)
    return (type.element,) if isinstance(type, Array | VariableArray) else ()


def find_field_path(record: Record, name: str) -> list[Field]:
    """The anonymous members that enclose the field `name`, then that field. Empty if there is none."""
    for field in record.fields:
        if field.name == name:
            return [field]
        if not field.name and isinstance(field.type, Record) and (path := find_field_path(field.type, name)):
            return [field, *path]
    return []
