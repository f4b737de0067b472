"""Emits CUDA C++: one statement per IR operation, with the same structured control flow."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rsfront.abi import layouts
from rsfront.backends.cuda.analysis.alias import AliasAnalysis
from rsfront.backends.cuda.codegen.expressions import (
    TYPES,
    format_expression,
    format_literal,
    match_byte,
    to_identifier,
)
from rsfront.backends.cuda.codegen.parameters import KernelParameters
from rsfront.backends.cuda.transforms.atomic_privatization import SharedSlot
from rsfront.backends.cuda.transforms.grid_stride_loops import contains_work_items
from rsfront.backends.cuda.transforms.thread_coarsening import GUARD, RANGE_GUARD, is_speculative_if
from rsfront.backends.fault_site_table import FaultSiteTable
from rsfront.ir.nodes import F32, Function, Op, Region, Site, Slot, Value, find_reachable, i64
from rsfront.ir.opcodes import Opcode
from rsfront.ir.thread_state import THREAD
from rsfront.passes.analysis.slots import find_slots, get_slot

_ATOMICS = {
    **{Opcode[name.upper()]: f"atomic{name}" for name in ("Add", "And", "Or", "Xor", "CAS")},
    **dict.fromkeys((Opcode.SMIN, Opcode.UMIN), "atomicMin"),
    **dict.fromkeys((Opcode.SMAX, Opcode.UMAX), "atomicMax"),
    Opcode.FADD: "rs::add_atomically",
}


@dataclass
class EmitterOptions:
    parameters: KernelParameters
    sites: FaultSiteTable
    aliasing: AliasAnalysis
    threads: int  # the maximum per block


def get_kernel_name(name: str) -> str:
    return f"rs_{to_identifier(name)}"


def sanitize_file_name(file: str) -> str:
    """Replaces special characters, because NVRTC copies a file name into the PTX without escaping it."""
    return re.sub(r'[^ -~]|["\\?]', "_", file)


def emit_cuda(entry: Function, options: EmitterOptions) -> str:
    """Returns the translation unit for `entry` and its callees, including the prelude."""
    functions = find_reachable(entry)
    names = {
        function: f"{get_kernel_name(function.name)}_{index}" for index, function in enumerate(functions)
    }
    emitters = [_CudaFunctionEmitter(function, names, options, function is entry) for function in functions]
    prelude = Path(__file__).with_name("prelude.cuh").read_text(encoding="utf-8")
    constants = (
        f"constexpr int CALLS_KEPT = {layouts.MAX_FAULT_CALLS}, FAULT_PIECES = {layouts.FAULT_SLICES};"
    )
    lines = [constants, "", prelude, *options.parameters.format_declarations(), ""]
    lines += [f"{emitter.header};" for emitter in emitters[1:]]
    for emitter in emitters:
        lines += [*emitter.emit_function(), ""]
    return "\n".join(lines)


class _CudaFunctionEmitter:
    def __init__(
        self, function: Function, names: dict[Function, str], options: EmitterOptions, is_entry: bool
    ) -> None:
        self._function = function
        self._function_names = names
        self._options = options
        self._sites = options.sites
        self._is_debug = options.aliasing.statics.has_debug_info
        self._is_entry = is_entry
        self._names: dict[Value, str] = {THREAD: "thread"}
        self._lines: list[str] = []
        self._indent = 0
        self._is_fallback = False
        self._location = ""
        self._work_item = i64(0)
        self._loop_results: Sequence[Value] = ()
        if is_entry:
            name = get_kernel_name(function.name)
            bounds = f"__launch_bounds__({options.threads})"
            self.header = f'extern "C" __global__ void {bounds} {name}(const __grid_constant__ Launch p)'
        else:
            items = ["const Launch &p", "rs::Fault &fault", "u8 *thread"]
            items += [f"{TYPES[param.type]} {self._get_name(param)}" for param in function.body.params]
            items += [f"{TYPES[type]} &result{index}" for index, type in enumerate(function.result_types)]
            self.header = f"static __device__ __noinline__ void {names[function]}({', '.join(items)})"

    def _get_name(self, value: Value) -> str:
        if value.const is not None:
            return format_literal(value)
        if value not in self._names:
            stem = f"local_{to_identifier(value.name)}_" if isinstance(value, Slot) else "v"
            self._names[value] = f"{stem}{len(self._names)}"
        return self._names[value]

    def _emit_fault_exit(self) -> None:
        self._emit_line(
            f"fault.work_item = {self._get_name(self._work_item)}; goto failed;"
            if self._is_entry
            else "return;"
        )

    def _emit_line(self, line: str) -> None:
        if self._is_debug and self._location:
            self._lines.append(self._location)
        self._lines.append("  " * min(self._indent, 40) + line)

    @contextmanager
    def _emit_block(self, header: str) -> Iterator[None]:
        self._emit_line(f"{header} {{".lstrip())
        self._indent += 1
        yield
        self._indent -= 1
        self._emit_line("}")

    def _define_value(self, value: Value, expression: str) -> None:
        self._emit_line(f"const {TYPES[value.type]} {self._get_name(value)} = {expression};")

    def _declare_values(self, values: Sequence[Value]) -> None:
        for value in values:
            self._emit_line(f"{TYPES[value.type]} {self._get_name(value)};")

    def _assign_values(self, targets: Sequence[Value], values: Sequence[Value]) -> None:
        for target, value in zip(targets, values, strict=True):
            self._emit_line(f"{self._get_name(target)} = {self._get_name(value)};")

    def emit_function(self) -> list[str]:
        body = self._function.body
        with self._emit_block(self.header):
            slots = find_slots(body)
            has_calls = bool(self._function.find_callees())
            if self._is_entry and (has_calls or THREAD in slots):
                self._emit_line(f"alignas(16) u8 thread[{THREAD.size}] = {{}};")
            if self._is_entry:
                self._emit_line("rs::Fault fault = {};")
            for slot in slots:
                if slot is not THREAD:
                    space = "__shared__ " * isinstance(slot, SharedSlot)
                    self._emit_line(f"alignas(16) {space}u8 {self._get_name(slot)}[{max(slot.size, 1)}];")
            with self._emit_block(""):
                self._emit_region(body)
                for index, value in enumerate(body.yields):
                    self._emit_line(f"result{index} = {self._get_name(value)};")
                self._emit_line("return;")
            # Emitted once and inline, because a call would increase the kernel's register count.
            if self._is_entry and self._sites.table:
                self._emit_line(f"failed: fault.report<{str(has_calls).lower()}>(p.fault, p.serial);")
        return self._lines

    def _emit_region(self, region: Region) -> None:
        for op in region.ops:
            if op.site:
                self._emit_location(op.site)
            self._emit_op(op, [self._get_name(arg) for arg in op.args])

    def _emit_location(self, site: Site) -> None:
        file = site.span.file
        number = file.get_position(site.span.start)[0]
        if self._is_debug:
            self._location = f'#line {number} "{sanitize_file_name(file.name)}"'
        elif (line := f"// {to_identifier(site.function)}, line {number}") != self._location:
            self._emit_line(line)
            self._location = line

    def _emit_op(self, op: Op, args: list[str]) -> None:
        match op.opcode:
            case Opcode.ADDRESS:
                self._emit_line(f"u8 *const {self._get_name(op.results[0])} = {args[0]};")
            case opcode if opcode.is_query and opcode is not Opcode.INSTRUCTION:
                self._define_value(op.results[0], self._options.parameters.format_query(op, args))
            case Opcode.SITOFP if op.results[0].type is F32 and (byte := match_byte(op.args[0])):
                self._define_value(op.results[0], f"rs::byte_to_float({self._get_name(byte[0])}, {byte[1]})")
            case opcode if opcode.is_pure:
                self._define_value(op.results[0], format_expression(op, args))
            case opcode if opcode.is_raw_access:
                self._emit_access(op, args)
            case Opcode.IF:
                self._declare_values(op.results)
                for header, arm in zip((f"if ({args[0]})", "else"), op.regions):
                    if arm.ops or arm.yields or header != "else" or is_speculative_if(op):
                        with self._emit_block(header):
                            if header == "else" and is_speculative_if(op):
                                self._emit_line("fallback:;")
                                self._is_fallback = True
                            self._emit_region(arm)
                            self._assign_values(op.results, arm.yields)
                self._is_fallback &= not is_speculative_if(op)
            case Opcode.LOOP:
                self._emit_loop(op, args)
            case Opcode.BREAK:
                with self._emit_block(f"if ({args[0]})"):
                    self._assign_values(self._loop_results, op.args[1:])
                    self._emit_line("break;")
            case Opcode.CHECK if op.fault in (GUARD, RANGE_GUARD):
                self._emit_line(f"if (__builtin_expect(!{args[0]}, 0)) goto fallback;")
            case Opcode.SHUFFLE:
                self._define_value(op.results[0], f"rs::shuffle_down({args[0]}, {args[1]})")
            case Opcode.EXTERN_CALL:
                self._declare_values(op.results)
                with self._emit_block(""):
                    self._emit_line(f"u64 words[{len(args) + len(op.results) + 1}] = {{{', '.join(args)}}};")
                    self._emit_line(f"{op.symbol}(words);")
                    for index, result in enumerate(op.results, len(args)):
                        self._emit_line(f"{self._get_name(result)} = words[{index}];")
            case Opcode.BARRIER:
                self._emit_line(
                    "__barrier_sync(0);"
                )  # not __syncthreads, because a faulting thread has exited
            case Opcode.CHECK:
                details = (
                    f"{self._sites.get_index(op)}, rs::as_signed({args[1]}), "
                    f"rs::as_signed({args[2]}), {args[3]}"
                )
                with self._emit_block(f"if (__builtin_expect(!{args[0]}, 0))"):
                    self._emit_line(f"fault.set({details});")
                    self._emit_fault_exit()
            case Opcode.CLEAR:
                self._emit_line(f"memset({args[0]}, 0, sizeof {args[0]});")
            case Opcode.WORK_ITEM:
                self._work_item = op.args[0]
            case _:
                self._emit_call(op, args)

    def _emit_loop(self, op: Op, args: list[str]) -> None:
        body = op.regions[0]
        self._declare_values(op.results)
        carried = [f"next_{self._get_name(param)}" for param in body.params]
        for param, name, start in zip(body.params, carried, args):
            self._emit_line(f"{TYPES[param.type]} {name} = {start};")
        outer, self._loop_results = self._loop_results, op.results
        # Unrolling is worth its registers only in the script's own loops, on the fast path.
        if contains_work_items(op) or self._is_fallback or (self._is_entry and op in self._function.body.ops):
            self._emit_line("#pragma unroll 1")
        with self._emit_block("for (;;)"):
            for param, name in zip(body.params, carried):
                self._define_value(param, name)
            self._emit_region(body)
            for name, value in zip(carried, body.yields):
                self._emit_line(f"{name} = {self._get_name(value)};")
        self._loop_results = outer

    def _emit_access(self, op: Op, args: list[str]) -> None:
        access = op.access
        base, _, offset, *values = args
        is_local = bool(get_slot(op))
        address = f"{base} + {offset}" if is_local else f"rs::to_global_pointer({base}) + {offset}"
        if access.atomic:
            is_signed = access.atomic in (Opcode.SMIN, Opcode.SMAX)
            type = f"i{access.type.bits}" if is_signed else TYPES[access.type]
            operands = ", ".join(f"{type}({value})" for value in values)
            self._define_value(op.results[0], f"{_ATOMICS[access.atomic]}(({type} *)({address}), {operands})")
            return
        type = TYPES[access.type] if access.size >= 4 else f"u{8 * access.size}"
        is_read_only = op.opcode is Opcode.READ and self._options.aliasing.is_read_only(op.args[0])
        template_args = f"<{type}, {access.count}, {access.align}{', true' * is_read_only}>"
        identity = self._options.aliasing.identify_object(op.args[0])
        if identity and not identity[1] and identity[0] in self._options.parameters.inline_tables:
            table = self._options.parameters.format_table_address(identity[0])
            for index, result in enumerate(op.results):
                self._define_value(result, f"((const {type} *)({table} + {offset}))[{index}]")
        elif op.opcode is Opcode.WRITE:
            items = ", ".join(value if access.size >= 4 else f"{type}({value})" for value in values)
            self._emit_line(f"rs::write{template_args}({address}, {{{{{items}}}}});")
        elif access.count == 1:
            self._define_value(op.results[0], f"rs::read{template_args}({address}).elements[0]")
        else:
            vector = f"vector_{self._get_name(op.results[0])}"
            self._emit_line(f"const auto {vector} = rs::read{template_args}({address});")
            for index, result in enumerate(op.results):
                self._define_value(result, f"{vector}.elements[{index}]")

    def _emit_call(self, op: Op, args: list[str]) -> None:
        assert op.opcode is Opcode.CALL, op.opcode
        self._declare_values(op.results)
        items = ", ".join(["p", "fault", "thread", *args, *map(self._get_name, op.results)])
        self._emit_line(f"{self._function_names[op.callee]}({items});")
        with self._emit_block("if (fault.is_set)"):
            self._emit_line(f"fault.push_call_site({self._sites.get_index(op)});")
            self._emit_fault_exit()
