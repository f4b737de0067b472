"""The CUDA pass pipeline, from an optimized entry function to CUDA C++."""

import math
from dataclasses import replace
from typing import Literal

from rsfront.abi.compiled_code import CudaCode, KernelInfo
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cuda.analysis.alias import AliasAnalysis
from rsfront.backends.cuda.codegen.emitter import EmitterOptions, emit_cuda, get_kernel_name
from rsfront.backends.cuda.codegen.parameters import KernelParameters
from rsfront.backends.cuda.transforms import atomic_privatization
from rsfront.backends.cuda.transforms.load_store_vectorizer import vectorize_accesses
from rsfront.backends.cuda.transforms.thread_coarsening import CoarseningPlan, coarsen_threads
from rsfront.backends.cuda.transforms.unaligned_access import drop_alignment
from rsfront.backends.fault_site_table import FaultSiteTable
from rsfront.ir.nodes import Function, Statics
from rsfront.passes.manager import run_pass
from rsfront.passes.pipeline import OptimizedProgram

_DEFAULT_BLOCK_THREADS = 256


def generate_cuda(
    program: OptimizedProgram,
    statics: Statics,
    key: VariantKey,
    info: KernelInfo,
    block: list[int],
    reduces_warps: bool,
) -> tuple[CudaCode, Function, str]:
    """Returns the launch metadata, with no machine code yet, the final entry and its source."""
    partial_for: Literal["thread", "warp", "block"] = "warp" if reduces_warps else "thread"
    entry, aliasing = program.entry, AliasAnalysis(statics, program.effects, key.aliased)
    if key.unaligned:
        entry = run_pass(drop_alignment, entry, statics)
    if key.kind != "kernel" and not program.stack_size:
        privatized = run_pass(atomic_privatization.privatize_accumulator, entry, statics)
        partial_for = partial_for if privatized is entry else "block"
    else:
        privatized = run_pass(atomic_privatization.privatize_atomics, entry, aliasing)
    grid_stride = key.kind != "kernel" or bool(program.stack_size) or privatized is not entry
    plan = CoarseningPlan(privatized, aliasing, 1 if key.unaligned else key.max_coarsening)
    entry = run_pass(coarsen_threads, privatized, statics, plan, grid_stride)
    entry = run_pass(vectorize_accesses, entry, aliasing, not key.unaligned)

    sites, parameters = FaultSiteTable(), KernelParameters(entry, aliasing, len(key.strided))
    threads = math.prod(block) if block else _DEFAULT_BLOCK_THREADS
    text = emit_cuda(entry, EmitterOptions(parameters, sites, aliasing, threads))
    reads = replace(info.reads, objects=[n for n in info.reads.objects if n not in parameters.inline_tables])
    code = CudaCode(
        **vars(replace(info, reads=reads)),
        fault_sites=sites.table,
        lanes=plan.factor,
        symbol=get_kernel_name(entry.name),
        block_size=block,
        max_threads=threads,
        partial_scope=partial_for,
        is_grid_stride=grid_stride,
        table_rows=parameters.rows,
        invariant_ranges=parameters.invariant_ranges,
        needs_table=parameters.needs_table,
        is_recursive=program.is_recursive,
    )
    return code, entry, text
