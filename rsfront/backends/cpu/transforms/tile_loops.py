"""Builds the loop nest that runs one tile of a launch, one vector of work items at a time.

Tiles are equal ranges of those vectors in row-major order. A linearized launch is a single row.
A kernel that traverses image columns runs its tile in column tiles, so that it reuses each cache line before
eviction. For other kernels, one column tile covers the whole width.
"""

from functools import partial

from rsfront.ir.builder import Builder
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.nodes import I32, I64, Function, LoopKind, Statics, Value, i64
from rsfront.ir.opcodes import Opcode


def build_tile_entry(body: KernelBody, statics: Statics, linearized: bool) -> Function:
    b = Builder(statics)
    lanes, tile, tiles = (
        b.cast_int(v, I64)
        for v in (b.get_thread_index("lanes"), b.get_thread_index("tile"), b.get_launch_field("tiles"))
    )
    start = {axis: b.cast_int(b.get_launch_field(f"{axis}_start"), I64) for axis in "xyz"}
    size = {axis: b.sub(b.cast_int(b.get_launch_field(f"{axis}_end"), I64), start[axis]) for axis in "xyz"}

    def divide_ceil(total: Value, divisor: Value) -> Value:
        return b.udiv(b.add(total, b.sub(divisor, i64(1))), divisor)

    per_row = divide_ceil(size["x"], lanes)
    vectors = b.mul(per_row, b.mul(size["y"], size["z"]))
    first, end = (b.udiv(b.mul(vectors, b.add(tile, i64(n))), tiles) for n in (0, 1))
    tile_width = b.udiv(b.cast_int(b.get_thread_index("strip"), I64), lanes)
    state = body.emit_prologue(b)

    def emit_row(tile_start: Value, row: Value) -> None:
        y = b.cast_int(b.add(start["y"], b.urem(row, size["y"])), I32)
        z = b.cast_int(b.add(start["z"], b.udiv(row, size["y"])), I32)

        tile_end = b.smin(b.add(tile_start, tile_width), per_row)

        def get_column(vector: Value) -> Value:
            clamped = b.smin(b.smax(b.sub(vector, b.mul(row, per_row)), tile_start), tile_end)
            return b.cast_int(b.add(start["x"], b.mul(clamped, lanes)), I32)

        last = get_column(end)

        def emit_vector(x_first: Value) -> None:
            b.emit_op(Opcode.ROW_BOUNDS, [x_first, b.umin(last, b.get_launch_field("x_end"))])
            x = b.add(x_first, b.get_thread_index("lane"))
            visit = (
                partial(body.emit_linear_work_item, b, state, x)
                if linearized
                else partial(body.emit_work_item, b, state, x, y, z)
            )
            b.if_(b.ult(x, b.get_launch_field("x_end")), visit)

        b.emit_for(get_column(first), last, emit_vector, b.get_thread_index("lanes"), LoopKind.ROW)

    def emit_column_tile(tile_start: Value) -> None:
        b.emit_for(b.udiv(first, per_row), divide_ceil(end, per_row), partial(emit_row, tile_start))

    b.emit_for(i64(0), per_row, emit_column_tile, tile_width)
    body.emit_epilogue(
        b,
        state,
        b.add(b.mul(b.get_thread_index("tile"), b.get_thread_index("lanes")), b.get_thread_index("lane")),
    )
    return Function(body.name, body=b.finish_region())
