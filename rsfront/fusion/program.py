"""A group of stages as a program with one kernel, and the dispatcher that runs it with their globals."""

# Only a cache miss imports the compiler.
__lazy_modules__ = ["rsfront.fusion.compilation", "rsfront.ir.module"]

import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from rsfront.abi import layouts
from rsfront.abi.interface import ExportedKernel, ExportedParameter, ScriptInterface
from rsfront.abi.kernel_signature import Signature
from rsfront.fusion.compilation import build_fused_module
from rsfront.ir.module import Module
from rsfront.language.types import Type
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.dispatch.launchers import ScriptKernelLauncher
from rsfront.runtime.memory.object_table import join_pointer, split_pointer
from rsfront.runtime.memory.rebinding import rebind_changed_arrays
from rsfront.runtime.memory.storage import invalidate_plans
from rsfront.runtime.script.marshalling import WORD
from rsfront.runtime.script.program import CompiledProgram
from rsfront.support import disk_cache

MAX_ARRAYS = 1 + layouts.USER_DATA - layouts.FIRST_INPUT  # the inputs and the output of one launch
_COORDINATES = Signature.X | Signature.Y | Signature.Z


class StageSpec(NamedTuple):
    program: CompiledProgram
    clamp: bool
    slot: int
    inputs: tuple[int, ...]  # value numbers: first the group's inputs, then each stage's result

    @property
    def kernel(self) -> ExportedKernel:
        return self.program.interface.get_kernel(self.slot)


def _list_stage_offsets(stages: Sequence[StageSpec]) -> list[tuple[int, int]]:
    """Returns the number of static objects and of bytes before each stage, and then the totals."""
    object_counts = accumulate((len(stage.program.interface.statics) for stage in stages), initial=0)
    byte_counts = accumulate((stage.program.interface.size for stage in stages), initial=0)
    return list(zip(object_counts, byte_counts))


def _describe_kernel(stages: Sequence[StageSpec], input_count: int, outputs: Sequence[int]) -> ExportedKernel:
    """All outputs but the last are passed as extra inputs."""
    types: dict[int, Type] = {}
    signature = int(Signature.KERNEL | Signature.IN | Signature.OUT)
    for number, stage in enumerate(stages, input_count):
        kernel: ExportedKernel = stage.kernel
        assert kernel.output
        types |= {source: parameter.type for source, parameter in zip(stage.inputs, kernel.inputs)}
        types[number] = kernel.output
        signature |= kernel.signature & _COORDINATES
    inputs = [
        ExportedParameter(str(number), types[number]) for number in (*range(input_count), *outputs[:-1])
    ]
    name = " + ".join(stage.kernel.name for stage in stages)
    return replace(kernel, name=name, signature=signature, inputs=inputs, output=types[outputs[-1]])


def _merge_interfaces(stages: Sequence[StageSpec], kernel: ExportedKernel) -> ScriptInterface:
    starts = [start for _, start in _list_stage_offsets(stages)]
    layout = [(stage.program.interface, start) for stage, start in zip(stages, starts)]
    return replace(
        stages[-1].program.interface,
        variables=[],
        kernels=[kernel],
        statics=[
            replace(static, offset=start + static.offset)
            for interface, start in layout
            for static in interface.statics
        ],
        reference_offsets=[
            start + offset for interface, start in layout for offset in interface.reference_offsets
        ],
        size=starts[-1],
        image=b"",
    )


@functools.lru_cache(maxsize=64)
def _get_fused_program(
    stages: tuple[StageSpec, ...], input_count: int, outputs: tuple[int, ...]
) -> CompiledProgram:
    interface = _merge_interfaces(stages, _describe_kernel(stages, input_count, outputs))

    def build_module(clamp: bool) -> "Module":
        modules = [(stage.program.get_module(), *stage[1:]) for stage in stages]
        return build_fused_module(interface, modules, input_count, outputs)

    key = disk_cache.compute_key(
        [(stage.program.cache_key, *stage[1:]) for stage in stages], input_count, outputs
    )
    return CompiledProgram(key, build_module, interface)


class FusedKernel:
    """A launchable group of stages. Its statics are a concatenation of the stages' own."""

    def __init__(
        self, stages: tuple[StageSpec, ...], input_count: int, outputs: tuple[int, ...], device: str
    ) -> None:
        self._stage_offsets = _list_stage_offsets(stages)
        self._dispatcher = Dispatcher(_get_fused_program(stages, input_count, outputs), device)
        self._launcher = ScriptKernelLauncher(self._dispatcher, self._dispatcher.interface.kernels[0])

    def capture_globals(self, stage_index: int, source: Dispatcher) -> None:
        """Copies the current globals of `source` to a stage, and relocates the references in them."""
        object_offset, start = self._stage_offsets[stage_index]
        if not source.interface.size:
            return
        if source.interface.reference_offsets:
            invalidate_plans()
        with source.lock:
            rebind_changed_arrays(source.table)
            table, block = source.table, self._dispatcher.table.globals.get_host_bytes(write=True).data
            block[start : start + source.interface.size] = table.globals.get_host_bytes().data
            for reference_offset in source.interface.reference_offsets:
                number, offset = split_pointer(table.read_word(reference_offset))
                if number in table.statics:
                    number += object_offset
                elif number in table.entries:
                    number = self._dispatcher.handles.add_entry(table.entries[number])
                elif table.first_bound <= number < table.length:
                    number = layouts.TABLE_LENGTH  # a dangling reference stays dangling
                WORD.pack_into(block, start + reference_offset, join_pointer(number, offset))

    def launch_kernel(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._launcher._launch((*inputs, *outputs[:-1]), outputs[-1], None, None, None)

    def release_arrays(self) -> None:
        """Drops the references to the arrays that the stages' globals were bound to."""
        if self._dispatcher.interface.reference_offsets:
            self._dispatcher.table.globals.get_host_bytes(write=True)[:] = 0
            self._dispatcher.table.collect_garbage()
