"""Reads the AST fields that libclang's C API does not expose, directly from clang's memory.

Every dependence on private layout is here. It holds for 64-bit builds of the pinned version,
which `bindings.py` enforces.
"""

import ctypes

from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.bindings import Cursor

if ctypes.sizeof(ctypes.c_void_p) != 8:
    raise ImportError("rsfront requires a 64-bit Python, but this one is 32-bit")

# The whole address space, as an array of 64-bit words.
_WORDS = (ctypes.c_uint64 * 2**57).from_address(0)

# Values of `Stmt::StmtClass` that libclang reports as `UnexposedExpr`.
IMPLICIT_CAST = 77
SWIZZLE = 63
DESIGNATED = 66
PREDEFINED = 19
RECOVERY = 17


def get_expression_class(expression: Cursor) -> int:
    word: int = _WORDS[expression.node >> 3]
    return word & 0xFF


def get_type_node(expression: Cursor) -> int:
    """The node of its type. `getCursorType` would turn a decayed array parameter back into an array."""
    word: int = _WORDS[(expression.node >> 3) + 1]
    return word


def get_accessor_location(swizzle: Cursor) -> int:
    """The raw location of the accessor, such as `xy` in `v.xy`."""
    word: int = _WORDS[(swizzle.node >> 3) + 4]
    return word & 0xFFFFFFFF


def get_for_clauses(loop: Cursor) -> list[Cursor | None]:
    """The init clause, condition, increment and body. An omitted one is None."""
    children = {child.node: child for child in loop.children}
    return [children.get(_WORDS[(loop.node >> 3) + slot]) for slot in (1, 3, 4, 5)]


def get_sizeof_operand(sizeof: Cursor) -> int:
    """The node of the operand's type."""
    operand = _WORDS[(sizeof.node >> 3) + 2]
    if sizeof.children and sizeof.children[-1].node == operand:
        return get_type_node(sizeof.children[-1])
    written_type: int = _WORDS[operand >> 3]
    return written_type


def get_array_bound(array: clang.CXType) -> int:
    """The node of a canonical variable-length array's bound, or 0 for `[*]`."""
    start = (array.node & ~0xF) >> 3
    # The bound follows the element type, whose offset depends on the C++ ABI of the libclang build.
    element = clang.getArrayElementType(array).node
    slot = start + (4 if _WORDS[start + 4] == element else 5)
    bound: int = _WORDS[slot + 1]
    return bound
