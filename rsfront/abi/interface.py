"""The host interface of a script, as cacheable records that the runtime and reflection read."""

from collections.abc import Sequence
from dataclasses import dataclass

from rsfront.language.types import Record, Type


@dataclass
class ExportedParameter:
    name: str
    type: Type


@dataclass
class ExportedGlobal:
    name: str
    type: Type
    number: int
    const: bool
    doc: str
    read_as: list[Type]  # for an rs_allocation: the cell types that the script's accessors use


@dataclass
class ExportedKernel:
    name: str
    slot: int
    signature: int
    doc: str
    inputs: list[ExportedParameter]  # with their cell types
    output: Type | None
    user_data: Type | None
    block_size: Sequence[int] | None = None  # GPU threads in x and y, if a pragma sets them


@dataclass
class ExportedReduction:
    name: str
    slot: int
    signature: int
    doc: str
    inputs: list[ExportedParameter]
    result: Type
    state_size: int
    block_size: Sequence[int] | None = None


@dataclass
class ExportedInvokable:
    name: str
    slot: int
    doc: str
    parameters: list[ExportedParameter]
    read_as: list[list[Type]]  # per parameter, as in `ExportedGlobal`


@dataclass
class StaticObject:
    name: str
    offset: int
    size: int
    constant: bool
    exposed: bool  # its address is taken
    key: str  # identifies it in pickled state, so it depends on the source alone


@dataclass
class ScriptInterface:
    file: str
    level: int
    relaxed: bool
    license: str | None
    variables: list[ExportedGlobal]
    kernels: list[ExportedKernel]
    reductions: list[ExportedReduction]
    invokables: list[ExportedInvokable]
    structs: list[Record]
    has_init: bool
    statics: list[StaticObject]  # by object number, starting at `layouts.FIRST_STATIC`
    reference_offsets: list[int]  # the offsets of handles and pointers in the globals
    functions: list[str]  # the possible targets of a function pointer, by function number
    size: int  # of the globals, in bytes
    image: bytes  # their initial bytes, without trailing zeros

    def get_kernel(self, slot: int) -> ExportedKernel:
        return next(kernel for kernel in self.kernels if kernel.slot == slot)
