"""Decodes expression cursors into syntax trees. Requires `cursors.load_subtree` to have run."""

import abc
import codecs
from collections.abc import Callable
from typing import Any

from rsfront.frontend.clang import ast_memory_layout, cursor_kinds, cursors
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.c_types import TypeConverter, find_field_path
from rsfront.frontend.clang.source_locations import SourceManager
from rsfront.frontend.messages.translate import RecoveryExpr
from rsfront.frontend.renderscript.double_overloads import DoubleResolver
from rsfront.frontend.renderscript.double_retyping import cast_implicitly, is_provisional
from rsfront.frontend.renderscript.initializers import InitializerDecoder, convert_for_assignment
from rsfront.language import types
from rsfront.language.types import Array, Field, FunctionType, Pointer, Record, Type, VariableArray, Vector
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr

# By CXBinaryOperatorKind and CXUnaryOperatorKind.
_BINARY = dict(enumerate((*"*/%+-", "<<", ">>", "<=>", *"<>", "<=", ">=", "==", "!=", *"&^|", "&&", "||"), 3))
_BINARY[33] = ","
_ASSIGNMENTS = dict(enumerate(("", *"*/%+-", "<<", ">>", *"&^|"), 22))
_UNARY = dict(enumerate("&*+-~!", 5))
_INCREMENTS = {1: (1, True), 2: (-1, True), 3: (1, False), 4: (-1, False)}
_EXTENSION = 13
# These may decode to their operand, which must not be resolved twice.
_TRANSPARENT = (cursor_kinds.PARENTHESES, cursor_kinds.UNEXPOSED_EXPRESSION)

_LANES = {name: lane for names in ("xyzw", "rgba") for lane, name in enumerate(names)}
_UNSUPPORTED = {
    cursor_kinds.LABEL_ADDRESS: "the address of a label",
    cursor_kinds.GENERIC_SELECTION: "`_Generic`",
}
INVALID_EXPRESSION = "an expression with an error"


def _parse_accessor(accessor: str, width: int) -> tuple[int, ...]:
    half = (width + 1) // 2
    if accessor in ("lo", "hi"):
        return tuple(range(half) if accessor == "lo" else range(half, 2 * half))
    if accessor in ("even", "odd"):
        return tuple(range(accessor == "odd", 2 * half, 2))
    if accessor[0] in "sS":
        return tuple(int(digit, 16) for digit in accessor[1:])
    return tuple(_LANES[name] for name in accessor)


def _dereference_base(base: Expr) -> Expr:
    """The object that the left operand of `.` or `->` denotes."""
    return tree.UnaryExpr(base.type.target, base.span, "*", base) if isinstance(base.type, Pointer) else base


class ExpressionDecoder(abc.ABC):
    """Decodes expressions. Subclasses supply declarations and statements."""

    def __init__(self, sources: SourceManager, doubles: DoubleResolver | None) -> None:
        self.sources = sources
        self.doubles = doubles  # None in the library
        self.types = TypeConverter(sources)
        self.recoveries: list[RecoveryExpr] = []  # inner ones first
        self._get_type = self.types.get_expression_type
        self._get_span = sources.get_extent

    @abc.abstractmethod
    def get_entity(self, declaration: Cursor) -> tree.VariableDecl | tree.FunctionDecl | int | None:
        """The entity that `declaration` declares. An enumerator is represented by its value."""

    @abc.abstractmethod
    def decode_block(self, cursor: Cursor) -> tree.Block: ...

    def decode_expression(self, cursor: Cursor) -> Expr:
        node = _DECODERS.get(cursor.kind, ExpressionDecoder._decode_other)(self, cursor)
        return (
            self.doubles.resolve_expression(node)
            if self.doubles and cursor.kind not in _TRANSPARENT
            else node
        )

    def resolve_stored(self, value: Expr) -> Expr:
        return self.doubles.resolve_stored(value) if self.doubles else value

    def is_mistyped(self, cursor: Cursor) -> bool:
        """Whether `cursor` is an expression that is `double`, though clang gave it another type."""
        return (
            bool(self.doubles)
            and cursor.kind in cursor_kinds.EXPRESSIONS
            and is_provisional(self.decode_expression(cursor))
        )

    def decode_array_bounds(self, type: Type, owner: Cursor) -> list[tuple[VariableArray, Expr]]:
        """The unevaluated variable-length bounds in `type`, which `owner` declares or casts to."""
        bounds = []
        while self.types.bounds and isinstance(type, Pointer | Array | VariableArray):
            if isinstance(type, VariableArray) and (node := self.types.bounds.pop(type, 0)):
                # The bound is a child, unless clang has since wrapped it in an implicit cast.
                cursor = next((child for child in owner.children if child.node == node), None)
                wrapper = Cursor(cursor_kinds.UNEXPOSED_EXPRESSION, 0, owner.decl, node, owner.unit)
                if (
                    cursor
                    or ast_memory_layout.get_expression_class(wrapper) == ast_memory_layout.IMPLICIT_CAST
                ):
                    bounds.append((type, self.decode_expression(cursor or cursors.load_subtree(wrapper))))
            type = type.target if isinstance(type, Pointer) else type.element
        return bounds

    def _prepend_array_bounds(self, value: Expr, type: Type, owner: Cursor) -> Expr:
        if not self.types.bounds or not (bounds := self.decode_array_bounds(type, owner)):
            return value
        statements = [tree.ArrayBounds(value.span, bounds), tree.ExprStatement(value.span, value)]
        return tree.StatementExpr(value.type, value.span, tree.Block(value.span, statements))

    def _mark_unsupported(self, cursor: Cursor, description: str) -> Expr:
        return tree.Unsupported(self._get_type(cursor), self._get_span(cursor), description)

    def _decode_other(self, cursor: Cursor) -> Expr:
        return self._mark_unsupported(cursor, _UNSUPPORTED.get(cursor.kind, "this kind of expression"))

    def _decode_unexposed(self, cursor: Cursor) -> Expr:
        node_class = ast_memory_layout.get_expression_class(cursor)
        if node_class == ast_memory_layout.IMPLICIT_CAST:
            return cast_implicitly(self.decode_expression(cursor.children[0]), self._get_type(cursor))
        if node_class == ast_memory_layout.SWIZZLE:
            return self._decode_swizzle(cursor)
        if node_class == ast_memory_layout.PREDEFINED and cursor.children:
            return self.decode_expression(cursor.children[0])
        if node_class == ast_memory_layout.RECOVERY:
            placeholder = self._mark_unsupported(cursor, INVALID_EXPRESSION)
            self.recoveries.append(
                RecoveryExpr(placeholder.span, [self.decode_expression(child) for child in cursor.children])
            )
            return placeholder
        # `offsetof` and similar builtins, which fold only if their value is constant.
        if self._get_type(cursor) in (types.ULONG, types.INT) and node_class != ast_memory_layout.DESIGNATED:
            return self._decode_constant(cursor)
        return self._decode_other(cursor)

    def _decode_constant(self, cursor: Cursor) -> Expr:
        type = self._get_type(cursor)
        value = cursors.evaluate_constant(cursor, unsigned=type is types.ULONG)
        return (
            self._decode_other(cursor) if value is None else tree.Literal(type, self._get_span(cursor), value)
        )

    def _decode_string(self, cursor: Cursor) -> Expr:
        type = self._get_type(cursor)
        if not isinstance(type, Array) or type.element.size != 1:
            return self._mark_unsupported(cursor, "a wide string")
        # Clang spells the concatenated literal in ASCII, with escapes that mean the same in Python.
        spelling = clang.take_bytes(clang.getCursorSpelling(cursor))
        escaped = spelling[spelling.index(b'"') + 1 : -1]
        value = codecs.unicode_escape_decode(escaped)[0].encode("latin-1")
        return tree.StringLiteral(type, self._get_span(cursor), value[: type.length])

    def _decode_name(self, cursor: Cursor) -> Expr:
        entity = self.get_entity(clang.getCursorReferenced(cursor))
        if isinstance(entity, tree.VariableDecl):
            return tree.Name(self._get_type(cursor), self._get_span(cursor), entity)
        if isinstance(entity, tree.FunctionDecl):
            return tree.FunctionName(entity.type, self._get_span(cursor), entity)
        if entity is None:
            return self._mark_unsupported(cursor, INVALID_EXPRESSION)
        return tree.Literal(self._get_type(cursor), self._get_span(cursor), entity)

    def _decode_parentheses(self, cursor: Cursor) -> Expr:
        return self.decode_expression(cursor.children[0])

    def _decode_cast(self, cursor: Cursor) -> Expr:
        type = self._get_type(cursor)
        cast = tree.Cast(type, self._get_span(cursor), self.decode_expression(cursor.children[-1]), True)
        return self._prepend_array_bounds(cast, type, cursor)

    def _decode_unary(self, cursor: Cursor) -> Expr:
        op = clang.getCursorUnaryOperatorKind(cursor)
        operand = self.decode_expression(cursor.children[0])
        if op in _UNARY:
            return tree.UnaryExpr(self._get_type(cursor), self._get_span(cursor), _UNARY[op], operand)
        if op in _INCREMENTS:
            return tree.IncrementExpr(
                self._get_type(cursor), self._get_span(cursor), operand, *_INCREMENTS[op]
            )
        return operand if op == _EXTENSION else self._mark_unsupported(cursor, "complex arithmetic")

    def _decode_binary(self, cursor: Cursor) -> Expr:
        op = clang.getCursorBinaryOperatorKind(cursor)
        left, right = self.decode_expression(cursor.children[0]), self.decode_expression(cursor.children[1])
        if op in _BINARY:
            return tree.BinaryExpr(self._get_type(cursor), self._get_span(cursor), _BINARY[op], left, right)
        return tree.Assign(self._get_type(cursor), self._get_span(cursor), _ASSIGNMENTS[op], left, right)

    def _decode_conditional(self, cursor: Cursor) -> Expr:
        operands = [self.decode_expression(child) for child in cursor.children]
        return tree.Conditional(self._get_type(cursor), self._get_span(cursor), *operands)

    def _decode_call(self, cursor: Cursor) -> Expr:
        callee, *arguments = [self.decode_expression(child) for child in cursor.children]
        # `f`, `&f` and `*f` all call f; `*p` calls p.
        while isinstance(callee, tree.Cast | tree.UnaryExpr):
            if isinstance(callee.type, FunctionType):
                callee = callee.operand
            elif isinstance(callee.operand.type, FunctionType):
                if isinstance(callee, tree.Cast) and callee.explicit:
                    break
                callee = callee.operand
            elif isinstance(callee.operand, tree.FunctionName):
                callee = callee.operand
            else:
                break
        if isinstance(callee, tree.FunctionName) and not callee.function.builtin:
            # Clang neither counts nor converts the arguments of a call that sees no prototype.
            signature = callee.function.type
            if len(arguments) == len(signature.parameters):
                arguments = list(map(convert_for_assignment, arguments, signature.parameters))
            elif callee.function.decode_body and not signature.variadic:
                return self._mark_unsupported(cursor, "a call with the wrong number of arguments")
        return tree.CallExpr(self._get_type(cursor), self._get_span(cursor), callee, arguments)

    def _decode_member(self, cursor: Cursor) -> Expr:
        base = _dereference_base(self.decode_expression(cursor.children[0]))
        name = cursors.get_name(cursor)
        if not name:
            return base  # a step through an anonymous member
        path = find_field_path(base.type, name) if isinstance(base.type, Record) else []
        if not path:
            return self._mark_unsupported(cursor, INVALID_EXPRESSION)
        field = path[-1]
        if len(path) > 1:
            field = Field(name, field.type, sum(step.offset for step in path), field.bits)
        return tree.Member(field.type, self._get_span(cursor), base, field)

    def _decode_swizzle(self, cursor: Cursor) -> Expr:
        base = _dereference_base(self.decode_expression(cursor.children[0]))
        if not isinstance(base.type, Vector):
            return self._mark_unsupported(cursor, f"a vector of type `{base.type}`")
        accessor, _, _ = self.sources.ast.get_spelled_token(ast_memory_layout.get_accessor_location(cursor))
        return tree.Swizzle(
            self._get_type(cursor), self._get_span(cursor), base, _parse_accessor(accessor, base.type.width)
        )

    def _decode_subscript(self, cursor: Cursor) -> Expr:
        base, index = self.decode_expression(cursor.children[0]), self.decode_expression(cursor.children[1])
        if isinstance(index.type, Pointer | Vector):
            base, index = index, base
        return tree.SubscriptExpr(self._get_type(cursor), self._get_span(cursor), base, index)

    def _decode_list(self, cursor: Cursor) -> Expr:
        return self.decode_initializer(cursor, self._get_type(cursor))

    def decode_initializer(self, cursor: Cursor, type: Type) -> Expr:
        if cursor.kind == cursor_kinds.INITIALIZER_LIST:
            return self.resolve_stored(
                InitializerDecoder(self.sources, self.decode_expression).decode_list(cursor, type)
            )
        return self.resolve_stored(self.decode_expression(cursor))

    def _decode_compound_literal(self, cursor: Cursor) -> Expr:
        type = self._get_type(cursor)
        literal = tree.CompoundLiteral(
            type, self._get_span(cursor), self.decode_initializer(cursor.children[-1], type)
        )
        return self._prepend_array_bounds(literal, type, cursor)

    def _decode_sizeof(self, cursor: Cursor) -> Expr:
        size = self._decode_constant(cursor)
        if isinstance(size, tree.Literal):
            if cursor.children and self.is_mistyped(cursor.children[0]):
                size.value = types.DOUBLE.size
            return size
        operand_type = self.types.convert_node(ast_memory_layout.get_sizeof_operand(cursor))
        if not isinstance(operand_type, Array | VariableArray):
            return self._mark_unsupported(cursor, INVALID_EXPRESSION)
        return self._prepend_array_bounds(
            tree.SizeOf(size.type, size.span, operand_type), operand_type, cursor
        )

    def _decode_statement_expression(self, cursor: Cursor) -> Expr:
        return tree.StatementExpr(
            self._get_type(cursor), self._get_span(cursor), self.decode_block(cursor.children[0])
        )


_DECODERS: dict[int, Callable[[Any, Cursor], Expr]] = {
    cursor_kinds.UNEXPOSED_EXPRESSION: ExpressionDecoder._decode_unexposed,
    cursor_kinds.NAME: ExpressionDecoder._decode_name,
    cursor_kinds.MEMBER: ExpressionDecoder._decode_member,
    cursor_kinds.CALL: ExpressionDecoder._decode_call,
    cursor_kinds.INTEGER: ExpressionDecoder._decode_constant,
    cursor_kinds.FLOATING: ExpressionDecoder._decode_constant,
    cursor_kinds.CHARACTER: ExpressionDecoder._decode_constant,
    cursor_kinds.STRING: ExpressionDecoder._decode_string,
    cursor_kinds.PARENTHESES: ExpressionDecoder._decode_parentheses,
    cursor_kinds.UNARY: ExpressionDecoder._decode_unary,
    cursor_kinds.SUBSCRIPT: ExpressionDecoder._decode_subscript,
    cursor_kinds.BINARY: ExpressionDecoder._decode_binary,
    cursor_kinds.COMPOUND_ASSIGNMENT: ExpressionDecoder._decode_binary,
    cursor_kinds.CONDITIONAL: ExpressionDecoder._decode_conditional,
    cursor_kinds.CAST: ExpressionDecoder._decode_cast,
    cursor_kinds.COMPOUND_LITERAL: ExpressionDecoder._decode_compound_literal,
    cursor_kinds.INITIALIZER_LIST: ExpressionDecoder._decode_list,
    cursor_kinds.STATEMENT_EXPRESSION: ExpressionDecoder._decode_statement_expression,
    cursor_kinds.SIZEOF: ExpressionDecoder._decode_sizeof,
}
