"""Maps IR values to LLVM operands: a scalar for a uniform value, otherwise a vector.

An affine value is materialized lazily, where its vector is used. That is usually only in the slow path for
borders, because the fast path needs just the first lane.
"""

import re

from rsfront.abi import layouts
from rsfront.backends.cpu.analysis.bit_width import match_channel
from rsfront.backends.cpu.analysis.results import AnalysisResults
from rsfront.backends.cpu.codegen import saturating_pack
from rsfront.backends.cpu.codegen.float4_emitter import Float4Emitter
from rsfront.backends.cpu.codegen.instructions import InstructionEmitter
from rsfront.backends.cpu.codegen.narrow_arithmetic import NarrowEmitter
from rsfront.backends.cpu.codegen.x86 import deinterleave
from rsfront.backends.cpu.llvm_builder import INVARIANT, TYPES, LLVMBuilder, format_literal
from rsfront.backends.cpu.target import CpuTarget
from rsfront.ir.nodes import I32, Op, Ramp, Slot, Statics, Ty, Value
from rsfront.ir.opcodes import Opcode
from rsfront.ir.thread_state import THREAD
from rsfront.passes.analysis.affine import split_scale


class OperandEmitter:
    def __init__(
        self, llvm: LLVMBuilder, analysis: AnalysisResults, statics: Statics, lanes: int, target: CpuTarget
    ) -> None:
        self.llvm = llvm
        self.uniformity = analysis.uniformity
        self._non_nan = analysis.non_nan
        self._ranges = analysis.ranges
        self._target = target
        self._rematerialized = analysis.rematerialized
        self._narrow = (
            NarrowEmitter(self, analysis.bit_widths, target.shuffle_bytes) if analysis.bit_widths else None
        )
        self.lanes = lanes
        self.scalar = InstructionEmitter(llvm, 1)
        self.simd = InstructionEmitter(llvm, lanes)
        self.float4 = Float4Emitter(self, analysis.float4_groups)
        self._statics = statics

    def is_varying(self, value: Value) -> bool:
        return value in self.uniformity.varying

    def _get_emitter(self, value: Value) -> InstructionEmitter:
        return self.simd if self.is_varying(value) else self.scalar

    def get_type(self, value: Value) -> str:
        return self._get_emitter(value).get_type(value.type)

    def bind_value(self, value: Value, name: str) -> None:
        self.llvm.available[value] = name

    def get_operand(self, value: Value) -> str:
        """The operand for `value`, a vector only if it is varying. Emits it on first use."""
        if value.const is not None:
            return format_literal(value)
        if value in self.float4.members:
            return self.float4.get_channel(value)
        if value not in self.llvm.available:
            assert value.op
            self.bind_value(value, self._emit_pure(value.op))
        return str(self.llvm.available[value])

    def get_vector(self, value: Value) -> str:
        if self.lanes == 1 or self.is_varying(value):
            return self.get_operand(value)
        if value.const is not None:
            return self.simd.get_constant(value.type, value.const)
        if (value, self.lanes) not in self.llvm.available:
            self.llvm.available[value, self.lanes] = self.emit_splat(
                TYPES[value.type], self.get_operand(value)
            )
        return str(self.llvm.available[value, self.lanes])

    def emit_splat(self, element: str, scalar: str) -> str:
        return self.llvm.emit_splat(self.lanes, element, scalar)

    def format_ramp(self, ramp: Ramp, type: Ty) -> str:
        return "<" + ", ".join(f"{TYPES[type]} {offset}" for offset in ramp.get_offsets(self.lanes)) + ">"

    def create_variable(self, value: Value) -> str:
        """Allocates the stack variable for a loop parameter or the result of a branch or loop."""
        if member := self.float4.members.get(value):
            return self.llvm.get_alloca(("cells", member[0]), self.float4.type)
        type = self._get_narrow_type(value)
        return self.llvm.emit_alloca(type) if type else self._get_emitter(value).emit_alloca(value.type)

    def _get_narrow_type(self, value: Value) -> str | None:
        return self._narrow.get_storage_type(value) if self._narrow else None

    def store_variable(self, variable: str, target: Value, value: Value) -> None:
        if target in self.float4.members:
            self.llvm.emit_store(self.float4.type, self.float4.get_interleaved(value), variable)
            return
        operand = self.get_vector(value) if self.is_varying(target) else self.get_operand(value)
        if self._narrow and (type := self._get_narrow_type(target)):
            self.llvm.emit_store(type, self._narrow.to_storage(target, operand), variable)
        else:
            self._get_emitter(target).emit_store(target.type, operand, variable)

    def load_variable(self, variable: str, value: Value) -> None:
        if value in self.float4.members:
            self.float4.bind_group(value, self.llvm.emit_load(self.float4.type, variable))
            return
        if self._narrow and (type := self._get_narrow_type(value)):
            self.bind_value(value, self._narrow.from_storage(value, self.llvm.emit_load(type, variable)))
        else:
            self.bind_value(value, self._get_emitter(value).emit_load(value.type, variable))

    def define_result(self, op: Op) -> None:
        result = op.results[0]
        if result in self.float4.members:
            self.float4.get_interleaved(result)
        elif not (
            result in self.uniformity.steps
            or result in self.uniformity.decidable
            or result in self._rematerialized
        ):
            self.get_operand(result)

    def try_pack_bytes(self, value: Value) -> str | None:
        """The low bytes of a clamped `value`, if a saturating pack is cheaper than truncation."""
        register_bytes = self._target.shuffle_bytes
        source = (
            saturating_pack.strip_clamp(value)
            if register_bytes and not self.lanes % register_bytes
            else value
        )
        if source is value or (self._narrow and self._narrow.is_narrow(value)):
            return None
        if not (self._ranges and saturating_pack.is_byte(value, self._ranges)):
            return None
        return saturating_pack.pack_row(self, source, register_bytes)

    def get_plane(self, value: Value) -> str:
        """The low byte of each lane."""
        llvm, register_bytes = self.llvm, self._target.shuffle_bytes
        channel = match_channel(value) if self.is_varying(value) and not self.lanes % register_bytes else None
        if not channel or channel[1].bits != 8:
            return llvm.emit_value(
                f"trunc {self.simd.get_type(I32)} {self.get_vector(value)} "
                f"to {self.simd.get_vector_type('i8')}"
            )
        if (key := ("planes", channel[0])) not in llvm.available:
            llvm.available[key] = deinterleave.from_pixels(
                llvm, self.lanes, self.get_vector(channel[0]), register_bytes
            )
        return str(llvm.available[key][channel[1].subword])

    def _try_pack_pixels(self, word: Value) -> str | None:
        register_bytes = self._target.shuffle_bytes
        channels = (
            register_bytes and self._ranges and saturating_pack.match_channels(word, self._ranges)
        ) or []
        if sum(saturating_pack.strip_clamp(channel) is not channel for channel in channels) >= 3:
            return saturating_pack.pack_pixels(self, channels, register_bytes)
        lookup_count = sum(
            bool(channel.match_op(Opcode.READ) and channel.op and channel.op.access.is_table)
            for channel in channels
        )
        if lookup_count >= 2 and not self.lanes % register_bytes:
            return deinterleave.to_pixels(
                self.llvm, self.lanes, list(map(self.get_plane, channels)), register_bytes
            )
        return None

    def is_within_row(self, offset: Value) -> bool:
        """Whether only the column of `offset` varies, and it is not a small table index."""
        terms = [term for term in offset.match_op(Opcode.ADD) if self.is_varying(term)]
        column = split_scale(terms[0])[0] if len(terms) == 1 else None
        if not (column and self._ranges and self._target.shuffle_bytes):
            return False
        is_scaled = any(term.match_op(Opcode.MUL) for term in column.match_op(Opcode.ADD) or (column,))
        return self._ranges.get_range(column)[1] >= 1 << 16 and not is_scaled

    def get_slot(self, slot: Value) -> str:
        assert isinstance(slot, Slot)
        return "%thread" if slot is THREAD else self.llvm.get_alloca(slot, f"[{slot.size} x i8]")

    def get_pointer(self, address: Value) -> str:
        if slot := address.match_op(Opcode.ADDRESS):
            return self.get_slot(slot[0])
        return self.llvm.emit_value(f"inttoptr i64 {self.get_operand(address)} to ptr")

    def load_host_field(self, name: str, type: str = "ptr") -> str:
        return self._load_state(type, layouts.HOST.offsets[name])

    def _load_state(self, type: str, offset: int | str) -> str:
        return self.llvm.emit_load(type, self.llvm.emit_gep("%state", offset), INVARIANT)

    def _emit_pure(self, op: Op) -> str:
        if op.opcode.is_query:
            return self._emit_query(op)
        result = op.results[0]
        if self._narrow and self._narrow.is_narrow(result):
            return self._narrow.emit_op(op)
        if self._ranges and self.is_varying(result):
            if op.opcode is Opcode.OR and result.type is I32 and (pixels := self._try_pack_pixels(result)):
                return pixels
            args = [self.get_vector(arg) for arg in op.args]
            if op.opcode.is_division and op.args[1].const is None:
                low, high = self._ranges.operand_ranges[op][0]
                bits = int(max(-low, high)).bit_length() if low >= 0 or not op.opcode.is_unsigned else 32
                uniform_divisor = "" if self.is_varying(op.args[1]) else self.get_operand(op.args[1])
                return self.simd.emit_division(
                    op.opcode, result.type, args[0], args[1], bits, uniform_divisor
                )
            if op.opcode in (Opcode.FMIN, Opcode.FMAX):
                for index, arg in enumerate(op.args):
                    if arg in self._non_nan:
                        return self.simd.emit_min_max(op.opcode, arg.type, args[1 - index], args[index])
            return self.simd.emit_pure(op, args)
        return self.scalar.emit_pure(op, [self.get_operand(arg) for arg in op.args])

    def _load_scalar(self, pointer: str, type: str, size: int, suffix: str = "") -> str:
        stored = type if size >= 4 else f"i{8 * size}"
        value = self.llvm.emit_load(stored, pointer, ", align 1" + suffix)
        return value if size >= 4 else self.llvm.emit_value(f"zext {stored} {value} to i32")

    def _emit_query(self, op: Op) -> str:
        llvm, type = self.llvm, TYPES[op.results[0].type]
        match op.opcode:
            case Opcode.THREAD if op.symbol in ("lane", "narrow_lane"):
                return self.format_ramp(Ramp(1), op.results[0].type)
            case Opcode.RAMP:
                return self.format_ramp(op.ramp, op.results[0].type)
            case Opcode.SCRATCH:
                return llvm.emit_value(
                    f"ptrtoint ptr {llvm.get_alloca(op.scratch, f'[{op.scratch.size} x i8]')} to i64"
                )
            case Opcode.THREAD:
                return f"%{op.symbol}"
            case Opcode.LAUNCH if stride := re.fullmatch(r"strides\[(\d)\]\.(\w+)", op.symbol):
                start = layouts.STRIDES_START + int(stride[1]) * layouts.STRIDES.size
                return self._load_state(type, start + layouts.STRIDES.offsets[stride[2]])
            case Opcode.LAUNCH:
                return self._load_state(type, layouts.HOST.size + layouts.LAUNCH.offsets[op.symbol])
            case Opcode.GLOBALS:
                return self.load_host_field("globals", "i64")
            case Opcode.ADDRESS:
                return llvm.emit_value(f"ptrtoint ptr {self.get_slot(op.args[0])} to i64")
            case Opcode.GLOBAL:
                number, start, byte_count = op.global_slice
                address = llvm.emit_gep(
                    self.load_host_field("globals"), self._statics.objects[number].offset + start
                )
                return self._load_scalar(address, type, byte_count, INVARIANT)
            case Opcode.FETCH:
                (access, component), offset_type = op.fetch, op.args[2].type
                size, offset = map(self.get_operand, op.args[1:])
                inside = self.scalar.emit_bounds_test(offset_type, offset, access.total_size, size)
                address = llvm.emit_gep(
                    llvm.emit_gep(self.get_pointer(op.args[0]), offset, TYPES[offset_type]),
                    component * access.size,
                )
                return self._load_scalar(
                    llvm.emit_value(f"select i1 {inside}, ptr {address}, ptr %state"), type, access.size
                )
        return self.load_object_field(op.args[0], op.symbol, type)

    def load_object_field(self, handle: Value, name: str, type: str) -> str:
        llvm, number = self.llvm, self.get_operand(handle)
        is_in_table = llvm.emit_value(f"icmp ult i32 {number}, {layouts.TABLE_LENGTH}")
        row = llvm.emit_value(
            f"zext i32 {llvm.emit_value(f'select i1 {is_in_table}, i32 {number}, i32 0')} to i64"
        )
        start = llvm.emit_value(f"mul i64 {row}, {layouts.OBJECT.size}")
        field_offset = layouts.TABLE_START + layouts.OBJECT.offsets[name]
        return self._load_state(type, llvm.emit_value(f"add i64 {start}, {field_offset}"))
