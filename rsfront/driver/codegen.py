"""Analyzes and compiles one variant of an IR module's entry point: the pass pipeline, in order."""

from __future__ import annotations

# A first launch on the CPU needs none of these.
__lazy_modules__ = [
    "rsfront.backends.cuda",
    "rsfront.backends.cuda.pipeline",
    "rsfront.backends.cuda.transforms.fast_math",
    "rsfront.passes.analysis.access_order",
    "rsfront.passes.analysis.alias_races",
    "rsfront.passes.transforms.write_through",
]

import weakref
from dataclasses import dataclass, field, replace

from rsfront.abi import layouts
from rsfront.abi.compiled_code import AccessOrder, CompiledCode, CpuCode, CudaCode, KernelInfo
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu import jit, pipeline
from rsfront.backends.cpu.analysis.cost_model import estimate_work_item_cost
from rsfront.backends.cpu.codegen.emitter import emit_llvm
from rsfront.backends.cpu.target import CpuTarget
from rsfront.backends.cpu.transforms.feature_emulation import emulate_missing_features
from rsfront.backends.cpu.transforms.tile_loops import build_tile_entry
from rsfront.backends.cuda import nvrtc
from rsfront.backends.cuda.pipeline import generate_cuda
from rsfront.backends.cuda.transforms.fast_math import FastMathInliner
from rsfront.backends.cuda.transforms.grid_stride_loops import build_grid_entry, uses_warp_reduction
from rsfront.backends.fault_site_table import FaultSiteTable
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.module import Module
from rsfront.ir.nodes import Function
from rsfront.passes.analysis.access_order import find_stencil_sources
from rsfront.passes.analysis.alias_races import find_racing_globals
from rsfront.passes.analysis.data_races import DataRace, find_races
from rsfront.passes.manager import run_pass
from rsfront.passes.pipeline import OptimizedProgram, inline_entry, optimize_entry
from rsfront.passes.transforms.atomic_alignment import check_atomic_bases
from rsfront.passes.transforms.inlining import Inliner
from rsfront.passes.transforms.output_store_merging import is_pointwise, merge_output_stores
from rsfront.passes.transforms.strided_access import apply_strides
from rsfront.passes.transforms.write_through import report_stores

# FMA contraction is done in the IR, where the script allows it, so that both devices round identically.
_NVRTC_OPTIONS = ("--fmad=false", "-std=c++17", "-w")

# An inliner memoizes the functions that it has processed, so all variants of a module share it.
_inliners = weakref.WeakKeyDictionary[Module, dict[bool, Inliner]]()
_cuda_inliners = weakref.WeakKeyDictionary[Module, Inliner]()


@dataclass(frozen=True)
class EmittedSource[Code: CompiledCode]:
    """LLVM IR or CUDA C++, with the IR that it was emitted from."""

    code: Code  # complete, except for the machine code
    entry: Function
    text: str = field(default="", repr=False)
    scalar_reason: str = ""  # why the CPU code is not vectorized


class _PerStageInliner(Inliner):
    """Inlines a fused kernel for CUDA, with the fast-math instructions that each stage's script allows."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.statics, for_kernel=True)
        self._stage_inliners: dict[Function, Inliner] = {
            function: FastMathInliner.from_script(module.statics, script)
            for function, script in module.stage_scripts.items()
        }

    def _build_body(self, result: Function, function: Function, is_entry: bool) -> None:
        if function in self._stage_inliners:
            result.body = self._stage_inliners[function].prepare_callee(function).body
        else:
            super()._build_body(result, function, is_entry)


def _get_inliner(module: Module, key: VariantKey) -> Inliner:
    inliners = _inliners.setdefault(module, {})
    return inliners.setdefault(key.is_launch, Inliner(module.statics, key.is_launch))


def _get_cuda_inliner(module: Module) -> Inliner:
    if module not in _cuda_inliners:
        _cuda_inliners[module] = (
            _PerStageInliner(module)
            if module.stage_scripts
            else FastMathInliner.from_script(module.statics, module.script)
        )
    return _cuda_inliners[module]


def _optimize_entry(
    module: Module, key: VariantKey, entry: Function, inliner: Inliner, optimize: bool = True
) -> tuple[OptimizedProgram, KernelInfo]:
    """Runs the target-independent passes: all of them if `optimize`, and otherwise only the required ones."""
    if key.writes_through:
        entry = run_pass(report_stores, inline_entry(entry, inliner), module.statics)
    optimized = optimize_entry(
        entry, inliner, module.clamp, key.wide_offsets, optimize, key.specialized_values
    )
    effects, races = optimized.effects, optimized.races
    is_serial = key.serial or bool(effects.host_calls) or any(not race.only_across_rows for race in races)
    return optimized, KernelInfo(
        name=entry.name,
        reads=effects.reads,
        writes=effects.writes,
        stack_size=optimized.stack_size,
        serial=is_serial,
        serial_across_rows=bool(races) and not is_serial,
        uses_host_callbacks=bool(effects.host_calls),
        uses_random=optimized.uses_random_seed,
        # A specialized variant may have another lane count, which would change a reduction's rounding.
        specializable_offsets=optimized.specializable_bytes
        if key.kind == "kernel" and not (races or is_serial)
        else [],
    )


def _lower_for_backend(
    module: Module, key: VariantKey, inliner: Inliner, optimize: bool = True
) -> KernelBody | Function:
    """Lowers a variant, and runs the passes that need the work item to be a separate function."""
    lowered, output_size = module.lower_variant(key), module.get_entry_point(key).output_size
    if isinstance(lowered, KernelBody) and key.strided:
        return replace(
            lowered, work_item=run_pass(apply_strides, lowered.work_item, module.statics, key.strided)
        )
    if isinstance(lowered, KernelBody) and optimize and output_size is not None and not key.aliased:
        work_item = inliner.prepare_callee(lowered.work_item)
        return replace(
            lowered, work_item=run_pass(merge_output_stores, work_item, module.statics, output_size)
        )
    return lowered


def _lower_work_item(module: Module, key: VariantKey) -> Function:
    lowered = module.lower_variant(key)
    return lowered.work_item if isinstance(lowered, KernelBody) else lowered


def build_inlined_ir(module: Module, key: VariantKey) -> Function:
    """Returns one work item or one call, in the form that both back ends start from."""
    return inline_entry(_lower_work_item(module, key), _get_inliner(module, key))


def build_unoptimized_ir(module: Module, key: VariantKey) -> Function:
    """Returns one work item or one call, with all its bounds checks."""
    entry = _lower_work_item(module, key)
    return _optimize_entry(module, key, entry, _get_inliner(module, key), optimize=False)[0].entry


def analyze_effects(module: Module, key: VariantKey) -> KernelInfo:
    """Returns what a variant may read, write and call, without generating code."""
    lowered, inliner = module.lower_variant(key), _get_inliner(module, key)
    entry = (
        build_tile_entry(lowered, module.statics, key.linearized)
        if isinstance(lowered, KernelBody)
        else lowered
    )
    info: KernelInfo = _optimize_entry(module, key, entry, inliner, optimize=False)[1]
    may_leave_cell = module.get_entry_point(key).may_leave_cell
    return replace(info, may_leave_cell=may_leave_cell(inliner.inline_calls)) if may_leave_cell else info


def analyze_races(module: Module, key: VariantKey) -> list[DataRace]:
    body = module.lower_variant(key)
    assert isinstance(body, KernelBody)
    entry = build_grid_entry(body, module.statics, key.linearized)
    return find_races(inline_entry(entry, _get_inliner(module, key)), module.statics)


def analyze_access_order(module: Module, key: VariantKey, output_size: int) -> AccessOrder:
    work_item = build_inlined_ir(module, key)
    return AccessOrder(
        is_pointwise(work_item, module.statics, output_size), find_stencil_sources(work_item, module.statics)
    )


def analyze_alias_races(module: Module, key: VariantKey) -> list[tuple[int, int]]:
    return find_racing_globals(build_inlined_ir(module, key), module.statics)


def emit_for_cpu(module: Module, key: VariantKey, target: CpuTarget) -> EmittedSource[CpuCode]:
    """Returns the LLVM IR of a variant."""
    statics, inliner = module.statics, _get_inliner(module, key)
    lowered = _lower_for_backend(module, key, inliner, target.is_optimized)
    entry = build_tile_entry(lowered, statics, key.linearized) if isinstance(lowered, KernelBody) else lowered
    optimized, info = _optimize_entry(module, key, entry, inliner, target.is_optimized)
    optimized.entry = run_pass(check_atomic_bases, optimized.entry, statics)
    optimized.entry = run_pass(emulate_missing_features, optimized.entry, statics, target)
    shared_name = optimized.races[0].name if optimized.races and info.serial else ""
    if key.is_launch and target.is_optimized and not (key.serial or shared_name):
        entry, lanes = pipeline.vectorize_entry(optimized, statics, target, key.kind != "kernel")
    else:
        reason = shared_name and f"cells share '{shared_name}', so they run in order"
        entry, lanes = (
            pipeline.prepare_scalar_entry(optimized.entry, statics, target),
            pipeline.VectorizationResult(1, reason),
        )
    sites = FaultSiteTable()
    text = emit_llvm(entry, statics, lanes.count, target, sites)
    cost, has_loops = estimate_work_item_cost(optimized.entry)
    code = CpuCode(
        **vars(info),
        fault_sites=sites.table,
        lanes=lanes.count,
        uses_column_tiles=lanes.uses_column_tiles,
        has_loops=has_loops,
        cost=cost * (target.width if lanes.count == 1 else 1),
    )
    return EmittedSource(code, entry, text, lanes.reason)


def compile_for_cpu(module: Module, key: VariantKey, target: CpuTarget) -> CpuCode:
    """Returns the object code of a variant."""
    emitted = emit_for_cpu(module, key, target)
    code: CpuCode = emitted.code
    return replace(code, binary=jit.compile_object(emitted.text, target, code.lanes))


def emit_for_cuda(module: Module, key: VariantKey) -> EmittedSource[CudaCode]:
    """Returns the CUDA C++ of a variant. The text is empty for a launch that must run on the host."""
    inliner = _get_cuda_inliner(module)
    body = _lower_for_backend(module, key, inliner)
    assert isinstance(body, KernelBody)
    optimized, info = _optimize_entry(
        module, key, build_grid_entry(body, module.statics, key.linearized), inliner
    )
    if info.serial:
        return EmittedSource(CudaCode(**vars(info)), optimized.entry)
    block_size = list(module.get_entry_point(key).block_size or ())
    return EmittedSource(
        *generate_cuda(optimized, module.statics, key, info, block_size, uses_warp_reduction(body))
    )


def run_nvrtc(text: str, arch: str) -> nvrtc.NvrtcOutput:
    """Compiles the text that `emit_for_cuda` returned."""
    compiled = nvrtc.compile_cuda(text, arch, options=_NVRTC_OPTIONS)
    if any(resources.spill_stores for resources in compiled.resources.values()):
        # Unless the minimum number of blocks per multiprocessor is set, ptxas may spill to fit one more.
        return nvrtc.compile_cuda(text, arch, options=(*_NVRTC_OPTIONS, "--ptxas-options=--minnctapersm=1"))
    return compiled


def compile_for_cuda(module: Module, key: VariantKey, arch: str) -> CudaCode:
    """Returns the cubin of a variant. It is empty for a launch that must run on the host."""
    emitted = emit_for_cuda(module, key)
    code: CudaCode = emitted.code
    if not emitted.text:
        return code
    compiled = run_nvrtc(emitted.text, arch)
    frame_sizes = [resources.stack_frame + 16 for resources in compiled.resources.values()]
    call_stack = (
        sum(frame_sizes) + layouts.MAX_KERNEL_CALL_DEPTH * max(frame_sizes) if code.is_recursive else 0
    )
    return replace(code, binary=compiled.cubin, call_stack_size=call_stack)
