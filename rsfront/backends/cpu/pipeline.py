"""The CPU pass pipeline: chooses a kernel's lane count, and specializes its IR for that count."""

from dataclasses import dataclass

from rsfront.backends.cpu.analysis.cost_model import choose_interleave_count
from rsfront.backends.cpu.analysis.uniformity import UniformityAnalysis
from rsfront.backends.cpu.target import CpuTarget
from rsfront.backends.cpu.transforms.atomic_privatization import privatize_atomics
from rsfront.backends.cpu.transforms.bounds_check_hoisting import hoist_bounds_checks
from rsfront.backends.cpu.transforms.gather_coalescing import coalesce_gathers
from rsfront.backends.cpu.transforms.invariant_loads import hoist_invariant_loads
from rsfront.backends.cpu.transforms.lane_specialization import find_granules, specialize_lane_count
from rsfront.backends.cpu.transforms.lookup_tables import build_lookup_tables
from rsfront.backends.cpu.transforms.loop_partitioning import partition_loops
from rsfront.ir.nodes import I32, Function, Statics
from rsfront.ir.opcodes import Opcode
from rsfront.passes.manager import run_pass
from rsfront.passes.pipeline import OptimizedProgram

_COLUMN_TILE_WIDTH = 256  # work items
# In IR operations.
_ALWAYS_PARTITION_OPS = 700
_MAX_PARTITION_OPS = 6000
_MAX_OPS_PER_ACCESS = 60


@dataclass
class VectorizationResult:
    count: int
    reason: str = ""  # why the kernel is not vectorized
    uses_column_tiles: bool = False


def _find_vectorization_blocker(program: OptimizedProgram, statics: Statics, target: CpuTarget) -> str:
    entry = program.entry
    if program.effects.host_calls:
        return "it calls into the runtime"
    if program.is_recursive:
        return "it is recursive"
    if entry.find_callees():
        return "it is too large to inline"
    if program.stack_size:
        return "a local has a variable length, is very large, or is accessed through a varying pointer"
    if find_granules(entry) is None:
        return "a local is read at an offset that may be misaligned"
    uniformity = UniformityAnalysis(run_pass(specialize_lane_count, entry, statics, target.width))
    if any(value.op and value.op.opcode is Opcode.FIELD for value in uniformity.varying):
        return "work items select different allocations or arrays"
    return ""


def _should_partition(entry: Function) -> bool:
    """A second loop body costs compile time, and a large one with few memory accesses gains little."""
    size, accesses = entry.body.count_ops(), len(entry.body.find_all(Opcode.READ, Opcode.WRITE))
    return size <= _ALWAYS_PARTITION_OPS or (
        size <= _MAX_PARTITION_OPS and accesses * _MAX_OPS_PER_ACCESS >= size
    )


def vectorize_entry(
    program: OptimizedProgram, statics: Statics, target: CpuTarget, is_reduction: bool
) -> tuple[Function, VectorizationResult]:
    """Runs the CPU passes. Returns the entry function to emit and its lane count."""
    entry = program.entry
    if reason := _find_vectorization_blocker(program, statics, target):
        return prepare_scalar_entry(entry, statics, target), VectorizationResult(1, reason)
    entry = run_pass(hoist_invariant_loads, entry, statics)
    entry = run_pass(build_lookup_tables, entry, statics)
    if not program.effects.reads.may_access_any:
        entry = run_pass(privatize_atomics, entry, statics)
    granules = find_granules(entry) or {}
    if _should_partition(entry):
        entry = run_pass(partition_loops, entry, statics, narrow_borders=not (granules or is_reduction))
    single_vector = run_pass(specialize_lane_count, entry, statics, target.width, target.width)
    lanes = target.width * choose_interleave_count(single_vector, target, sum(slot.size for slot in granules))
    crosses_rows = UniformityAnalysis(single_vector).crosses_rows
    specialized = run_pass(
        specialize_lane_count,
        entry,
        statics,
        lanes,
        target.width,
        _COLUMN_TILE_WIDTH if crosses_rows else I32.max_value,
    )
    return run_pass(coalesce_gathers, specialized), VectorizationResult(lanes, uses_column_tiles=crosses_rows)


def prepare_scalar_entry(entry: Function, statics: Statics, target: CpuTarget) -> Function:
    """Specializes `entry` for one lane."""
    entry = run_pass(specialize_lane_count, entry, statics, 1)
    return run_pass(hoist_bounds_checks, entry, statics) if target.is_optimized else entry
