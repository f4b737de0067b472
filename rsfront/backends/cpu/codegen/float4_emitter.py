"""Emits the groups that `analysis/float4_groups.py` finds, as vectors of interleaved channels."""

from rsfront.backends.cpu.analysis.float4_groups import Float4Groups
from rsfront.backends.cpu.codegen.instructions import InstructionEmitter, OperandSource
from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.llvm_builder import vector_type
from rsfront.ir.nodes import Value


class Float4Emitter:
    def __init__(self, operands: OperandSource, groups: Float4Groups) -> None:
        self.members = groups.members
        self.type = vector_type(4 * operands.lanes, "float")
        self._operands = operands
        self._llvm = operands.llvm

    def bind_group(self, value: Value, vector: str) -> None:
        self._llvm.available["cells", self.members[value][0]] = vector

    def get_interleaved(self, value: Value) -> str:
        """All four channels of the group of `value`, in memory order."""
        llvm, lanes = self._llvm, 4 * self._operands.lanes
        if value not in self.members:
            return llvm.emit_splat(lanes, "float", self._operands.get_operand(value))
        if ("cells", self.members[value][0]) not in llvm.available:
            assert value.op
            self.bind_group(
                value,
                InstructionEmitter(llvm, lanes).emit_pure(
                    value.op, list(map(self.get_interleaved, value.op.args))
                ),
            )
        return str(llvm.available["cells", self.members[value][0]])

    def get_channel(self, value: Value) -> str:
        llvm, (group, channel) = self._llvm, self.members[value]
        if ("channels", group) not in llvm.available:
            llvm.available["channels", group] = shuffles.split_channels(
                llvm, "float", self._operands.lanes, self.get_interleaved(value)
            )
        return str(llvm.available["channels", group][channel])

    def is_complete_group(self, values: tuple[Value, ...]) -> bool:
        group = self.members.get(values[0], (-1, 0))[0]
        return [self.members.get(value) for value in values] == [(group, channel) for channel in range(4)]
