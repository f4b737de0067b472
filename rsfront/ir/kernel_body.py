"""A kernel's target-independent body, which a back end wraps in loops over lanes and threads."""

from dataclasses import dataclass
from typing import ClassVar

from rsfront.ir import thread_state
from rsfront.ir.builder import Builder
from rsfront.ir.nodes import I32, I64, Function, Slot, Ty, Value, i32
from rsfront.ir.opcodes import Opcode


@dataclass
class KernelBody:
    # The accumulator object, x, y, z, and the work item's linear index in the launch.
    WORK_ITEM_PARAMETERS: ClassVar[tuple[Ty, ...]] = (I32, I32, I32, I32, I64)

    name: str
    work_item: Function
    # A reduction also has an accumulator for each lane or thread.
    state_size: int = 0
    init_accumulator: Function | None = None  # (accumulator)
    save_partial: Function | None = None  # (accumulator, index of the partial result)
    merge_accumulators: Function | None = None  # (destination accumulator, source accumulator)

    def emit_prologue(self, b: Builder) -> Value:
        """Emits per-thread initialization, and returns the accumulator object."""
        if not self.init_accumulator:
            return i32(0)
        state = Slot("accumulator", self.state_size)
        b.emit_op(Opcode.CLEAR, [state])
        b.emit_op(Opcode.CALL, [state], (), self.init_accumulator)
        return state

    def emit_work_item(
        self, b: Builder, state: Value, x: Value, y: Value, z: Value, index: Value | None = None
    ) -> None:
        """Emits one work item. The linear `index` is computed from the coordinates if omitted."""
        if index is None:
            width, height = (b.cast_int(get_launch_extent(b, axis), I64) for axis in "xy")
            row = b.add(b.mul(b.cast_int(z, I64), height), b.cast_int(y, I64))
            index = b.add(b.mul(row, width), b.cast_int(x, I64))
        x, y, z = (
            b.emit_pure(Opcode.COORDINATE, I32, (value,), axis) for axis, value in zip("xyz", (x, y, z))
        )
        b.emit_op(Opcode.WORK_ITEM, [index])
        thread_state.store_word(b, "cell", index)
        thread_state.store_word(b, "random", b.cast_int(i32(0), I64))
        b.emit_op(Opcode.CALL, (state, x, y, z, index), (), self.work_item)

    def emit_linear_work_item(self, b: Builder, state: Value, index: Value) -> None:
        """Emits the work item at a 32-bit linear `index`. Unused coordinates cost no division."""
        width, height = get_launch_extent(b, "x"), get_launch_extent(b, "y")
        row = b.udiv(index, width)
        y, z = b.if_(
            b.sle(b.get_launch_field("dim_z"), i32(1)),
            lambda: [row, i32(0)],
            lambda: [b.urem(row, height), b.udiv(row, height)],
        )
        self.emit_work_item(b, state, b.urem(index, width), y, z, b.cast_int(index, I64))

    def emit_epilogue(self, b: Builder, state: Value, index: Value) -> None:
        if self.save_partial:
            b.emit_op(Opcode.CALL, (state, b.cast_int(index, I64)), (), self.save_partial)


def get_launch_extent(b: Builder, axis: str) -> Value:
    """Returns the launch's size along `axis`, or 1 if the launch has no such axis."""
    return b.smax(b.get_launch_field(f"dim_{axis}"), i32(1))
