"""Type and expression queries that several rules share."""

from collections.abc import Iterator

from rsfront.language.types import VOID, Array, Pointer, Record, Type, VariableArray, is_handle, is_struct
from rsfront.syntax import tree


def walk_type(type: Type) -> Iterator[Type]:
    """Yield `type` and every type that it contains by value. Handles and matrices are leaves."""
    pending, seen = [type], set()
    while pending:
        if (member := pending.pop()) in seen:
            continue
        seen.add(member)
        yield member
        if isinstance(member, Array | VariableArray):
            pending.append(member.element)
        elif is_struct(member):
            assert isinstance(member, Record)
            pending += reversed([field.type for field in member.fields])


def find_handle(type: Type) -> Type | None:
    return next(filter(is_handle, walk_type(type)), None)


def strip_pointers(type: Type) -> Type:
    while isinstance(type, Pointer):
        type = type.target
    return type


def is_complete(type: Type) -> bool:
    if isinstance(type, Array):
        return type.length is not None
    return type.complete if isinstance(type, Record) else type != VOID


def is_context(type: Type) -> bool:
    target = type.target if isinstance(type, Pointer) else None
    return isinstance(target, Record) and target.name == "rs_kernel_context_t"


def quote_type(type: Type) -> str:
    """Format a type in backquotes, by its name in scripts."""
    if is_context(type):
        return "`rs_kernel_context`"
    return f"`{type}`".replace("struct rs_", "rs_")


def strip_implicit_casts(value: tree.Expr) -> tree.Expr:
    while isinstance(value, tree.Cast) and not value.explicit:
        value = value.operand
    return value


def get_called_builtin(call: tree.CallExpr) -> tree.FunctionDecl | None:
    return call.direct_callee if call.direct_callee and call.direct_callee.builtin else None
