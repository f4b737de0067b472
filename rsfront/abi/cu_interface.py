"""The host interface of a `.cu` file, and the CUDA C++ types that RenderScript lacks."""

import re
from dataclasses import dataclass, field

from rsfront.abi import interface
from rsfront.language.types import Array, Scalar, Type


@dataclass(frozen=True)
class CudaVector(Array):
    """A CUDA vector type. Unlike RenderScript's, it has no padding lane: a `float3` is 12 bytes."""

    name: str
    alignment: int

    @property
    def align(self) -> int:
        return self.alignment

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class CuEnumType(Scalar):
    members: dict[str, int]


@dataclass
class CuParameterDecl(interface.ExportedParameter):
    type_spelling: str  # the type as written in the source
    default: tuple[int | float | None, ...] = ()  # empty if there is no default argument


@dataclass
class CuKernelDecl:
    """A `__global__` function, or one instantiation of a template."""

    name: str  # namespace-qualified
    doc: str
    parameters: list[CuParameterDecl]
    name_expression: str  # the NVRTC name expression that yields its symbol
    mangled_name: str  # that symbol according to clang

    def __str__(self) -> str:
        parameters = ", ".join(format_declaration(p.type_spelling, p.name) for p in self.parameters)
        return f"{self.name}({parameters})"


@dataclass
class CuTemplateDecl:
    name: str
    doc: str
    declaration: str  # as written in the source


@dataclass
class CuKernelFamily:
    """All the kernels that share a name."""

    name: str
    kernels: list[CuKernelDecl] = field(default_factory=list)  # overloads, and instantiations in the file
    templates: list[CuTemplateDecl] = field(default_factory=list)


@dataclass
class CuVariableDecl:
    name: str
    type: Type
    const: bool
    doc: str
    exported: bool  # False if its type has no Python representation


@dataclass
class CuForeachDecl:
    """An `RS_KERNEL` function."""

    kernel: interface.ExportedKernel
    name: str  # namespace-qualified
    specials: list[str]  # the subset of "context", "x", "y" and "z" that it takes
    block_size: tuple[int, int] | None


@dataclass
class CuExports:
    file: str
    families: list[CuKernelFamily] = field(default_factory=list)
    variables: list[CuVariableDecl] = field(default_factory=list)
    types: dict[str, Type] = field(default_factory=dict)  # structs and enums, by tag and by typedef name
    foreach: list[CuForeachDecl] = field(default_factory=list)

    @property
    def kernels(self) -> list[CuKernelDecl]:
        return [kernel for family in self.families for kernel in family.kernels]


@dataclass
class CuDeviceSource:
    """The device code of a file, as NVRTC input."""

    text: str
    headers: dict[str, str]


def format_declaration(type: str, name: str) -> str:
    """Insert `name` into `type`: before any array bounds, or before the `)` of a pointer to an array."""
    head = re.split(r"[\[)]", type)[0]
    return f"{head}{' ' * bool(name and not head.endswith('*'))}{name}{type.removeprefix(head)}"
