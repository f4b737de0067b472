"""Specializes a kernel for the values of the integer globals that control it.

Requires hoisted invariant globals. A constant radius, for example, lets its loops unroll, which bounds the
range of their sums and so enables integer narrowing.
"""

from collections.abc import Mapping

from rsfront.ir.builder import Values
from rsfront.ir.fold import match_counter_step
from rsfront.ir.nodes import I32, Function, Op, Statics, Value, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph
from rsfront.passes.transforms.inlining import simplify_function

_MAX_GLOBALS = 8

_Globals = frozenset[Op]


def _get_byte_range(op: Op, statics: Statics) -> range:
    object_number, offset, size = op.global_slice
    start = statics.objects[object_number].offset + offset
    return range(start, start + size)


class _SpecializableGlobalFinder:
    def __init__(self, entry: Function) -> None:
        self.candidates: set[Op] = set()
        self._sources: dict[Value, _Globals] = {}  # for each value that depends only on integer globals
        self._visit_ops(entry.body.ops)

    def _get_sources(self, *values: Value) -> _Globals | None:
        variables = [value for value in values if value.const is None]
        if all(value in self._sources for value in variables):
            return frozenset().union(*(self._sources[value] for value in variables))
        return None

    def _visit_ops(self, ops: list[Op]) -> None:
        for op in ops:
            if op.opcode is Opcode.GLOBAL and op.results[0].type is I32:
                self._sources[op.results[0]] = frozenset([op])
            elif op.opcode is Opcode.LOOP:
                self._visit_loop(op)
            elif op.opcode.is_arithmetic and (sources := self._get_sources(*op.args)) is not None:
                self._sources[op.results[0]] = sources
            elif op.opcode in (Opcode.IF, Opcode.SELECT) or op.opcode.is_division:
                self.candidates |= self._get_sources(op.args[op.opcode.is_division]) or set()
                for arm in op.regions:
                    self._visit_ops(arm.ops)

    def _visit_loop(self, op: Op) -> None:
        """Records the globals only if they determine the loop's trip count."""
        body = op.regions[0]
        for param, start, next_value in zip(body.params, op.args, body.yields):
            if (step := match_counter_step(param, next_value)) and (
                sources := self._get_sources(start, step)
            ) is not None:
                self._sources[param] = sources
        self._visit_ops(body.ops)
        self.candidates |= self._get_sources(*(inner.args[0] for inner in op.breaks)) or set()


def find_specializable_bytes(entry: Function, statics: Statics) -> list[int]:
    """Returns the byte offsets of globals that are loop bounds, conditions or divisors; [] if too many."""
    candidates = _SpecializableGlobalFinder(entry).candidates
    if len(candidates) > _MAX_GLOBALS:
        return []
    return sorted({offset for op in candidates for offset in _get_byte_range(op, statics)})


def specialize_globals(root: Function, statics: Statics, specialized: Mapping[int, int]) -> Function:
    """`specialized` maps offsets in the globals block to byte values."""
    root = rewrite_call_graph(root, lambda _: _GlobalSpecializer(statics, specialized))
    simplify_function(root, statics, for_kernel=True, is_entry=True)
    return root


class _GlobalSpecializer(Rewriter):
    def __init__(self, statics: Statics, specialized: Mapping[int, int]) -> None:
        super().__init__(statics)
        self._specialized = specialized

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.GLOBAL and op.results[0].type is I32:
            offsets = _get_byte_range(op, self.b.statics)
            if all(offset in self._specialized for offset in offsets):
                return [i32(int.from_bytes([self._specialized[offset] for offset in offsets], "little"))]
        return super().rewrite_op(op, args)
