"""The target-independent pass pipeline, from a lowered entry point to the input of a back end."""

from dataclasses import dataclass

from rsfront.abi.variant_key import SpecializedValues
from rsfront.ir.nodes import Function
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.data_races import DataRace, find_races
from rsfront.passes.analysis.effects import MemoryEffects, find_effects, walk_call_graph
from rsfront.passes.manager import run_pass
from rsfront.passes.transforms.global_specialization import find_specializable_bytes, specialize_globals
from rsfront.passes.transforms.inlining import Inliner
from rsfront.passes.transforms.invariant_globals import hoist_invariant_globals
from rsfront.passes.transforms.memory_lowering import lower_memory_accesses
from rsfront.passes.transforms.range_simplification import simplify_with_ranges
from rsfront.passes.transforms.stack_allocation import allocate_stack_objects, plan_stack


@dataclass
class OptimizedProgram:
    entry: Function
    effects: MemoryEffects
    races: list[DataRace]
    stack_size: int  # for each thread
    is_recursive: bool
    specializable_bytes: list[int]
    uses_random_seed: bool


def inline_entry(entry: Function, inliner: Inliner) -> Function:
    """Inlines calls, and makes loads of launch-invariant globals pure."""
    return run_pass(hoist_invariant_globals, run_pass(inliner.inline_calls, entry), inliner.statics)


def optimize_entry(
    entry: Function,
    inliner: Inliner,
    clamp: bool,
    wide_offsets: bool,
    optimize: bool = True,
    specialized: SpecializedValues = (),
) -> OptimizedProgram:
    """Runs the pipeline; only the mandatory passes if `optimize` is false."""
    statics = inliner.statics
    root = inline_entry(entry, inliner)
    specializable = find_specializable_bytes(root, statics) if optimize and inliner.for_kernel else []
    # Computed first: a specialization that drops its `rsRand` calls must still advance the seed.
    uses_seed = any(op.opcode is Opcode.LAUNCH and op.symbol == "seed" for op in walk_call_graph(root))
    if specialized:
        root = run_pass(specialize_globals, root, statics, dict(specialized))
        root = run_pass(hoist_invariant_globals, root, statics)  # unrolling may make table indices constant
    effects = find_effects(root, statics)
    races = find_races(root, statics) if inliner.for_kernel else []
    stack = plan_stack(root, inliner.for_kernel)
    root = run_pass(allocate_stack_objects, root, statics, stack)
    root = run_pass(
        lower_memory_accesses, root, statics, clamp, wide_offsets, stack.size > 0, not inliner.for_kernel
    )
    if optimize:
        root = run_pass(simplify_with_ranges, root, statics)
    return OptimizedProgram(root, effects, races, stack.size, bool(stack.recursive), specializable, uses_seed)
