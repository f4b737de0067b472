"""C types as RenderScript lays them out: canonical, 64-bit, and without qualifiers.

`str(type)` is the type in script syntax. An enum is its underlying integer, and
`long long` is `long`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

HANDLE_NAMES = frozenset(
    {"rs_allocation", "rs_element", "rs_type", "rs_sampler", "rs_script", "rs_mesh", "rs_font"}
    | {f"rs_program_{stage}" for stage in ("fragment", "vertex", "raster", "store")}
)
MATRIX_NAMES = frozenset({"rs_matrix2x2", "rs_matrix3x3", "rs_matrix4x4"})


class Type:
    @property
    def size(self) -> int:
        """The size in bytes; 0 if the type has no fixed size."""
        return 0

    @property
    def align(self) -> int:
        return self.size or 1


@dataclass(frozen=True)
class Opaque(Type):
    """`void`, or a type that the compiler does not support, such as `long double`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    name: str
    kind: Literal["b", "i", "u", "f"]  # as in `numpy.dtype.kind`
    bits: int

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def limits(self) -> tuple[int, int]:
        """The minimum and maximum value of an integer or a bool."""
        minimum = -(1 << self.bits - 1) if self.kind == "i" else 0
        return minimum, 1 if self.kind == "b" else minimum + (1 << self.bits) - 1

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Vector(Type):
    element: Scalar
    width: int

    @property
    def size(self) -> int:
        return self.element.size * (4 if self.width == 3 else self.width)

    def __str__(self) -> str:
        return f"{self.element}{self.width}"


@dataclass(frozen=True)
class Pointer(Type):
    target: Type
    const: bool = False  # of the target

    @property
    def size(self) -> int:
        return 8

    def __str__(self) -> str:
        return f"{'const ' * self.const}{self.target} *"


@dataclass(frozen=True)
class Array(Type):
    element: Type
    length: int | None  # None: `[]`

    @property
    def size(self) -> int:
        return self.element.size * (self.length or 0)

    @property
    def align(self) -> int:
        return self.element.align

    def __str__(self) -> str:
        name, bracket, inner = str(self.element).partition("[")
        return f"{name}[{'' if self.length is None else self.length}]{bracket}{inner}"


@dataclass(frozen=True, eq=False)
class VariableArray(Type):
    """A variable-length array type. There is one object per array bound in the source."""

    element: Type

    @property
    def align(self) -> int:
        return self.element.align

    def __str__(self) -> str:
        return f"{self.element}[*]"


@dataclass(frozen=True)
class FunctionType(Type):
    result: Type
    parameters: tuple[Type, ...]
    variadic: bool = False

    def __str__(self) -> str:
        return f"{self.result} ({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True, eq=False)
class Field:
    name: str  # empty for an anonymous struct or union
    type: Type
    offset: int  # bytes; for a bit-field, of the byte that holds its lowest bit
    bits: tuple[int, int] | None = None  # for a bit-field: its first bit in that byte, and its width


@dataclass(eq=False)
class Record(Type):
    """A struct or union. Object handles and matrices are the prelude's structs."""

    name: str  # the tag, else the typedef name, else empty
    is_union: bool = False
    tagged: bool = True
    complete: bool = True
    fields: list[Field] = field(default_factory=list, repr=False)
    layout: tuple[int, int] = (0, 1)  # size and alignment

    @property
    def size(self) -> int:
        return self.layout[0]

    @property
    def align(self) -> int:
        return self.layout[1]

    def __str__(self) -> str:
        if not self.tagged and self.name:
            return self.name
        return f"{'union' if self.is_union else 'struct'} {self.name or '(unnamed)'}"


def is_handle(type: Type) -> bool:
    return isinstance(type, Record) and type.name in HANDLE_NAMES


def is_matrix(type: Type) -> bool:
    return isinstance(type, Record) and type.name in MATRIX_NAMES


def is_struct(type: Type) -> bool:
    """Whether this is an ordinary struct or union."""
    return isinstance(type, Record) and not is_handle(type) and not is_matrix(type)


def get_lane_type(type: Type) -> Type:
    """Return the element type of a vector, or any other type unchanged."""
    return type.element if isinstance(type, Vector) else type


VOID = Opaque("void")
BOOL = Scalar("bool", "b", 8)
CHAR = Scalar("char", "i", 8)
UCHAR = Scalar("uchar", "u", 8)
SHORT = Scalar("short", "i", 16)
USHORT = Scalar("ushort", "u", 16)
INT = Scalar("int", "i", 32)
UINT = Scalar("uint", "u", 32)
LONG = Scalar("long", "i", 64)
ULONG = Scalar("ulong", "u", 64)
HALF = Scalar("half", "f", 16)
BFLOAT16 = Scalar("bfloat16", "f", 16)  # only in `.cu` files
FLOAT = Scalar("float", "f", 32)
DOUBLE = Scalar("double", "f", 64)
SCALARS = {t.name: t for t in (BOOL, CHAR, UCHAR, SHORT, USHORT, INT, UINT, LONG, ULONG, HALF, FLOAT, DOUBLE)}
