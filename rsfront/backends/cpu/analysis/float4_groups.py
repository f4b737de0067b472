"""SLP vectorization: finds `float4` values whose channels undergo isomorphic operations.

Such channels share a value number and stay interleaved, as in memory, in one vector of four times the lane
count. The vector is transposed only where a single channel is used.
"""

from collections import defaultdict

from rsfront.backends.cpu.analysis.uniformity import UniformityAnalysis
from rsfront.ir.nodes import F32, Function, Op, Ramp, Region, Value
from rsfront.ir.opcodes import Opcode

_ELEMENTWISE_OPS = {Opcode.FADD, Opcode.FSUB, Opcode.FMUL, Opcode.FDIV, Opcode.FMA}
_ELEMENTWISE_OPS |= {Opcode.FNEG, Opcode.FABS, Opcode.FSQRT, Opcode.FMIN, Opcode.FMAX}


def is_contiguous_float4(op: Op) -> bool:
    return (op.access.type, op.access.count, op.access.ramp) == (F32, 4, Ramp(16))


class Float4Groups:
    def __init__(self, function: Function, uniformity: UniformityAnalysis) -> None:
        self.members: dict[Value, tuple[int, int]] = {}  # (value number, channel)
        self._uniformity = uniformity
        self._numbering: dict[object, int] = {}
        self._hints: dict[Value, int] = {}  # the channel that each value probably belongs to
        for op in function.body.walk():
            if op.opcode is Opcode.READ and is_contiguous_float4(op):
                self._hints.update({result: channel for channel, result in enumerate(op.results)})
            elif op.opcode in _ELEMENTWISE_OPS and (hinted := [arg for arg in op.args if arg in self._hints]):
                self._hints[op.results[0]] = self._hints[hinted[0]]
        if self._hints:
            self._visit_region(function.body)
            self._drop_partial_groups()

    def _get_operand_key(self, value: Value) -> object:
        return self.members[value][0] if value in self.members else value

    def _add_members(self, members: dict[Value, tuple[object, int]]) -> None:
        for value, (key, channel) in members.items():
            self.members[value] = self._numbering.setdefault(key, len(self._numbering)), channel

    def _visit_region(self, region: Region) -> None:
        for op in region.ops:
            if op.opcode is Opcode.READ and is_contiguous_float4(op):
                self._add_members({result: (op, channel) for channel, result in enumerate(op.results)})
            elif op.opcode in _ELEMENTWISE_OPS:
                channels = {
                    self.members.get(arg, (0, -1))[1] for arg in op.args if arg in self._uniformity.varying
                }
                if len(channels) == 1 and (channel := channels.pop()) >= 0:
                    self._add_members(
                        {op.results[0]: ((op.opcode, *map(self._get_operand_key, op.args)), channel)}
                    )
            elif op.opcode is Opcode.LOOP and op not in self._uniformity.divergent:
                self._visit_loop(op)
            else:
                for inner in op.regions:
                    self._visit_region(inner)

    def _predict_channel(self, value: Value) -> int | None:
        if value.op and value.op.opcode is Opcode.LOOP:
            break_op = value.op.breaks[0]
            yielded = dict(zip(value.op.regions[0].params, value.op.regions[0].yields))
            exit_value = break_op.args[1 + value.op.results.index(value)]
            return self._predict_channel(yielded.get(exit_value, exit_value))
        return self._hints.get(value)

    def _visit_loop(self, op: Op) -> None:
        """Optimistically groups the loop-carried values, and backtracks unless the body preserves that."""
        body, previous = op.regions[0], set(self.members)
        carried: dict[Value, tuple[object, int]] = {}
        for param, start, yielded in zip(body.params, op.args, body.yields):
            channel = self._predict_channel(yielded)
            if channel is not None and (
                start not in self._uniformity.varying or self.members.get(start, (0, -1))[1] == channel
            ):
                carried[param] = (op, "carried", self._get_operand_key(start)), channel
        self._add_members(carried)
        self._visit_region(body)
        next_groups = defaultdict(set)
        for param, yielded in zip(body.params, body.yields):
            if param in carried:
                group, channel = self.members.get(yielded, (-1, -1))
                next_groups[self.members[param][0]].add(group if channel == self.members[param][1] else -1)
        if any(len(groups) > 1 or -1 in groups for groups in next_groups.values()):
            self.members = {value: member for value, member in self.members.items() if value in previous}
            self._visit_region(body)
        exits = [inner.args[1:] for inner in op.breaks]
        for result, exit_value in zip(op.results, exits[0]) if len(exits) == 1 else ():
            if exit_value in self.members:
                self._add_members(
                    {result: ((op, "result", self.members[exit_value][0]), self.members[exit_value][1])}
                )

    def _drop_partial_groups(self) -> None:
        """An operation on just one or two channels is cheaper after the transposition."""
        channels = defaultdict(set)
        for group, channel in self.members.values():
            channels[group].add(channel)
        partial = {value for value, (group, _) in self.members.items() if len(channels[group]) < 3}
        if any(not value.op or value.op.opcode is Opcode.LOOP for value in partial):
            partial = set(self.members)
        self.members = {value: member for value, member in self.members.items() if value not in partial}
