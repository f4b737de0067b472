"""Emits LLVM IR in the SPMD model of ISPC, with one work item per lane.

A uniform branch stays a branch. Each arm of a varying branch runs under an execution mask, and only if a lane
is active, so scalar code may assume that at least one is. With one lane, the output is ordinary scalar code.

The entry point is `i32 entry(state, tile, worker)`. It returns 1 after writing the worker's fault record.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby

from rsfront.abi import layouts
from rsfront.backends.cpu.analysis.results import AnalysisResults
from rsfront.backends.cpu.codegen.interrupt_polling import THREAD_SIZE, InterruptPoller
from rsfront.backends.cpu.codegen.memory import MemoryEmitter
from rsfront.backends.cpu.codegen.operands import OperandEmitter
from rsfront.backends.cpu.codegen.stride_guards import ALL_LANES, ExecutionMask, StrideGuards
from rsfront.backends.cpu.llvm_builder import LIKELY, TYPES, UNLIKELY, LLVMBuilder, LLVMModule
from rsfront.backends.cpu.target import CpuTarget
from rsfront.backends.fault_site_table import FaultSiteTable
from rsfront.ir.nodes import BOOL, I64, Function, LoopKind, Op, Slot, Statics, Value, find_reachable, i64
from rsfront.ir.opcodes import Opcode
from rsfront.ir.thread_state import THREAD

_FAULT_OFFSETS = layouts.FAULT.offsets
_FAULT_HELPERS = f"""
define internal void @fault(ptr %to, i32 %site, i64 %cell, i64 %index, i64 %limit, i32 %object)
    cold noinline {{
  store {{i64, i64, i64, i32, i32, i64}} zeroinitializer, ptr %to
  store i64 %cell, ptr %to
  %1 = getelementptr i8, ptr %to, i64 {_FAULT_OFFSETS["index"]}
  store i64 %index, ptr %1
  %2 = getelementptr i8, ptr %to, i64 {_FAULT_OFFSETS["limit"]}
  store i64 %limit, ptr %2
  %3 = getelementptr i8, ptr %to, i64 {_FAULT_OFFSETS["site"]}
  store i32 %site, ptr %3
  %4 = getelementptr i8, ptr %to, i64 {_FAULT_OFFSETS["object"]}
  store i32 %object, ptr %4
  ret void
}}

define internal void @unwind(ptr %to, i32 %site, i64 %cell) cold noinline {{
  store i64 %cell, ptr %to
  %at = getelementptr i8, ptr %to, i64 {_FAULT_OFFSETS["depth"]}
  %depth = load i64, ptr %at
  %deeper = add i64 %depth, 1
  store i64 %deeper, ptr %at
  %kept = icmp ult i64 %depth, {layouts.MAX_FAULT_CALLS}
  br i1 %kept, label %keep, label %done
keep:
  %calls = getelementptr i8, ptr %to, i64 {layouts.FAULT.size}
  %call = getelementptr i32, ptr %calls, i64 %depth
  store i32 %site, ptr %call
  br label %done
done:
  ret void
}}
"""


@dataclass
class _ModuleContext:
    module: LLVMModule
    statics: Statics
    target: CpuTarget
    sites: FaultSiteTable
    names: dict[Function, str]


def emit_llvm(entry: Function, statics: Statics, lanes: int, target: CpuTarget, sites: FaultSiteTable) -> str:
    """Returns the LLVM module for `entry` and its callees, and adds their fault sites to `sites`."""
    functions = find_reachable(entry)
    names = {function: f'"{function.name}.{index}"' for index, function in enumerate(functions)}
    context = _ModuleContext(
        LLVMModule(0 if target.has_masks else target.width), statics, target, sites, names
    )
    for function in functions:
        _LLVMFunctionEmitter(context, function, lanes, function is entry).emit_function()
    return context.module.to_text() + _FAULT_HELPERS


def _format_result_type(function: Function) -> str:
    """A struct of a fault flag followed by the results."""
    return "{" + ", ".join(["i1", *(TYPES[type] for type in function.result_types)]) + "}"


class _LLVMFunctionEmitter:
    def __init__(self, context: _ModuleContext, function: Function, lanes: int, is_entry: bool) -> None:
        self._context = context
        self._function = function
        self._is_entry = is_entry
        self._llvm = LLVMBuilder(context.module)
        self._analysis = AnalysisResults(function, lanes > 1)
        self._uniformity = self._analysis.uniformity
        self._set_lane_count(lanes)
        self._fault_label = self._llvm.create_label()
        self._poller = InterruptPoller(
            self._llvm, self._operands, context.target, function, self._fault_label
        )
        self._work_item = i64(0)

    def _set_lane_count(self, lanes: int) -> None:
        self._operands = OperandEmitter(
            self._llvm, self._analysis, self._context.statics, lanes, self._context.target
        )
        self._guards = StrideGuards(self._operands)
        self._memory = MemoryEmitter(self._operands, self._guards, self._context.target)

    def emit_function(self) -> None:
        llvm, operands, function = self._llvm, self._operands, self._function
        params = function.body.params
        for index, param in enumerate(params):
            operands.bind_value(param, f"%p{index}")
        if self._is_entry:
            llvm.emit_void(f"%thread = alloca [{THREAD_SIZE} x i8], align 8")
            self._clear_slot(THREAD)
            record = llvm.emit_value(f"mul i32 %worker, {layouts.FAULT_SIZE}")
            llvm.emit_void(
                f"%fault = getelementptr i8, ptr {operands.load_host_field('faults')}, i32 {record}"
            )
        self._poller.begin_function(self._is_entry)
        self._emit_ops(function.body.ops, ALL_LANES)
        type = _format_result_type(function)
        if self._is_entry:
            header, success, failure = "i32 @entry(ptr %state, i32 %tile, i32 %worker)", "i32 0", "i32 1"
        else:
            header = f"internal {self._format_signature(function, params)}"
            # Our inliner has already run. LLVM's would produce one huge function, which is slow to compile.
            header += " noinline"
            results = "zeroinitializer"
            for index, value in enumerate(function.body.yields, 1):
                results = llvm.emit_value(
                    f"insertvalue {type} {results}, {operands.get_type(value)} "
                    f"{operands.get_operand(value)}, {index}"
                )
            success = f"{type} {results}"
            poisons = "".join(f", {TYPES[result_type]} poison" for result_type in function.result_types)
            failure = f"{type} {{i1 true{poisons}}}"
        llvm.emit_void(f"ret {success}")
        llvm.start_block(self._fault_label)
        llvm.emit_void(f"ret {failure}")
        llvm.define_function(self._context.names[function], header)

    def _emit_ops(self, ops: Iterable[Op], mask: ExecutionMask) -> None:
        for are_checks, group in groupby(ops, self._is_vector_check):
            if are_checks:
                self._emit_checks(list(group), mask)
            else:
                for op in group:
                    self._emit_op(op, mask)

    def _is_vector_check(self, op: Op) -> bool:
        return op.opcode is Opcode.CHECK and not self._uniformity.is_decidable(op.args[0])

    def _emit_op(self, op: Op, mask: ExecutionMask) -> None:
        if op.opcode.is_pure:
            self._operands.define_result(op)
            return
        match op.opcode:
            case opcode if opcode.is_raw_access:
                self._memory.emit_access(op, mask)
            case Opcode.IF if self._operands.is_varying(op.args[0]):
                self._emit_varying_if(op, mask)
            case Opcode.IF:
                self._emit_uniform_if(op, mask)
            case Opcode.LOOP if op.loop_kind is LoopKind.NARROW:
                lanes = self._operands.lanes
                self._set_lane_count(self._context.target.width)
                self._emit_loop(op, mask)
                self._set_lane_count(lanes)
            case Opcode.ROW_BOUNDS | Opcode.TRIP_COUNT:
                pass
            case Opcode.LOOP:
                self._emit_loop(op, mask)
            case Opcode.CHECK:
                self._emit_check(op, mask)
            case Opcode.CLEAR:
                self._clear_slot(op.args[0])
            case Opcode.WORK_ITEM:
                self._work_item = op.args[0]
            case Opcode.CALL:
                self._emit_call(op)
            case _:
                self._emit_host_callback(op)

    # Control flow

    def _create_variables(self, values: Sequence[Value]) -> dict[Value, str]:
        return {value: self._operands.create_variable(value) for value in values}

    def _store_variables(self, variables: dict[Value, str], values: Sequence[Value]) -> None:
        for (target, variable), value in zip(variables.items(), values, strict=True):
            self._operands.store_variable(variable, target, value)

    def _load_variables(self, variables: dict[Value, str]) -> None:
        for value, variable in variables.items():
            self._operands.load_variable(variable, value)

    def _emit_uniform_if(self, op: Op, mask: ExecutionMask) -> None:
        llvm, results = self._llvm, self._create_variables(op.results)
        labels, done = (llvm.create_label(), llvm.create_label()), llvm.create_label()
        llvm.emit_branch(self._operands.get_operand(op.args[0]), *labels)
        for label, arm in zip(labels, op.regions):
            llvm.start_block(label)
            with llvm.enter_scope():
                self._emit_ops(arm.ops, mask)
                self._store_variables(results, arm.yields)
            llvm.emit_jump(done)
        llvm.start_block(done)
        self._load_variables(results)

    def _emit_varying_if(self, op: Op, mask: ExecutionMask) -> None:
        """Each arm blends in its own results, so an arm with no active lane is skipped entirely."""
        llvm, operands, results = self._llvm, self._operands, self._create_variables(op.results)
        empty_arm = next((arm for arm in op.regions if not arm.ops), None)
        for index, (result, variable) in enumerate(results.items()):
            start = operands.get_vector(empty_arm.yields[index]) if empty_arm else "zeroinitializer"
            operands.simd.emit_store(result.type, start, variable)
        needs_blend = empty_arm is not None
        for truth, arm in zip((True, False), op.regions):
            if arm is empty_arm:
                continue
            arm_mask, body, done = (
                ExecutionMask(mask, op.args[0], truth),
                llvm.create_label(),
                llvm.create_label(),
            )
            self._guards.branch_if_any(arm_mask, body, done)
            llvm.start_block(body)
            with llvm.enter_scope():
                self._emit_ops(arm.ops, arm_mask)
                for (result, variable), value in zip(results.items(), arm.yields):
                    vector = operands.get_vector(value)
                    if needs_blend:
                        choices = vector, operands.simd.emit_load(result.type, variable)
                        vector = operands.simd.emit_select(
                            operands.get_vector(op.args[0]), result.type, *choices[:: 1 if truth else -1]
                        )
                    operands.simd.emit_store(result.type, vector, variable)
            llvm.emit_jump(done)
            llvm.start_block(done)
            needs_blend = True
        self._load_variables(results)

    def _emit_loop(self, op: Op, mask: ExecutionMask) -> None:
        llvm, operands, body = self._llvm, self._operands, op.regions[0]
        params, results = self._create_variables(body.params), self._create_variables(op.results)
        self._store_variables(params, op.args)
        self._poller.begin_loop(op)
        simd = operands.simd
        active = simd.emit_alloca(BOOL) if op in self._uniformity.divergent else None
        if active:
            simd.emit_store(BOOL, self._guards.get_active_lanes(mask), active)
            invariant = self._find_invariant_results(op)
            for result, variable in results.items():
                first = operands.get_vector(invariant[result]) if result in invariant else "zeroinitializer"
                simd.emit_store(result.type, first, variable)
        header_label, done = llvm.create_label(), llvm.create_label()
        llvm.emit_jump(header_label)
        llvm.start_block(header_label)
        self._poller.begin_iteration(op)
        with llvm.enter_scope():
            self._load_variables(params)
            if active:
                mask = ExecutionMask(carried=simd.emit_load(BOOL, active))
            start = 0
            for inner in op.breaks:
                index = body.ops.index(inner, start)
                self._emit_ops(body.ops[start:index], mask)
                start = index + 1
                if active:
                    mask = self._emit_varying_break(inner, mask, results, invariant, done)
                else:
                    with llvm.emit_if(operands.get_operand(inner.args[0]), done):
                        self._store_variables(results, inner.args[1:])
            self._emit_ops(body.ops[start:], mask)
            self._store_variables(params, body.yields)
            if active:
                simd.emit_store(BOOL, self._guards.get_active_lanes(mask), active)
        llvm.emit_jump(header_label)
        llvm.start_block(done)
        self._load_variables(results)

    def _find_invariant_results(self, loop: Op) -> dict[Value, Value]:
        """The loop-invariant results of the only varying break, which can be stored before the loop."""
        first, *others = (op for op in loop.breaks if self._operands.is_varying(op.args[0]))
        pairs = zip(loop.results, () if others else first.args[1:])
        return {result: value for result, value in pairs if value.depth <= result.depth}

    def _emit_varying_break(
        self, op: Op, mask: ExecutionMask, results: dict[Value, str], invariant: dict[Value, Value], done: str
    ) -> ExecutionMask:
        """Stores the results of the lanes that exit, and returns the mask of those that continue."""
        llvm, operands, condition = self._llvm, self._operands, op.args[0]

        def store_results() -> None:
            # Stores for all active lanes: those that continue overwrite it, and this mask is ready sooner.
            lanes = self._guards.get_active_lanes(mask)
            for (result, variable), value in zip(results.items(), op.args[1:]):
                if result in invariant and operands.is_varying(condition):
                    continue
                type, simd = result.type, operands.simd
                merged = simd.emit_select(
                    lanes, type, operands.get_vector(value), simd.emit_load(type, variable)
                )
                simd.emit_store(type, merged, variable)

        if not operands.is_varying(condition):
            with llvm.emit_if(operands.get_operand(condition), done):
                store_results()
            return mask
        store_results()
        continuing, continue_label = (
            ExecutionMask(carried=self._guards.get_active_lanes(ExecutionMask(mask, condition, False))),
            llvm.create_label(),
        )
        llvm.emit_branch(self._guards.emit_any(continuing), continue_label, done)
        llvm.start_block(continue_label)
        return continuing

    # Faults and calls

    def _extract_lane(self, value: Value, lane: str) -> str:
        """One lane of an integer, as an i64."""
        llvm, operands = self._llvm, self._operands
        operand = operands.get_operand(value)
        if operands.is_varying(value):
            operand = llvm.emit_value(
                f"extractelement {operands.get_type(value)} {operand}, {self._guards.bits_type} {lane}"
            )
        return operand if value.type is I64 else operands.scalar.emit_cast("sext", value.type, operand, I64)

    def _emit_fault(self, site: int, details: tuple[Value, ...], lane: str = "0") -> None:
        work_item, index, limit, number = (
            self._extract_lane(value, lane) for value in (self._work_item, *details)
        )
        number = self._llvm.emit_value(f"trunc i64 {number} to i32")
        self._llvm.emit_void(
            f"call void @fault(ptr %fault, i32 {site}, i64 {work_item}, "
            f"i64 {index}, i64 {limit}, i32 {number})"
        )

    def _emit_checks(self, ops: list[Op], mask: ExecutionMask) -> None:
        """Emits consecutive vector checks behind one branch."""
        if len(ops) == 1:
            return self._emit_check(ops[0], mask)
        simd = self._operands.simd
        failing = (self._guards.get_active_lanes(ExecutionMask(mask, op.args[0], False)) for op in ops)
        with self._llvm.emit_if(
            simd.emit_any(reduce(partial(simd.emit_op, Opcode.OR, BOOL), failing)),
            self._fault_label,
            UNLIKELY,
        ):
            for op in ops:
                self._emit_check(op, mask)

    def _emit_check(self, op: Op, mask: ExecutionMask) -> None:
        llvm, guards, condition = self._llvm, self._guards, op.args[0]
        site = self._context.sites.get_index(op)
        passed, slow_path = llvm.create_label(), llvm.create_label()
        if self._uniformity.is_decidable(condition):
            llvm.emit_branch(guards.emit_all_equal(condition, True), passed, slow_path, LIKELY)
        else:
            llvm.emit_jump(slow_path)
        llvm.start_block(slow_path)
        with llvm.enter_scope():
            if self._operands.lanes == 1:
                self._emit_fault(site, op.args[1:])
                llvm.emit_jump(self._fault_label)
            else:
                failing, bits = ExecutionMask(mask, condition, False), guards.bits_type
                with llvm.emit_if(guards.emit_any(failing), self._fault_label, UNLIKELY):
                    lanes = bits, guards.to_bits(guards.get_active_lanes(failing))
                    lane = llvm.call_intrinsic(f"cttz.{bits}", bits, lanes, ("i1", "true"))
                    self._emit_fault(site, op.args[1:], lane)
                llvm.emit_jump(passed)
        llvm.start_block(passed)

    def _clear_slot(self, slot: Value) -> None:
        assert isinstance(slot, Slot)
        args = ("ptr", self._operands.get_slot(slot)), ("i8", "0"), ("i64", str(slot.size)), ("i1", "false")
        self._llvm.call_intrinsic("memset.p0.i64", "void", *args)

    def _format_signature(self, function: Function, args: Sequence[Value]) -> str:
        typed = (f"{self._operands.get_type(arg)} {self._operands.get_operand(arg)}" for arg in args)
        arguments = ", ".join(["ptr %state, ptr %fault, ptr %thread", *typed])
        return f"fastcc {_format_result_type(function)} @{self._context.names[function]}({arguments})"

    def _emit_call(self, op: Op) -> None:
        llvm, operands, type = self._llvm, self._operands, _format_result_type(op.callee)
        results = llvm.emit_value(f"call {self._format_signature(op.callee, op.args)}")
        with llvm.emit_if(llvm.emit_value(f"extractvalue {type} {results}, 0"), self._fault_label, UNLIKELY):
            site = self._context.sites.get_index(op)
            llvm.emit_void(
                f"call void @unwind(ptr %fault, i32 {site}, i64 {operands.get_operand(self._work_item)})"
            )
        for index, result in enumerate(op.results, 1):
            operands.bind_value(result, llvm.emit_value(f"extractvalue {type} {results}, {index}"))

    def _emit_host_callback(self, op: Op) -> None:
        """Passes the words `[callback, thread, count, arguments...]`. The result replaces the first."""
        llvm, operands = self._llvm, self._operands
        site = self._context.sites.get_index(op)
        words = llvm.emit_alloca(f"[{len(op.args) + 3} x i64]")
        thread = llvm.emit_value("ptrtoint ptr %thread to i64")
        head = str(layouts.HOST_CALLBACKS.index(op.symbol)), thread, str(len(op.args))
        for index, word in enumerate([*head, *map(operands.get_operand, op.args)]):
            llvm.emit_store("i64", word, llvm.emit_gep(words, 8 * index))
        status = llvm.emit_value(f"call i32 {operands.load_host_field('service')}(ptr {words})")
        with llvm.emit_if(
            llvm.emit_value(f"icmp ne i32 {status}, {layouts.CALLBACK_SUCCESS}"), self._fault_label, UNLIKELY
        ):
            self._emit_fault(site, (i64(0),) * 3)
        operands.bind_value(op.results[0], llvm.emit_load("i64", words))
