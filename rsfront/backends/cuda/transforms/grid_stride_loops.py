"""Builds the grid-stride loops that distribute a launch over threads, so that any grid covers any launch.

A thread processes a span of adjacent work items per iteration. `thread_coarsening.py` later sets its length.
"""

from collections.abc import Callable
from functools import partial

from rsfront.ir.builder import Builder, Values
from rsfront.ir.kernel_body import KernelBody, get_launch_extent
from rsfront.ir.nodes import I32, I64, Access, Function, Op, Region, Slot, Statics, Value, i32, i64
from rsfront.ir.opcodes import Opcode

WARP_SIZE = 32
_MAX_SHUFFLE_BYTES = 64  # of the accumulator


def uses_warp_reduction(kernel: KernelBody) -> bool:
    """Whether each warp, not each thread, produces one partial result."""
    return 0 < kernel.state_size <= _MAX_SHUFFLE_BYTES


def contains_work_items(op: Op) -> bool:
    """Whether `op` is a loop over work items, or a branch that contains one."""
    return any(region.find_all(Opcode.WORK_ITEM) for region in op.regions)


def find_outer_loop(body: Region) -> int:
    return next(index for index, op in enumerate(body.ops) if contains_work_items(op))


def build_grid_entry(kernel: KernelBody, statics: Statics, linearized: bool) -> Function:
    b = Builder(statics)
    state = kernel.emit_prologue(b)

    def emit_axis_loop(axis: str, body: Callable[[Value], None]) -> None:
        first = b.add(b.get_launch_field(f"{axis}_start"), b.get_thread_index(axis))
        b.emit_for(first, b.get_launch_field(f"{axis}_end"), body, b.get_thread_index(f"{axis}_threads"))

    def emit_x_loop(body: Callable[[Value], None]) -> None:
        # Spans start at multiples of their length, whatever `x_start` is, so that they are aligned.
        length, start, end = (
            b.get_thread_index("cells"),
            i32(0) if linearized else b.get_launch_field("x_start"),
            b.get_launch_field("x_end"),
        )

        def visit_span(span: Value) -> Values:
            first = b.mul(span, length)
            b.break_if(b.ule(end, first))
            b.emit_op(Opcode.SPAN_START, [first])
            stop = b.umin(b.add(first, length), end)
            b.emit_for(first if linearized else b.umax(first, start), stop, body)
            return [b.add(span, b.get_thread_index("x_threads"))]

        b.emit_loop(
            visit_span,
            [
                b.get_thread_index("x")
                if linearized
                else b.add(b.udiv(start, length), b.get_thread_index("x"))
            ],
        )

    if linearized:
        emit_x_loop(partial(kernel.emit_linear_work_item, b, state))
    else:
        emit_axis_loop(
            "z",
            lambda z: emit_axis_loop(
                "y", lambda y: emit_x_loop(lambda x: kernel.emit_work_item(b, state, x, y, z))
            ),
        )
    if uses_warp_reduction(kernel):
        _reduce_warp(b, kernel, state)
    else:
        kernel.emit_epilogue(b, state, b.get_thread_index("worker"))
    return Function(kernel.name, body=b.finish_region())


def _reduce_warp(b: Builder, kernel: KernelBody, state: Value) -> None:
    """Tree reduction with warp shuffles, into lane 0. The last warp of a block may be partial."""
    # Numbered after all work items, so that a lane's own fault outranks any that it causes in the combiner.
    width, height, depth = (b.cast_int(get_launch_extent(b, axis), I64) for axis in "xyz")
    b.emit_op(Opcode.WORK_ITEM, [b.mul(b.mul(width, height), depth)])
    lane, other = b.and_(b.get_thread_index("rank"), i32(WARP_SIZE - 1)), Slot("other", kernel.state_size)
    chunk = Access(I32, min(kernel.state_size & -kernel.state_size, 4), checked=False)
    b.emit_op(Opcode.CLEAR, [other])

    def reduce_step(distance: Value) -> Values:
        b.break_if(b.eq(distance, i32(0)))
        for offset in map(i64, range(0, kernel.state_size, chunk.size)):
            b.store(
                other,
                offset,
                b.emit_op(Opcode.SHUFFLE, [*b.load(state, offset, chunk), distance], [I32]),
                chunk,
            )
        exists = b.ult(b.add(b.get_thread_index("rank"), distance), b.get_thread_index("block_threads"))
        should_merge = b.and_(b.ult(lane, distance), exists)
        b.if_(should_merge, lambda: b.emit_op(Opcode.CALL, [state, other], (), kernel.merge_accumulators))
        return [b.lshr(distance, i32(1))]

    b.emit_loop(reduce_step, [i32(WARP_SIZE // 2)])
    b.if_(b.eq(lane, i32(0)), lambda: kernel.emit_epilogue(b, state, b.get_thread_index("warp")))
