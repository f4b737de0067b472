"""Backward slices: the transitive operands of a set of values."""

from collections.abc import Callable, Iterable

from rsfront.ir.nodes import Value


def get_pure_operands(value: Value) -> tuple[Value, ...]:
    return value.op.args if value.op and value.op.opcode.is_pure else ()


def find_backward_slice(
    roots: Iterable[Value], get_operands: Callable[[Value], Iterable[Value]] = get_pure_operands
) -> set[Value]:
    """The transitive closure of `roots` under `get_operands`."""
    pending, visited = list(roots), set()
    while pending:
        if (value := pending.pop()) not in visited:
            visited.add(value)
            pending += get_operands(value)
    return visited
