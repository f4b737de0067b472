"""Builds the IR module of a fused kernel. Each stage is lowered again, with its own copy of the globals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rsfront.abi.interface import ScriptInterface
from rsfront.abi.variant_key import VariantKey
from rsfront.ir.module import Module
from rsfront.ir.nodes import Statics
from rsfront.lower.fused_kernel import FusedStage, build_fused_kernel
from rsfront.lower.script import ScriptLowering
from rsfront.passes.analysis.effects import walk_call_graph


def build_fused_module(
    interface: ScriptInterface,
    stages: Sequence[tuple[Module, bool, int, Sequence[int]]],
    input_count: int,
    outputs: Sequence[int],
) -> Module:
    """Each stage is its script's module, whether it clamps, its kernel's slot and that kernel's inputs."""
    statics = Statics(has_debug_info=any(module.statics.has_debug_info for module, *_ in stages))
    lowered_stages, stage_scripts = [], {}
    for module, clamp, slot, inputs in stages:
        lowering, kernel = ScriptLowering(module.script, clamp, statics), module.script.get_kernel(slot)
        function = lowering.get_function(kernel.function)
        lowered_stages.append(FusedStage(lowering, kernel, inputs))
        stage_scripts[function] = module.script
        for op in walk_call_graph(function) if clamp else ():
            if op.opcode.is_object_access:
                op.attr = op.access._replace(clamped=True)
    # The fused kernel takes the slot and the block size of its last stage.
    last_module, name = stages[-1][0], interface.kernels[0].name
    key = VariantKey("kernel", interface.kernels[0].slot)
    lower = partial(build_fused_kernel, name, lowered_stages, input_count, outputs)
    entry_point = replace(last_module.get_entry_point(key), name=name, lower=lower)
    return Module(
        last_module.script, statics, {key: entry_point}, lambda: interface, stage_scripts=stage_scripts
    )
