"""Fuses pointwise kernels into one. Stages pass cells through locals, which mem2reg then promotes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rsfront.abi import layouts
from rsfront.ir import nodes
from rsfront.ir.builder import Builder
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.nodes import Value
from rsfront.language.types import VOID, Type
from rsfront.lower import scalarization
from rsfront.lower.entry_points import EntryPointBuilder
from rsfront.lower.scalarization import Address
from rsfront.lower.script import ScriptLowering
from rsfront.validate.exports import ValidatedKernel

_CELL_SLOT_NAME = "a cell"  # not a valid identifier, so it cannot collide with a variable


class FusedStage(NamedTuple):
    """`inputs` are cell indices: the launch's inputs come first, followed by each stage's result."""

    lowering: ScriptLowering
    kernel: ValidatedKernel
    inputs: Sequence[int]


@dataclass
class _FusedStageBuilder(EntryPointBuilder):
    cells: dict[int, Address] = field(default_factory=dict)  # by the object number that each replaces

    def locate_cell(self, b: Builder, object_number: int, type: Type, index: Value) -> Address:
        return self.cells[object_number]


def build_fused_kernel(
    name: str, stages: Sequence[FusedStage], input_count: int, outputs: Sequence[int], packed: frozenset[int]
) -> KernelBody:
    """The last of `outputs` is stored to the output object, and the others to objects after the inputs."""
    b = Builder(stages[0].lowering.statics)
    _, *position = map(b.add_param, KernelBody.WORK_ITEM_PARAMETERS)
    memory = EntryPointBuilder(stages[0].lowering, packed)
    cells: dict[int, tuple[Address, Type]] = {}

    def load_input(cell_index: int, type: Type) -> Address:
        if cell_index not in cells:
            cells[cell_index] = scalarization.new_zeroed_local(b, _CELL_SLOT_NAME, type.size), type
            source = layouts.FIRST_INPUT + cell_index
            addr = memory.locate_cell(b, source, type, position[-1])
            value = scalarization.load_value(b, addr, type, False, source not in packed)
            scalarization.store_value(b, cells[cell_index][0], type, value)
        return cells[cell_index][0]

    for cell_index, (lowering, kernel, sources) in enumerate(stages, input_count):
        bindings = dict(enumerate(map(load_input, sources, kernel.input_types), layouts.FIRST_INPUT))
        if result := kernel.output_type:
            cells[cell_index] = scalarization.new_zeroed_local(b, _CELL_SLOT_NAME, result.size), result
            bindings[layouts.OUTPUT] = cells[cell_index][0]
        _FusedStageBuilder(lowering, cells=bindings).emit_work_item(b, kernel, position)
    # Store only after all stages, because an output may alias an input.
    first_extra = layouts.FIRST_INPUT + input_count
    targets = [*range(first_extra, first_extra + len(outputs) - 1), layouts.OUTPUT]
    for cell_index, target in zip(outputs, targets):
        cell, type = cells[cell_index]
        addr = memory.locate_cell(b, target, type, position[-1])
        scalarization.store_value(
            b, addr, type, scalarization.load_value(b, cell, type), False, target not in packed
        )
    return KernelBody(name, nodes.Function("cell", body=b.finish_region()))


def may_access_other_cells(
    lowering: ScriptLowering, kernel: ValidatedKernel, inline: Callable[[nodes.Function], nodes.Function]
) -> bool:
    """Tests whether a cell's local survives mem2reg, which promotes it only if all accesses are in bounds."""
    if VOID in (*kernel.input_types, kernel.output_type):
        return True
    count = len(kernel.inputs)
    stage = FusedStage(lowering, kernel, range(count))
    body = build_fused_kernel("", [stage], count, [count] * bool(kernel.output), frozenset())
    ops = inline(body.work_item).body.walk()
    return any(isinstance(arg, nodes.Slot) and arg.name == _CELL_SLOT_NAME for op in ops for arg in op.args)
