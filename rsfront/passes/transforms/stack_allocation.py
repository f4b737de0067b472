"""Spills slots to the thread's software stack, and adds call-depth checks to recursive functions.

Only small, non-escaping slots stay in the native frame, which bounds the native stack size.
"""

from dataclasses import dataclass

from rsfront.abi import layouts
from rsfront.ir import thread_state
from rsfront.ir.nodes import I32, Fault, Function, Region, Slot, Statics, Value, find_reachable, i64
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.effects import walk_call_graph
from rsfront.passes.analysis.slots import find_slots
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph
from rsfront.passes.transforms.inlining import is_recursive
from rsfront.passes.transforms.mem2reg import find_escaping_slots

_MAX_FRAME_BYTES = 16 << 10
_MAX_STACK_BYTES = layouts.ON_STACK * layouts.STACK_ALIGN - layouts.STACK_ALIGN


@dataclass(frozen=True)
class StackPlan:
    spilled: dict[Function, list[Slot]]
    recursive: set[Function]
    size: int  # bytes of stack for each thread
    max_call_depth: int


def _find_spilled_slots(function: Function, recursive: bool) -> list[Slot]:
    # A GPU has no atomics on its local memory.
    atomic = (op.args[0] for op in function.body.find_all(Opcode.ATOMIC))
    escaped = find_escaping_slots(function) | {slot for slot in atomic if isinstance(slot, Slot)}
    budget = 0 if recursive else _MAX_FRAME_BYTES
    spilled = []
    for slot in dict.fromkeys([*find_slots(function.body), *escaped]):
        if slot is thread_state.THREAD:
            continue
        if slot in escaped or slot.size > budget:
            spilled.append(slot)
        else:
            budget -= slot.size
    return spilled


def plan_stack(root: Function, for_kernel: bool) -> StackPlan:
    functions = find_reachable(root)
    recursive = set(filter(is_recursive, functions))
    spilled = {function: _find_spilled_slots(function, function in recursive) for function in functions}
    size = sum(slot.size + 2 * layouts.STACK_ALIGN for slots in spilled.values() for slot in slots)
    has_reserve = any(op.opcode is Opcode.RESERVE for op in walk_call_graph(root))
    if has_reserve or any(spilled[function] for function in recursive):
        size += layouts.KERNEL_STACK_BYTES if for_kernel else layouts.HOST_STACK_BYTES
    max_call_depth = layouts.MAX_KERNEL_CALL_DEPTH if for_kernel else layouts.MAX_HOST_CALL_DEPTH
    size = min(size + -size % layouts.STACK_ALIGN, _MAX_STACK_BYTES)
    return StackPlan(spilled, recursive, size, max_call_depth)


def allocate_stack_objects(root: Function, statics: Statics, plan: StackPlan) -> Function:
    if not (plan.size or plan.recursive):
        return root
    return rewrite_call_graph(root, lambda function: _StackAllocator(statics, plan, function))


class _StackAllocator(Rewriter):
    def __init__(self, statics: Statics, plan: StackPlan, function: Function) -> None:
        super().__init__(statics)
        self._spilled = plan.spilled[function]
        self._depth_limit = plan.max_call_depth if function in plan.recursive else 0

    def rewrite_body(self, function: Function) -> Region:
        b = self.b
        params = [b.add_param(param.type) for param in function.body.params]
        saved: dict[str, Value] = {}
        if self._depth_limit:
            depth = saved["depth"] = thread_state.load_word(b, "depth")
            limit = i64(self._depth_limit)
            b.emit_check(b.ult(depth, limit), Fault("recursion"), depth, limit)
            thread_state.store_word(b, "depth", b.add(depth, i64(1)))
        if self._spilled:
            saved["stack_top"] = thread_state.load_word(b, "stack_top")
        sites = {op.args[0]: op.site for op in function.body.find_all(Opcode.CLEAR)}
        for slot in self._spilled:
            b.site = sites.get(slot)
            self.value_map[slot] = b.emit_op(Opcode.RESERVE, [i64(slot.size)], [I32])[0]
        results = self.rewrite_region(function.body, params)
        for word, value in saved.items():
            thread_state.store_word(b, word, value)
        return b.finish_region(results)
