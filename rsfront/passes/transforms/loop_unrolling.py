"""Fully unrolls loops with a constant trip count, if they are small or if mem2reg can then promote arrays."""

from rsfront.ir.builder import Values
from rsfront.ir.nodes import Function, Op, Region, Slot, Statics, Value
from rsfront.ir.opcodes import Opcode
from rsfront.ir.operations import evaluate_op
from rsfront.passes.rewriter import Rewriter

_MAX_TRIP_COUNT = 64
_MAX_UNROLLED_OPS = 1000  # sizes count IR operations after unrolling
_MAX_PROMOTING_OPS = 3000
_MAX_FUNCTION_OPS = 8000
_DEFAULT_TRIP_COUNT = 4


def _evaluate_constant(value: Value, known: dict[Value, Value | None]) -> Value | None:
    if value.const is not None:
        return value
    if value not in known:
        known[value] = None
        if value.op and value.op.opcode.is_pure:
            args = tuple(filter(None, (_evaluate_constant(arg, known) for arg in value.op.args)))
            if len(args) == len(value.op.args):
                known[value] = evaluate_op(value.op.opcode, value.type, args)
    return known[value]


def _find_trip_count(loop: Op) -> tuple[int, Op] | None:
    """Returns the number of complete iterations and the break that ends the loop, if both are constant."""
    body = loop.regions[0]
    breaks = loop.breaks
    params = [_evaluate_constant(arg, {}) for arg in loop.args]
    for trip_count in range(_MAX_TRIP_COUNT + 1):
        known = dict(zip(body.params, params))
        for op in breaks:
            taken = _evaluate_constant(op.args[0], known)
            if taken is None:
                return None
            if taken.const:
                return trip_count, op
        params = [_evaluate_constant(value, known) for value in body.yields]
    return None


def _find_indexed_slots(body: Region) -> set[Slot]:
    accesses = (op.args for op in body.find_all(Opcode.LOAD, Opcode.STORE))
    return {base for base, offset, *_ in accesses if isinstance(base, Slot) and offset.const is None}


def _find_unpromotable_slots(body: Region) -> set[Slot]:
    """Returns the slots indexed in a loop with a data-dependent exit, as in an insertion sort."""
    unpromotable: set[Slot] = set()
    loaded: set[Value] = set()
    for op in body.walk():
        if op.opcode is Opcode.LOAD or op.regions or loaded.intersection(op.args):
            loaded.update(op.results)
    for loop in body.find_all(Opcode.LOOP):
        if any(op.args[0] in loaded for op in loop.breaks):
            unpromotable |= _find_indexed_slots(loop.regions[0])
    return unpromotable


def find_unrollable_loops(function: Function, for_kernel: bool) -> dict[Op, tuple[int, Op]]:
    """Host code unrolls only loops of at most one iteration, because LLVM's late unrolling does better."""
    exits = {op: exit for op in function.body.find_all(Opcode.LOOP) if (exit := _find_trip_count(op))}

    def estimate_size(region: Region) -> int:
        total = len(region.ops)
        for op in region.ops:
            trip_count = (
                exits[op][0] if op in exits else _DEFAULT_TRIP_COUNT if op.opcode is Opcode.LOOP else 1
            )
            total += sum(map(estimate_size, op.regions)) * max(trip_count, 1)
        return total

    selected = {}
    budget = _MAX_FUNCTION_OPS - function.body.count_ops() if exits and for_kernel else 0
    for loop, (trip_count, _) in exits.items():
        body = loop.regions[0]
        size = trip_count * estimate_size(body)
        threshold = _MAX_UNROLLED_OPS
        if _find_indexed_slots(body):
            threshold = 0 if _find_unpromotable_slots(body) else _MAX_PROMOTING_OPS
        if trip_count <= 1 or size <= min(budget, threshold):
            selected[loop] = exits[loop]
            budget -= size * (trip_count > 1)
    return selected


class LoopUnroller(Rewriter):
    def __init__(self, statics: Statics, loops: dict[Op, tuple[int, Op]]) -> None:
        super().__init__(statics)
        self._loops = loops

    def rewrite_loop(self, op: Op, initial: Values) -> Values:
        if op not in self._loops:
            return super().rewrite_loop(op, initial)
        trip_count, exit = self._loops[op]
        body = op.regions[0]
        body_ops = [inner for inner in body.ops if inner.opcode is not Opcode.BREAK]
        for _ in range(trip_count):
            initial = self.rewrite_region(Region(body.params, body_ops, body.yields), initial)
        final_ops = [inner for inner in body.ops[: body.ops.index(exit)] if inner.opcode is not Opcode.BREAK]
        return self.rewrite_region(Region(body.params, final_ops, list(exit.args[1:])), initial)
