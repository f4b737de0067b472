"""Runs all the analyses that the emitter and the cost model need for one function."""

from collections.abc import Sequence

from rsfront.backends.cpu.analysis.bit_width import BitWidthAnalysis
from rsfront.backends.cpu.analysis.float4_groups import Float4Groups
from rsfront.backends.cpu.analysis.uniformity import UniformityAnalysis
from rsfront.ir.nodes import Function, LoopKind, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.interval_arithmetic import ANY_FLOAT
from rsfront.passes.analysis.value_ranges import RangeAnalysis


class AnalysisResults:
    """Ranges and bit widths are computed only for vector code: LLVM derives them for scalar code."""

    def __init__(self, function: Function, is_vectorized: bool) -> None:
        self.uniformity = UniformityAnalysis(function, is_vectorized)
        self.ranges = RangeAnalysis(function) if is_vectorized else None
        self.bit_widths = BitWidthAnalysis(function, self.uniformity, self.ranges) if self.ranges else None
        self.float4_groups = Float4Groups(function, self.uniformity)
        self.non_nan = _find_non_nan_values(function, self.ranges) if self.ranges else set()
        # Values hoisted out of a narrow loop must have its lane count, so they are rematerialized in it.
        self.rematerialized: set[Value] = set()
        for loop in function.body.find_loops(LoopKind.NARROW):
            depth = loop.regions[0].params[0].depth
            worklist = [arg for op in loop.regions[0].walk() for arg in op.args if arg.depth < depth]
            while worklist:
                if (value := worklist.pop()) in self.uniformity.varying and value.op:
                    self.rematerialized.add(value)
                    worklist += value.op.args


def _find_non_nan_values(function: Function, ranges: RangeAnalysis) -> set[Value]:
    """The floats that have a known range, and those derived from them by fmin, fmax, selects and merges."""
    merges: dict[Value, Sequence[Value]] = {}
    min_max: dict[Value, Sequence[Value]] = {}
    for op in function.body.walk():
        if op.opcode in (Opcode.FMIN, Opcode.FMAX):
            min_max[op.results[0]] = op.args
        elif op.opcode is Opcode.SELECT:
            merges[op.results[0]] = op.args[1:]
        elif op.opcode is Opcode.IF:
            merges.update(zip(op.results, zip(*(arm.yields for arm in op.regions))))
        elif op.opcode is Opcode.LOOP:
            body = op.regions[0]
            merges.update(zip(body.params, zip(op.args, body.yields)))
            merges.update(zip(op.results, zip(*(inner.args[1:] for inner in op.breaks))))
    sources = {value: inputs for value, inputs in (merges | min_max).items() if value.type.is_float}
    bounded = {
        v for value, inputs in sources.items() for v in (value, *inputs) if ranges.get_range(v) != ANY_FLOAT
    }
    non_nan = bounded | set(sources)
    while maybe_nan := {
        value
        for value in non_nan - bounded
        if not (any if value in min_max else all)(source in non_nan for source in sources[value])
    }:
        non_nan -= maybe_nan
    return non_nan
