"""Rewrites a function body to remove `goto` and any `case` that is nested in another statement.

A jump stores its label's number in a target variable. While that is nonzero, only statements that contain
the label are entered, and the body restarts until the label is reached. Labels are numbered in source order,
so containment is a single range test.
"""

from rsfront.language.types import INT
from rsfront.lower.context import raise_error
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, Statement
from rsfront.syntax.walk import list_children


def eliminate_gotos(body: tree.Block) -> tuple[tree.Block, tree.VariableDecl]:
    """Returns the new body and its target variable. The caller must hoist all local declarations."""
    rewriter = _GotoEliminator(body)
    restart_loop = tree.Loop(
        body.span, rewriter.target, None, rewriter.rewrite_block([body]), test_first=False
    )
    return tree.Block(body.span, [restart_loop]), rewriter.target.variable


def _find_labels(statement: Statement, enter_switches: bool = True) -> list[tree.LabelStatement | tree.Case]:
    if isinstance(statement, tree.LabelStatement | tree.Case):
        return [statement]
    if isinstance(statement, tree.Switch) and not enter_switches:
        return []
    inner = (child for child in list_children(statement) if isinstance(child, Statement))
    return [label for child in inner for label in _find_labels(child, enter_switches)]


class _GotoEliminator:
    def __init__(self, body: tree.Block) -> None:
        self._span = body.span
        self._numbers: dict[object, int] = {}
        self.target = tree.Name(INT, body.span, tree.VariableDecl("seeking", INT, body.span))
        for count, label in enumerate(_find_labels(body), 1):
            if self._get_label_id(label) != count:  # as `__label__` allows
                raise_error(
                    "unsupported", "two labels with the same name cannot run", label.span, "rename one"
                )

    def _make_literal(self, number: int) -> Expr:
        return tree.Literal(INT, self._span, number)

    def _get_label_id(self, target: str | Statement) -> int:
        key = target.name if isinstance(target, tree.LabelStatement) else target
        return self._numbers.setdefault(key, len(self._numbers) + 1)

    def _make_binary(self, op: str, left: Expr, right: Expr) -> Expr:
        return tree.BinaryExpr(INT, self._span, op, left, right)

    def _set_target(self, number: int) -> Statement:
        return tree.ExprStatement(
            self._span, tree.Assign(INT, self._span, "", self.target, self._make_literal(number))
        )

    def _has_target(self, statement: Statement) -> Expr:
        numbers = [self._get_label_id(label) for label in _find_labels(statement)]
        if not numbers:
            return self._make_literal(0)
        first, last = self._make_literal(numbers[0]), self._make_literal(numbers[-1])
        if len(numbers) == 1:
            return self._make_binary("==", self.target, first)
        return self._make_binary(
            "&", self._make_binary("<=", first, self.target), self._make_binary("<=", self.target, last)
        )

    def rewrite_block(self, statements: list[Statement]) -> tree.Block:
        running = self._make_binary("==", self.target, self._make_literal(0))
        guarded: list[Statement] = [
            tree.If(
                node.span,
                self._make_binary("|", running, self._has_target(node)),
                self._rewrite_node(node),
                None,
            )
            for node in statements
        ]
        return tree.Block(self._span, guarded)

    def _rewrite_node(self, node: Statement) -> Statement:
        match node:
            case tree.LabelStatement() | tree.Case():
                return self._set_target(0)
            case tree.Goto():
                return self._set_target(self._get_label_id(node.label))
            case tree.Block():
                return self.rewrite_block(node.statements)
            case tree.If():
                truth = self._make_binary("&&", self._make_literal(1), node.condition)
                condition = tree.Conditional(INT, node.span, self.target, self._has_target(node.then), truth)
                otherwise = node.otherwise and self.rewrite_block([node.otherwise])
                return tree.If(node.span, condition, self.rewrite_block([node.then]), otherwise)
            case tree.Loop():
                body = self.rewrite_block([node.body])
                body.statements.append(tree.If(node.span, self.target, tree.Break(node.span), None))
                loop_condition = node.condition and self._make_binary("||", self.target, node.condition)
                return tree.Loop(node.span, loop_condition, node.step, body, node.test_first)
            case tree.Switch():
                return self._rewrite_switch(node)
        return node

    def _rewrite_switch(self, node: tree.Switch) -> Statement:
        """Splits a switch in two: one that sets the target, and one around the body as a `break` target."""
        end = tree.Case(node.span, None)
        cases = [label for label in _find_labels(node.body, False) if isinstance(label, tree.Case)]
        if all(case.values for case in cases):
            cases.append(end)
        jumps: list[Statement] = []
        for case in cases:
            jumps += case, self._set_target(self._get_label_id(case)), tree.Break(node.span)
        dispatch = tree.Switch(node.span, node.value, tree.Block(node.span, jumps))
        body = tree.Block(node.span, [tree.Case(node.span, None), self.rewrite_block([node.body, end])])
        guard = tree.If(
            node.span, self._make_binary("==", self.target, self._make_literal(0)), dispatch, None
        )
        return tree.Block(node.span, [guard, tree.Switch(node.span, self._make_literal(0), body)])
