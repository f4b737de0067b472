"""Builds the IR module of a validated script. Function bodies are lowered when an entry point needs them."""

__lazy_modules__ = ["rsfront.lower.fused_kernel"]

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rsfront.abi.kernel_signature import Signature
from rsfront.abi.variant_key import VariantKey
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.module import EntryPoint, Inline, Module
from rsfront.ir.nodes import Function
from rsfront.language.types import Pointer, Type
from rsfront.lower.entry_points import EntryPointBuilder
from rsfront.lower.fused_kernel import may_access_other_cells
from rsfront.lower.script import FunctionLoweringFactory, ScriptLowering
from rsfront.lower.statements import FunctionLowering
from rsfront.reflect.interface_builder import build_interface
from rsfront.validate.exports import ValidatedKernel, ValidatedScript


@dataclass(frozen=True)
class LoweringHooks:
    """The parts of lowering that a caller of `build_script_module` can replace or extend."""

    function_lowering: FunctionLoweringFactory = FunctionLowering
    entry_point_lowering: Callable[[ScriptLowering, frozenset[int]], EntryPointBuilder] = EntryPointBuilder
    extra_statics: Sequence[tuple[str, Type]] = ()  # laid out after the script's own


_DEFAULT_HOOKS = LoweringHooks()


def build_script_module(
    script: ValidatedScript, clamp: bool = False, debug: bool = False, hooks: LoweringHooks = _DEFAULT_HOOKS
) -> Module:
    """`clamp` selects `bounds="clamp"`. With `debug`, every operation keeps its source location."""
    lowering = ScriptLowering(script, clamp, function_lowering=hooks.function_lowering)
    lowering.statics.has_debug_info = debug
    for name, type in hooks.extra_statics:
        lowering.add_static(name, type)

    def lower_entry_point(key: VariantKey, packed: frozenset[int]) -> KernelBody | Function:
        entries: EntryPointBuilder = hooks.entry_point_lowering(lowering, packed)
        match key.kind:
            case "kernel":
                return entries.build_kernel(script.get_kernel(key.slot))
            case "accumulate":
                return entries.build_accumulate(script.reductions[key.slot])
            case "combine":
                return entries.build_combine(script.reductions[key.slot])
            case "finalize":
                return entries.build_finalize(script.reductions[key.slot])
        function = script.invokables[key.slot] if key.kind == "invoke" else script.init
        assert function
        return entries.build_invoke(function)

    def may_leave_cell(kernel: ValidatedKernel, inline: Inline) -> bool:
        return may_access_other_cells(lowering, kernel, inline)

    entry_points = {}
    for kernel in script.kernels:
        key, output = VariantKey("kernel", kernel.slot), kernel.output.type if kernel.output else None
        entry_points[key] = EntryPoint(
            kernel.function.name,
            partial(lower_entry_point, key),
            kernel.signature,
            kernel.block_size,
            output.target.size if isinstance(output, Pointer) else None,
            None if kernel.signature & Signature.KERNEL else partial(may_leave_cell, kernel),
        )
    for slot, invokable in enumerate(script.invokables):
        key = VariantKey("invoke", slot)
        entry_points[key] = EntryPoint(invokable.name, partial(lower_entry_point, key))
    if script.init:
        entry_points[VariantKey("init")] = EntryPoint("init", partial(lower_entry_point, VariantKey("init")))
    for reduction in script.reductions:
        for kind in ("accumulate", "combine", "finalize"):
            key = VariantKey(kind, reduction.slot)
            entry_points[key] = EntryPoint(
                reduction.name, partial(lower_entry_point, key), reduction.signature, reduction.block_size
            )
    return Module(script, lowering.statics, entry_points, partial(build_interface, lowering), clamp)
