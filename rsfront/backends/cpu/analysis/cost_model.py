"""Cost model: estimates the cost of a work item, and chooses the interleave count (vectors per iteration)."""

from collections.abc import Iterator

from rsfront.backends.cpu.analysis.results import AnalysisResults
from rsfront.backends.cpu.target import CpuTarget
from rsfront.ir.nodes import BOOL, Function, LoopKind, Op, Region, Value
from rsfront.ir.opcodes import Opcode

_MAX_LOCAL_BYTES = 32 << 10  # for all lanes together
_MAX_INTERLEAVED_OPS = 1200  # beyond this, more interleaving only adds compile time
_SMALL_BODY_OPS = 40
_HIDDEN_CYCLES = 80  # latency that out-of-order execution hides by overlapping iterations
_LATENCIES = {Opcode.FMA: 4, Opcode.READ: 5, Opcode.FPTOSI: 6, Opcode.FDIV: 11, Opcode.FSQRT: 14}
_LATENCIES |= dict.fromkeys((Opcode.FADD, Opcode.FSUB, Opcode.FMUL, Opcode.MUL), 3)
_LATENCIES |= dict.fromkeys((Opcode.SITOFP, Opcode.FPTOSI_FITTING), 3)
_DEFAULT_TRIP_COUNT = 64  # high, because waking a thread needlessly costs less than leaving one idle


def _estimate_cost(region: Region) -> int:
    nested_costs = (
        _estimate_cost(child) * (_DEFAULT_TRIP_COUNT if op.opcode is Opcode.LOOP else 1)
        for op in region.ops
        for child in op.regions
    )
    return len(region.ops) + sum(nested_costs)


def estimate_work_item_cost(entry: Function) -> tuple[int, bool]:
    """The approximate operation count of one work item, and whether it contains loops or calls."""
    body = next((loop.regions[0] for loop in entry.body.find_loops(LoopKind.ROW)), entry.body)
    has_loops = bool(body.find_all(Opcode.LOOP, Opcode.CALL))
    return _estimate_cost(body) * (_DEFAULT_TRIP_COUNT if entry.find_callees() else 1), has_loops


def _count_registers(value: Value, analysis: AnalysisResults) -> float:
    """The registers that `value` occupies for one native vector of work items."""
    if value not in analysis.uniformity.varying or value in analysis.uniformity.steps or value.type is BOOL:
        return 0
    narrow = (
        analysis.bit_widths.types.get(value) or analysis.bit_widths.low_halves.get(value)
        if analysis.bit_widths
        else None
    )
    return (narrow.bits if narrow else value.type.bits) / 32


def _walk_hot_ops(region: Region) -> Iterator[Op]:
    """The operations of `region` in post-order, without the bodies of unlikely branches."""
    for op in region.ops:
        if not (op.opcode is Opcode.IF and op.args[0].match_op(Opcode.EXPECT)):
            yield from (inner for child in op.regions for inner in _walk_hot_ops(child))
        yield op


def _estimate_latency(ops: list[Op], analysis: AnalysisResults) -> int:
    """The critical path through the vector operations, in cycles."""
    ready_cycles: dict[Value, int] = {}
    for op in ops:
        inputs = (*op.args, *(value for region in op.regions for value in region.yields))
        start = max((ready_cycles.get(value, 0) for value in inputs), default=0)
        ready_cycles.update(
            {
                value: start + _LATENCIES.get(op.opcode, 1)
                for value in op.results
                if _count_registers(value, analysis)
            }
        )
    return max(ready_cycles.values(), default=0)


def choose_interleave_count(entry: Function, target: CpuTarget, local_bytes: int) -> int:
    """Interleaving hides latency, amortizes scalar work, and fills registers with narrow values."""
    loops = entry.body.find_loops(LoopKind.INTERIOR)
    body, analysis = loops[0].regions[0] if loops else entry.body, AnalysisResults(entry, True)
    vector_ops = sum(_count_registers(result, analysis) for op in body.walk() for result in op.results)
    inner_loops = [op for op in body.find_all(Opcode.LOOP) if loops or op in analysis.uniformity.divergent]
    # Spills are cheap unless the values are loop-carried. A divergent loop also waits for its slowest lane.
    carried = max(
        (sum(_count_registers(param, analysis) for param in op.regions[0].params) for op in inner_loops),
        default=0,
    )
    limit = 2 if analysis.uniformity.divergent.intersection(inner_loops) else 4
    if limit == 4 and analysis.bit_widths and local_bytes == 0 and vector_ops <= _SMALL_BODY_OPS:
        # Narrow values occupy few registers, so the scalar loop overhead dominates.
        dense = sum(
            analysis.bit_widths.types[r].subword is None
            for op in body.walk()
            for r in op.results
            if r in analysis.bit_widths.types
        )
        if 2 * dense >= sum(
            bool(_count_registers(result, analysis)) for op in body.walk() for result in op.results
        ):
            return 8
    if limit == 4 and not inner_loops:
        ops = list(_walk_hot_ops(body))
        latency, throughput = (
            _estimate_latency(ops, analysis),
            sum(_count_registers(value, analysis) for op in ops for value in op.results),
        )
        # It takes four vectors of bytes to fill a register.
        moves_bytes = any(op.opcode in (Opcode.READ, Opcode.WRITE) and op.access.size == 1 for op in ops)
        # Spills cost less than stalls, but gain nothing if one vector has enough independent operations.
        if latency >= max(_HIDDEN_CYCLES, 1.4 * throughput) and target.width <= 8:
            limit = 8
        elif (
            latency < 0.85 * throughput
            and throughput >= _SMALL_BODY_OPS
            and target.register_count <= 16
            and not moves_bytes
        ):
            limit = 2
    for count in (8, 4, 2):
        fits = (
            count <= limit
            and min(count, 4) * vector_ops <= _MAX_INTERLEAVED_OPS
            and (count == 2 or 4 * carried < 0.7 * target.register_count)
        )
        if fits and count * target.width * local_bytes <= _MAX_LOCAL_BYTES:
            return count
    return 1
