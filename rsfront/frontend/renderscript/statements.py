"""Decodes statement cursors into syntax trees. Requires `cursors.load_subtree` to have run."""

import abc

from rsfront.frontend.clang import ast_memory_layout, cursor_kinds, cursors
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.renderscript.expressions import INVALID_EXPRESSION, ExpressionDecoder
from rsfront.language import types
from rsfront.syntax import tree
from rsfront.syntax.tree import Statement

_LABEL_KINDS = cursor_kinds.CASE, cursor_kinds.DEFAULT, cursor_kinds.LABEL
_UNSUPPORTED = {cursor_kinds.ASSEMBLY: "inline assembly", cursor_kinds.COMPUTED_GOTO: "a computed `goto`"}


class StatementDecoder(ExpressionDecoder):
    """Decodes statements. A subclass supplies declarations."""

    @abc.abstractmethod
    def decode_declaration(self, declaration: Cursor) -> list[Statement]:
        """The statements that a block-scope declaration executes."""

    def decode_block(self, cursor: Cursor) -> tree.Block:
        statements: list[Statement] = []
        for child in cursor.children if cursor.kind == cursor_kinds.BLOCK else [cursor]:
            self._append_statements(child, statements)
        return tree.Block(self._get_span(cursor), statements)

    def _decode_substatement(self, cursor: Cursor) -> Statement:
        block = self.decode_block(cursor)
        return (
            block.statements[0] if cursor.kind != cursor_kinds.BLOCK and len(block.statements) == 1 else block
        )

    def _append_statements(self, cursor: Cursor, statements: list[Statement]) -> None:
        while cursor.kind in _LABEL_KINDS and cursor.children:
            statements.append(self._decode_label(cursor))
            cursor = cursor.children[-1]
        kind = cursor.kind
        if kind in cursor_kinds.EXPRESSIONS:
            value = self.decode_expression(cursor)
            statements.append(tree.ExprStatement(value.span, value))
        elif kind == cursor_kinds.DECLARATIONS:
            for declaration in cursor.children:
                statements += self.decode_declaration(declaration)
        elif kind == cursor_kinds.UNEXPOSED_STATEMENT and cursor.children:
            self._append_statements(
                cursor.children[-1], statements
            )  # it has an attribute, such as `#pragma unroll`
        elif kind != cursor_kinds.EMPTY:
            statements.append(self._decode_control_flow(cursor))

    def _decode_label(self, cursor: Cursor) -> Statement:
        span = self.sources.get_name_span(cursor)
        if cursor.kind == cursor_kinds.LABEL:
            return tree.LabelStatement(span, cursors.get_name(cursor))
        bounds = [
            int(cursors.evaluate_constant(bound, unsigned=self._get_type(bound) is types.ULONG) or 0)
            for bound in cursor.children[:-1]
        ]
        return tree.Case(span, (bounds[0], bounds[-1]) if bounds else None)

    def _decode_control_flow(self, cursor: Cursor) -> Statement:
        if cursor.kind == cursor_kinds.BLOCK:
            return self.decode_block(cursor)
        span = self._get_span(cursor)
        match cursor.kind, cursor.children:
            case cursor_kinds.IF, [condition, then]:
                return tree.If(span, self.decode_expression(condition), self._decode_substatement(then), None)
            case cursor_kinds.IF, [condition, then, otherwise]:
                return tree.If(
                    span,
                    self.decode_expression(condition),
                    self._decode_substatement(then),
                    self._decode_substatement(otherwise),
                )
            case cursor_kinds.RETURN, values:
                return tree.Return(
                    span, self.resolve_stored(self.decode_expression(values[0])) if values else None
                )
            case cursor_kinds.FOR, _:
                return self._decode_for(cursor)
            case cursor_kinds.WHILE, [condition, body]:
                return tree.Loop(
                    span, self.decode_expression(condition), None, self._decode_substatement(body)
                )
            case cursor_kinds.DO, [body, condition]:
                loop_body = self._decode_substatement(body)
                return tree.Loop(span, self.decode_expression(condition), None, loop_body, test_first=False)
            case cursor_kinds.SWITCH, [value, body]:
                return tree.Switch(span, self.decode_expression(value), self.decode_block(body))
            case cursor_kinds.BREAK, _:
                return tree.Break(span)
            case cursor_kinds.CONTINUE, _:
                return tree.Continue(span)
            case cursor_kinds.GOTO, [label]:
                return tree.Goto(span, cursors.get_name(label))
        description = _UNSUPPORTED.get(cursor.kind, INVALID_EXPRESSION)
        return tree.ExprStatement(span, tree.Unsupported(types.VOID, span, description))

    def _decode_for(self, cursor: Cursor) -> Statement:
        span = self._get_span(cursor)
        init, condition, step, body = ast_memory_layout.get_for_clauses(cursor)
        statements: list[Statement] = []
        if init:
            self._append_statements(init, statements)
        loop = tree.Loop(
            span,
            self.decode_expression(condition) if condition else None,
            self.decode_expression(step) if step else None,
            self._decode_substatement(body) if body else tree.Block(span, []),
        )
        return tree.Block(span, [*statements, loop]) if init else loop
