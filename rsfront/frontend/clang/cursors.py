"""Accessors for the children, names and constant values of cursors."""

from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import cursor_kinds
from rsfront.frontend.clang.bindings import Cursor
from rsfront.support.recursion_limit import MAX_DEPTH

_INTEGER, _FLOATING = 1, 2  # CXEvalResultKind


class NestingTooDeepError(Exception):
    """A subtree is deeper than `MAX_DEPTH`. `leaf` is a cursor beyond that depth."""

    def __init__(self, leaf: Cursor) -> None:
        self.leaf = leaf


def _collect_cursors(function: object, root: Cursor | clang.CXType) -> list[Cursor]:
    cursors: list[Cursor] = []

    def append_cursor(cursor: Cursor, *_: object) -> int:
        cursors.append(cursor)
        return clang.CONTINUE

    clang.run_visitor(function, root, append_cursor)
    return cursors


def list_children(parent: Cursor) -> list[Cursor]:
    return _collect_cursors(clang.visitChildren, parent)


def list_fields(record: clang.CXType) -> list[Cursor]:
    return _collect_cursors(clang.visitFields, record)


def load_subtree(root: Cursor) -> Cursor:
    """Set `children` on `root` and all its descendants, in one traversal. Raises `NestingTooDeepError`."""
    edges: list[tuple[Cursor, Cursor]] = []
    add_edge = edges.append

    # An exception here would not stop clang, so the visitor only records the edges.
    def visit_child(child: Cursor, parent: Cursor, _data: None) -> int:
        add_edge((child, parent))
        return clang.RECURSE

    clang.run_visitor(clang.visitChildren, root, visit_child)

    # A declaration's `node` is only a flag.
    key = root.node if root.node > 1 else root.decl
    siblings = root.children = []
    depth = 0
    ancestors: list[tuple[int, list[Cursor], int]] = []
    deep_cursor = None
    for child, parent in edges:
        parent_key = parent.node
        if parent_key <= 1:
            parent_key = parent.decl
        while key != parent_key:
            if deep_cursor:
                raise NestingTooDeepError(deep_cursor)
            key, siblings, depth = ancestors.pop()
        child_key = child.node
        if child_key <= 1:
            child_key = child.decl
        if child_key == key:  # a constant expression is visited as its own child
            continue
        siblings.append(child)
        ancestors.append((key, siblings, depth))
        key = child_key
        siblings = child.children = []
        if child.kind != cursor_kinds.CASE:  # the decoder flattens consecutive cases
            depth += 1
            if depth > MAX_DEPTH:
                deep_cursor = child
    if deep_cursor:
        raise NestingTooDeepError(deep_cursor)
    return root


def get_name(cursor: Cursor) -> str:
    """The spelling, or "" for an anonymous entity, which clang describes in parentheses."""
    spelling = clang.take_text(clang.getCursorSpelling(cursor))
    return "" if "(" in spelling else spelling


def evaluate_constant(expression: Cursor, *, unsigned: bool = False) -> int | float | None:
    """The value of a scalar expression, if clang can fold it. Side effects are ignored."""
    result = clang.evaluateCursor(expression)
    if not result:
        return None
    value: int | float | None = None
    kind = clang.getEvalResultKind(result)
    if kind == _INTEGER:
        value = (
            clang.getEvalResultAsLongLong(result) % 2**64
            if unsigned
            else clang.getEvalResultAsLongLong(result)
        )
    elif kind == _FLOATING:
        value = clang.getEvalResultAsDouble(result)
    clang.disposeEvalResult(result)
    return value
