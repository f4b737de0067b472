"""Traversal of the syntax tree."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, Statement

Node = Expr | Statement

_CHILD_GETTERS: dict[type, Callable[[Any], Sequence[Node | None]]] = {
    tree.Cast: lambda n: (n.operand,),
    tree.UnaryExpr: lambda n: (n.operand,),
    tree.IncrementExpr: lambda n: (n.target,),
    tree.BinaryExpr: lambda n: (n.left, n.right),
    tree.Assign: lambda n: (n.target, n.value),
    tree.Conditional: lambda n: (n.condition, n.then, n.otherwise),
    tree.CallExpr: lambda n: (n.callee, *n.arguments),
    tree.Member: lambda n: (n.base,),
    tree.Swizzle: lambda n: (n.base,),
    tree.SubscriptExpr: lambda n: (n.base, n.index),
    tree.InitializerList: lambda n: [item.value for item in n.items],
    tree.CompoundLiteral: lambda n: (n.value,),
    tree.StatementExpr: lambda n: (n.block,),
    tree.Block: lambda n: n.statements,
    tree.DeclareStatement: lambda n: (n.variable.initializer,),
    tree.ArrayBounds: lambda n: [length for _, length in n.bounds],
    tree.ExprStatement: lambda n: (n.value,),
    tree.If: lambda n: (n.condition, n.then, n.otherwise),
    tree.Loop: lambda n: (n.condition, n.body, n.step),
    tree.Switch: lambda n: (n.value, n.body),
    tree.Return: lambda n: (n.value,),
}


def list_children(node: Node) -> list[Node]:
    """The direct children of `node`."""
    get_children = _CHILD_GETTERS.get(type(node))
    return [child for child in get_children(node) if child is not None] if get_children else []


def walk_tree(root: Node | None) -> Iterator[Node]:
    """Yield `root` and its descendants in preorder."""
    pending = [root]
    while pending:
        if (node := pending.pop()) is not None:
            yield node
            if get_children := _CHILD_GETTERS.get(type(node)):
                pending += reversed(get_children(node))
