"""The exports of a valid script. Lowering requires a `ValidatedScript`, which only validation creates."""

from dataclasses import dataclass
from typing import NamedTuple

from rsfront.abi.kernel_signature import Signature
from rsfront.language.types import VOID, Pointer, Record, Type
from rsfront.syntax.tree import FunctionDecl, TranslationUnit, VariableDecl


class SpecialParameters(NamedTuple):
    """The kernel parameters that the launch supplies."""

    context: VariableDecl | None = None
    x: VariableDecl | None = None
    y: VariableDecl | None = None
    z: VariableDecl | None = None


def get_value_type(parameter: VariableDecl) -> Type:
    """Return the type of a by-value parameter, or the target type of a pointer parameter."""
    return parameter.type.target if isinstance(parameter.type, Pointer) else parameter.type


@dataclass(frozen=True)
class ValidatedKernel:
    function: FunctionDecl
    slot: int
    signature: Signature
    inputs: tuple[VariableDecl, ...]  # pointers in an old-style kernel
    output: VariableDecl | None  # an old-style kernel's; an attribute kernel returns its cell
    user_data: VariableDecl | None
    specials: SpecialParameters
    block_size: tuple[int, int] | None = None  # GPU threads in x and y, if a pragma sets them

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def input_types(self) -> list[Type]:
        return [get_value_type(variable) for variable in self.inputs]

    @property
    def output_type(self) -> Type | None:
        result = self.function.type.result
        return get_value_type(self.output) if self.output else None if result is VOID else result


@dataclass(frozen=True)
class ValidatedReduction:
    name: str
    slot: int
    signature: Signature  # of the accumulator
    accumulator: FunctionDecl
    initializer: FunctionDecl | None
    combiner: FunctionDecl | None
    outconverter: FunctionDecl | None
    halter: FunctionDecl | None
    state: Type
    result: Type
    inputs: tuple[VariableDecl, ...]
    specials: SpecialParameters
    block_size: tuple[int, int] | None = None  # GPU threads in x and y, if a pragma sets them


@dataclass(frozen=True)
class ValidatedScript:
    unit: TranslationUnit
    relaxed: bool  # rs_fp_relaxed, rs_fp_imprecise or Filterscript
    kernels: tuple[ValidatedKernel, ...]  # by slot; when the first slot is 1, slot 0 is the dummy root
    variables: tuple[VariableDecl, ...]  # by slot
    invokables: tuple[FunctionDecl, ...]  # by slot
    reductions: tuple[ValidatedReduction, ...]  # by slot
    structs: tuple[Record, ...]  # referenced by an export or by export_type; in dependency order
    init: FunctionDecl | None
    graphics_root: FunctionDecl | None
    license: str | None

    def get_kernel(self, slot: int) -> ValidatedKernel:
        return next(kernel for kernel in self.kernels if kernel.slot == slot)
