"""Inserts interrupt polls (safepoints), so that Ctrl-C can stop long-running code.

Each loop iteration and each call subtracts its estimated cost from a budget, and polls the runtime when that
is exhausted. A provably short loop is charged to the enclosing code instead. A cheap loop over vectors of
work items is not polled, because tiles have a bounded size and the thread pool polls between them.
"""

from rsfront.backends.cpu.codegen.operands import OperandEmitter
from rsfront.backends.cpu.llvm_builder import LLVMBuilder
from rsfront.backends.cpu.target import CpuTarget
from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import Function, LoopKind, Op, Region
from rsfront.ir.opcodes import Opcode
from rsfront.ir.thread_state import THREAD

THREAD_SIZE = THREAD.size + 8  # callers and callees share the budget, which follows the thread state

# In IR operations.
_POLL_INTERVAL = 1 << 21
_MAX_UNPOLLED_COST = 1 << 16
_MAX_VECTOR_BODY_COST = 1 << 10

_COLD_WEIGHTS = ', !prof !{!"branch_weights", i32 1, i32 1000000}'


def _get_max_trip_count(loop: Op) -> int | None:
    """An upper bound, if an induction variable steps from one constant until it passes another."""
    body = loop.regions[0]
    counters = {}
    for param, start, next_value in zip(body.params, loop.args, body.yields):
        if not param.type.is_float and start.const is not None:
            base, step = split_constant(next_value)
            if base is param and 0 < abs(step) < _MAX_UNPOLLED_COST:
                counters[param] = start.const, step
    worklist = [op.args[0] for op in loop.breaks]
    while worklist:
        test = worklist.pop().op
        if test and test.opcode is Opcode.OR:
            worklist += test.args
        elif test and test.opcode.is_integer_ordering:
            for (variable, end), is_increasing in ((test.args, False), (test.args[::-1], True)):
                base, offset = split_constant(variable)
                if base in counters and end.const is not None:
                    start, step = counters[base]
                    first = start + offset
                    unsigned_wrap = test.opcode.is_unsigned and min(first, end.const + step) < 0
                    if (
                        (step > 0) == is_increasing
                        and max(abs(first), abs(end.const)) < _MAX_UNPOLLED_COST
                        and not unsigned_wrap
                    ):
                        return max((end.const - first) // step, 0) + 2
    return None


class InterruptPoller:
    def __init__(
        self,
        llvm: LLVMBuilder,
        operands: OperandEmitter,
        target: CpuTarget,
        function: Function,
        exit_label: str,
    ) -> None:
        """`exit_label` is the block that an interrupted function branches to."""
        self._llvm = llvm
        self._operands = operands
        self._target = target
        self._function = function
        self._exit_label = exit_label
        self._iteration_costs: dict[Op, int] = {}
        self._prepaid_costs: dict[Op, int] = {}  # cost per iteration of the loops that are charged on entry
        self._cost = self._estimate_cost(function.body)
        self._budget = ""

    def _estimate_cost(self, region: Region) -> int:
        """The cost of `region`, including the nested loops that do not poll."""
        total = len(region.ops)
        for op in region.ops:
            cost = sum(map(self._estimate_cost, op.regions)) + (op.loop_kind not in (None, LoopKind.ROW))
            if op.opcode is Opcode.LOOP and op.regions[0].find_children(Opcode.TRIP_COUNT):
                self._prepaid_costs[op] = cost
            elif op.opcode is Opcode.LOOP and not (
                cost <= _MAX_VECTOR_BODY_COST and self._is_vector_loop(op)
            ):
                count = _get_max_trip_count(op)
                if count is None or count * cost > _MAX_UNPOLLED_COST:
                    self._iteration_costs[op] = cost + 1
                else:
                    cost *= count
            elif op.opcode is Opcode.CLEAR:
                cost = op.args[0].size // 64  # type: ignore[attr-defined]
            total += cost
        return total

    def _is_vector_loop(self, loop: Op) -> bool:
        return self._operands.lanes > 1 and bool(loop.regions[0].find_all(Opcode.WORK_ITEM))

    def begin_function(self, is_entry: bool) -> None:
        llvm, is_leaf = self._llvm, is_entry and not self._function.find_callees()
        self._budget = llvm.emit_alloca("i64") if is_leaf else llvm.emit_gep("%thread", THREAD.size)
        if is_entry:
            llvm.emit_store("i64", str(_POLL_INTERVAL), self._budget)
        else:
            self._charge_budget(self._cost + 1)

    def begin_loop(self, loop: Op) -> None:
        for trip_count in loop.regions[0].find_children(Opcode.TRIP_COUNT):
            count = self._llvm.emit_value(f"zext i32 {self._operands.get_operand(trip_count.args[0])} to i64")
            self._charge_budget(self._llvm.emit_value(f"mul i64 {count}, {self._prepaid_costs[loop]}"))

    def begin_iteration(self, loop: Op) -> None:
        if loop in self._iteration_costs:
            self._charge_budget(self._iteration_costs[loop])

    def _charge_budget(self, cost: int | str) -> None:
        llvm = self._llvm
        remaining = llvm.emit_value(f"sub i64 {llvm.emit_load('i64', self._budget)}, {cost}")
        llvm.emit_store("i64", remaining, self._budget)
        with llvm.emit_if(llvm.emit_value(f"icmp slt i64 {remaining}, 0"), weights=_COLD_WEIGHTS):
            llvm.emit_store("i64", str(_POLL_INTERVAL), self._budget)
            # The poll preserves the script's memory and registers, so the enclosing loop needs no spills.
            convention, attribute = self._target.preserving_convention
            call = f"call {convention} i1 {self._operands.load_host_field('poll')}(ptr %state) {attribute}"
            resume = llvm.create_label()
            llvm.emit_branch(
                llvm.emit_value(f"{call} cold memory(inaccessiblemem: readwrite)"), self._exit_label, resume
            )
            llvm.start_block(resume)
