"""Optimization remarks: the source lines where vectorization is inefficient, and the reasons."""

from collections.abc import Iterator

from rsfront.backends.cpu.analysis.uniformity import UniformityAnalysis
from rsfront.backends.cpu.codegen.memory import get_vector_step
from rsfront.ir.nodes import Function, LoopKind, Op, Region, Value
from rsfront.ir.opcodes import Opcode


def _explain_index(value: Value, uniformity: UniformityAnalysis) -> str:
    """Traces the non-affine operands of `value` back to their origin."""
    while value.op and not value.op.regions and value.op.opcode not in (Opcode.READ, Opcode.UPDATE):
        if value.op.opcode in (Opcode.FPTOSI, Opcode.FPTOUI, Opcode.FPTOSI_FITTING):
            return "is computed in floating point"
        non_affine = [arg for arg in value.op.args if uniformity.get_step(arg) is None]
        if not non_affine:
            return "is not an affine function of x"
        value = non_affine[-1]
    if value.op and not value.op.regions:
        return "depends on data"
    return "depends on a divergent branch or loop"


def _format_remark(op: Op, uniformity: UniformityAnalysis, loop_depth: int) -> str:
    if op.opcode is Opcode.UPDATE:
        return "atomics are scalarized" + ", on a private copy of a small object" * bool(op.access.sharing)
    if op.opcode is Opcode.READ and op.access.is_table:
        return ""
    if op.opcode in (Opcode.READ, Opcode.WRITE) and op.args[2] in uniformity.varying:
        kind, step = "gather" if op.opcode is Opcode.READ else "scatter", uniformity.get_step(op.args[2])
        if step is None:
            return f"a {kind}, because the index {_explain_index(op.args[2], uniformity)}"
        if get_vector_step(op, step) is None:
            return f"a {kind}, because the addresses of adjacent lanes are {abs(step)} bytes apart"
    if op.opcode is Opcode.CHECK and loop_depth and not uniformity.is_decidable(op.args[0]):
        return (
            "a range check for each lane in a loop, "
            f"because the index {_explain_index(op.args[1], uniformity)}"
        )
    return ""


def _walk_with_depth(region: Region, loop_depth: int) -> Iterator[tuple[Op, int]]:
    for op in region.ops:
        yield op, loop_depth
        for inner in op.regions:
            yield from _walk_with_depth(inner, loop_depth + (op.opcode is Opcode.LOOP))


def collect_remarks(entry: Function) -> list[str]:
    """One `file:line: text` remark per source line and opcode of the vectorized `entry`."""
    uniformity, remarks = UniformityAnalysis(entry), dict[tuple[str, int, str], str]()
    body = entry.body.find_loops(LoopKind.INTERIOR, LoopKind.ROW)[0].regions[0]
    for op, loop_depth in _walk_with_depth(body, 0):
        if op.site and (text := _format_remark(op, uniformity, loop_depth)):
            file = op.site.span.file
            remarks.setdefault(
                (file.name, file.get_position(op.site.span.start)[0], op.opcode.mnemonic), text
            )
    return [f"{file}:{line}: {text}" for (file, line, _), text in sorted(remarks.items())]
