"""Resolves initializer lists. Libclang exposes only their syntactic form, so C99 6.7.8 is applied here."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass

from rsfront.frontend.clang import ast_memory_layout, cursor_kinds, cursors
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.c_types import find_field_path
from rsfront.frontend.clang.source_locations import SourceManager
from rsfront.frontend.renderscript.double_retyping import cast_implicitly
from rsfront.language.types import Array, Record, Scalar, Type, Vector
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, InitializerItem


def convert_for_assignment(value: Expr, type: Type) -> Expr:
    """Convert `value` as if by assignment to an object of `type`."""
    if value.type is type or value.type == type or isinstance(value, tree.Unsupported):
        return value
    if isinstance(value, tree.StringLiteral) and isinstance(type, Array):
        return tree.StringLiteral(type, value.span, value.value[: type.length])
    if isinstance(type, Vector) and isinstance(value.type, Scalar):
        value = convert_for_assignment(value, type.element)
    return cast_implicitly(value, type)


@dataclass(slots=True)
class _Subobject:
    type: Type
    offset: int
    bits: tuple[int, int] | None = None
    position: int = 0  # of the next subobject to initialize

    def take_next(self) -> "_Subobject | None":
        type, position = self.type, self.position
        self.position += 1
        if isinstance(type, Record):
            if position >= len(type.fields):
                return None
            if type.is_union:
                self.position = len(type.fields)
            field = type.fields[position]
            return _Subobject(field.type, self.offset + field.offset, field.bits)
        if isinstance(type, Array | Vector):
            if position >= (type.width if isinstance(type, Vector) else type.length or 0):
                return None
            return _Subobject(type.element, self.offset + position * type.element.size)
        return _Subobject(type, self.offset, self.bits) if position == 0 else None

    def is_initialized_by(self, value: Expr) -> bool:
        """False if `value` initializes the first subobject instead, through brace elision."""
        if isinstance(value, tree.Unsupported):
            return True
        if isinstance(self.type, Array):
            return isinstance(value, tree.StringLiteral) and isinstance(self.type.element, Scalar)
        return not isinstance(self.type, Record) or value.type is self.type

    def get_bit_range(self) -> tuple[int, int]:
        first, width = self.bits or (0, self.type.size * 8)
        return self.offset * 8 + first, self.offset * 8 + first + width


class InitializerDecoder:
    """Flattens one initializer list into leaves with byte offsets."""

    def __init__(self, sources: SourceManager, decode_expression: Callable[[Cursor], Expr]) -> None:
        self._sources = sources
        self._decode_expression = decode_expression
        self._items: list[InitializerItem | None] = []  # in source order; None once overridden
        self._by_start: list[tuple[int, int]] = []  # the first bit and the index of each live item, sorted
        self._union_members: dict[tuple[Record, int], int] = {}  # the active member of each union, by offset
        self._has_flexible_member = False

    def decode_list(self, braces: Cursor, type: Type) -> Expr:
        self._fill_object(_Subobject(type, 0), braces)
        span = self._sources.get_extent(braces)
        if self._has_flexible_member:
            return tree.Unsupported(type, span, "an initializer for a flexible array member")
        items = list(filter(None, self._items))
        if items and not isinstance(type, Array | Record | Vector):
            return items[0].value
        return tree.InitializerList(type, span, items)

    def _fill_object(self, root: _Subobject, braces: Cursor) -> None:
        path = [root]  # from the object of these braces down to the current object
        for entry in braces.children:
            if (
                entry.kind == cursor_kinds.UNEXPOSED_EXPRESSION
                and ast_memory_layout.get_expression_class(entry) == ast_memory_layout.DESIGNATED
            ):
                *designators, entry = entry.children
                if not self._apply_designators(path, designators):
                    continue
            if entry.kind == cursor_kinds.INITIALIZER_LIST:
                if subobject := self._find_next_subobject(path):
                    self._clear_subobject(subobject)
                    self._fill_object(subobject, entry)
                continue
            value = self._decode_expression(entry)
            if isinstance(value, tree.StringLiteral) and root.position == 0 and root.is_initialized_by(value):
                self._store_item(root, value)  # char text[] = {"abc"}
                return
            while subobject := self._find_next_subobject(path):
                if subobject.is_initialized_by(value):
                    self._store_item(subobject, value)
                    break
                path.append(subobject)

    def _find_next_subobject(self, path: list[_Subobject]) -> _Subobject | None:
        """The next subobject to initialize. None for an excess initializer, which clang warns about."""
        while (subobject := self._enter_subobject(path[-1])) is None and len(path) > 1:
            path.pop()
        return subobject

    def _enter_subobject(self, parent: _Subobject) -> _Subobject | None:
        position = parent.position
        subobject = parent.take_next()
        if subobject is None:
            return None
        if isinstance(parent.type, Record):
            self._has_flexible_member |= isinstance(subobject.type, Array) and subobject.type.length is None
            key = parent.type, parent.offset
            if parent.type.is_union and self._union_members.setdefault(key, position) != position:
                self._union_members[key] = position
                self._clear_subobject(parent)
        return subobject

    def _apply_designators(self, path: list[_Subobject], designators: list[Cursor]) -> bool:
        """Make the designated subobject the next one. Return False if it does not exist."""
        del path[1:]
        entered = False
        for designator in designators:
            name = cursors.get_name(designator) if designator.kind == cursor_kinds.MEMBER_REFERENCE else None
            if name == "":
                continue  # an anonymous member, which `find_field_path` covers
            if entered and not self._push_subobject(path):
                return False
            entered = True
            if name is None:
                index = cursors.evaluate_constant(designator)
                if not isinstance(index, int) or index < 0:
                    return False
                path[-1].position = index
                continue
            record = path[-1].type
            if not isinstance(record, Record) or not (fields := find_field_path(record, name)):
                return False
            for field in fields:
                assert isinstance(path[-1].type, Record)
                path[-1].position = path[-1].type.fields.index(field)
                if not field.name:
                    self._push_subobject(path)
        return entered

    def _push_subobject(self, path: list[_Subobject]) -> bool:
        if subobject := self._enter_subobject(path[-1]):
            path.append(subobject)
        return subobject is not None

    def _store_item(self, subobject: _Subobject, value: Expr) -> None:
        self._clear_subobject(subobject)
        bisect.insort(self._by_start, (subobject.get_bit_range()[0], len(self._items)))
        self._items.append(
            InitializerItem(subobject.offset, convert_for_assignment(value, subobject.type), subobject.bits)
        )

    def _clear_subobject(self, subobject: _Subobject) -> None:
        """Discard the earlier initializers within `subobject`."""
        first, last = (bisect.bisect_left(self._by_start, (bit, 0)) for bit in subobject.get_bit_range())
        kept = []
        for start, index in self._by_start[first:last]:
            if (item := self._items[index]) and item.value.type.size > subobject.type.size:
                kept.append((start, index))
            else:
                self._items[index] = None
        self._by_start[first:last] = kept
