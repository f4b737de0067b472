"""Bottom-up inlining. Each function is simplified after its calls are inlined.

A kernel inlines every non-recursive call up to a size limit, because vectorization needs a single body.
Host code inlines only the profitable calls.
"""

from rsfront.ir.builder import Values
from rsfront.ir.nodes import Function, Op, Region, Site, Slot, Statics, find_reachable, i64
from rsfront.ir.opcodes import Opcode
from rsfront.ir.thread_state import THREAD
from rsfront.passes.analysis.slots import find_slots
from rsfront.passes.rewriter import Rewriter
from rsfront.passes.transforms.dead_code_elimination import eliminate_dead_code
from rsfront.passes.transforms.loop_unrolling import LoopUnroller, find_unrollable_loops
from rsfront.passes.transforms.mem2reg import SlotPromoter, find_promotable_slots

# Sizes count IR operations. A call is profitable if it is in a loop or is passed the address of a local.
_MAX_KERNEL_OPS = 40_000
_MAX_HOST_OPS = 4000
_ALWAYS_INLINE_OPS = 24
_PROFITABLE_INLINE_OPS = 400
_MAX_SIMPLIFY_ITERATIONS = 12


def is_recursive(function: Function) -> bool:
    return any(function in caller.find_callees() for caller in find_reachable(function))


def simplify_function(function: Function, statics: Statics, for_kernel: bool, is_entry: bool = False) -> None:
    """Runs mem2reg, loop unrolling and dead-code elimination in place, to a fixed point."""
    is_stable = False
    for _ in range(_MAX_SIMPLIFY_ITERATIONS):
        eliminate_dead_code(function)
        rewriter: Rewriter
        if slots := find_promotable_slots(function, is_entry):
            rewriter, is_stable = SlotPromoter(statics, slots), False
        elif loops := find_unrollable_loops(function, for_kernel):
            rewriter, is_stable = LoopUnroller(statics, loops), False
        elif not is_stable and function.body.find_all(Opcode.LOOP):
            # Loop-invariant parameters are only detected on a second rewrite.
            rewriter, is_stable = Rewriter(statics), True
        else:
            return
        function.body = rewriter.rewrite_body(function)
    eliminate_dead_code(function)


class Inliner:
    def __init__(self, statics: Statics, for_kernel: bool) -> None:
        self.statics = statics
        self.for_kernel = for_kernel
        self._prepared: dict[Function, Function] = {}
        self._sizes: dict[Function, int] = {}  # of the functions that may be inlined

    def inline_calls(self, function: Function) -> Function:
        result = Function(function.name, function.result_types)
        self._build_body(result, function, is_entry=True)
        return result

    def prepare_callee(self, function: Function) -> Function:
        if function not in self._prepared:
            result = self._prepared[function] = Function(function.name, function.result_types)
            self._build_body(result, function, is_entry=False)
            if not is_recursive(function):
                self._sizes[result] = result.body.count_ops()
        return self._prepared[function]

    def _build_body(self, result: Function, function: Function, is_entry: bool) -> None:
        callees = {callee: self.prepare_callee(callee) for callee in function.find_callees()}
        rewriter = _CallInliner(self.statics, self._select_calls(function.body, is_entry), self.for_kernel)
        rewriter.callees = callees
        result.body = rewriter.rewrite_body(function)
        simplify_function(result, self.statics, self.for_kernel, is_entry)

    def _select_calls(self, body: Region, is_entry: bool) -> set[Op]:
        callees = {op: self._prepared[op.callee] for op in body.find_all(Opcode.CALL)}
        sizes = {op: self._sizes[callee] for op, callee in callees.items() if callee in self._sizes}
        budget = _MAX_KERNEL_OPS if self.for_kernel else _MAX_HOST_OPS
        if is_entry or (self.for_kernel and sum(sizes.values()) <= budget):
            return set(sizes)
        looping = body.find_ops_in_loops()
        calls = set()
        for op, size in sizes.items():
            is_profitable = op in looping or any(isinstance(arg, Slot) for arg in op.args)
            if size <= _ALWAYS_INLINE_OPS or (is_profitable and size <= min(budget, _PROFITABLE_INLINE_OPS)):
                calls.add(op)
                budget -= size
        return calls


class _CallInliner(Rewriter):
    def __init__(self, statics: Statics, calls: set[Op], for_kernel: bool) -> None:
        super().__init__(statics)
        self._calls = calls
        self._for_kernel = for_kernel
        self._caller: Site | None = None

    def map_site(self, op: Op) -> Site | None:
        return op.site.add_caller(self._caller) if op.site and self._caller else op.site or self._caller

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode is Opcode.HOST_CALL and op.symbol in ("flush", "send") and self._for_kernel:
            return [i64(0)]  # a kernel's log is read when the launch ends
        if op not in self._calls:
            return super().rewrite_op(op, args)
        body = self.callees[op.callee].body
        outer, self._caller = self.value_map, self.b.site
        self.value_map = {slot: Slot(slot.name, slot.size) for slot in find_slots(body) if slot is not THREAD}
        results = self.rewrite_region(body, args)
        self.value_map, self._caller = outer, None
        return results
