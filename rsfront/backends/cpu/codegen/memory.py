"""Emits loads, stores and atomics for a vector of work items.

A small constant stride becomes one vector access with shuffles. Other offsets become a gather or scatter.
Everything else, including a failed stride guard at a border, is scalarized.
"""

from collections.abc import Sequence

from rsfront.backends.cpu.analysis.speculation import is_vectorizable_step
from rsfront.backends.cpu.analysis.uniformity import DYNAMIC_STEP
from rsfront.backends.cpu.codegen import prefetch, scalarization
from rsfront.backends.cpu.codegen.instructions import InstructionEmitter
from rsfront.backends.cpu.codegen.operands import OperandEmitter
from rsfront.backends.cpu.codegen.scalarization import get_memory_type
from rsfront.backends.cpu.codegen.stride_guards import ALL_LANES, ExecutionMask, StrideGuards
from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.llvm_builder import LIKELY, TYPES, mangle_type, vector_type
from rsfront.backends.cpu.target import CpuTarget
from rsfront.ir.nodes import I32, Access, Op, Ramp
from rsfront.ir.opcodes import Opcode

_MAX_UNROLLED_ACCESSES = 64  # scalar accesses


def get_vector_step(op: Op, step: int | None) -> int | None:
    """The byte stride for which to emit a vector access, or None if that is unprofitable."""
    step = op.access.total_size if step == DYNAMIC_STEP else step
    return step if step is not None and is_vectorizable_step(op.opcode, op.access, step) else None


def _is_four_words(access: Access, ramp: Ramp) -> bool:
    return (access.size, access.count, ramp) == (4, 4, Ramp(16))


class MemoryEmitter:
    def __init__(self, operands: OperandEmitter, guards: StrideGuards, target: CpuTarget) -> None:
        self._operands = operands
        self._guards = guards
        self._target = target
        self._llvm = operands.llvm
        self._lanes = operands.lanes

    def emit_access(self, op: Op, mask: ExecutionMask) -> None:
        operands = self._operands
        if self._lanes > 1 and mask is ALL_LANES:
            prefetch.emit_prefetches(operands, op)
        if self._lanes == 1 or not (op.access.ramp or any(map(operands.is_varying, op.args + op.results))):
            values = [operands.get_operand(value) for value in op.args[3:]]
            address = self._emit_address(op, operands.get_operand(op.args[2]))
            results = scalarization.emit_scalar_access(self._llvm, op.opcode, op.access, address, values)
        elif op.opcode is Opcode.READ:
            results = self._emit_load(op, mask)
        elif op.opcode is Opcode.WRITE:
            self._emit_store(op, mask)
            results = []
        else:
            results = self._emit_scalarized(op, mask)
        for result, name in zip(op.results, results):
            operands.bind_value(result, name)

    def _emit_address(self, op: Op, offset: str) -> str:
        return self._llvm.emit_gep(self._operands.get_pointer(op.args[0]), offset, TYPES[op.args[2].type])

    def _get_ramp(self, op: Op) -> Ramp | None:
        step = get_vector_step(op, self._operands.uniformity.get_step(op.args[2]))
        return op.access.ramp or (None if step is None else Ramp(step))

    def _emit_offsets(self, op: Op) -> str:
        operands, offset = self._operands, op.args[2]
        if op.access.ramp:
            return operands.simd.emit_op(
                Opcode.ADD,
                offset.type,
                operands.get_vector(offset),
                operands.format_ramp(op.access.ramp, offset.type),
            )
        return operands.get_vector(offset)

    def _emit_stride_guard(self, op: Op, ramp: Ramp) -> tuple[str, str]:
        """The lowest offset of any lane, and the condition that the lanes follow `ramp`."""
        scalar, type = self._operands.scalar, op.args[2].type
        first, actual, holds = self._guards.get_affine(op.args[2])
        if actual != str(ramp.step) and not op.access.ramp:
            holds = self._llvm.emit_and(holds, scalar.emit_op(Opcode.EQ, type, actual, str(ramp.step)))
        return scalar.emit_op(Opcode.ADD, type, first, str(min(ramp.get_offsets(self._lanes)))), holds

    def _get_positions(self, access: Access, ramp: Ramp) -> list[list[int]]:
        """For each component of `access`, the element index of each lane, relative to the lowest."""
        offsets = ramp.get_offsets(self._lanes)
        lowest = min(offsets)
        return [
            [(offset - lowest) // access.size + component for offset in offsets]
            for component in range(access.count)
        ]

    def _emit_load(self, op: Op, mask: ExecutionMask) -> list[str]:
        llvm, scalar, simd = self._llvm, self._operands.scalar, self._operands.simd
        access = op.access
        if not (ramp := self._get_ramp(op)):
            return self._emit_gather(op, mask)
        # For a narrow value at a stride of four bytes, masking its word is cheaper than a shuffle.
        in_words = access.size < 4 and access.count == 1 and ramp.step and ramp.step % 4 == 0
        loaded = access._replace(size=4) if in_words else access
        positions = self._get_positions(loaded, ramp)
        length = max(positions[0]) + max(abs(ramp.step), loaded.total_size) // loaded.size
        low, is_affine = self._emit_stride_guard(op, ramp)

        def emit_vector_load() -> list[str]:
            span_type = vector_type(length, get_memory_type(loaded))
            span = llvm.emit_load(
                span_type, self._emit_address(op, low), ", align 1" + llvm.module.get_alias_tag(access.owner)
            )
            if op.results[0] in self._operands.float4.members:
                self._operands.float4.bind_group(op.results[0], span)
                return []
            if _is_four_words(access, ramp):
                return shuffles.split_channels(llvm, get_memory_type(access), self._lanes, span)
            values = [
                scalarization.extend_loaded(simd, loaded, llvm.emit_shuffle(span_type, span, "poison", p))
                for p in positions
            ]
            if in_words:
                return [
                    simd.emit_op(
                        Opcode.AND, I32, values[0], simd.get_constant(I32, (1 << 8 * access.size) - 1)
                    )
                ]
            return values

        if access.ramp:
            return emit_vector_load()
        # Inactive lanes may be loaded too, provided that the whole span is inside the object.
        size = self._operands.get_operand(op.args[1])
        inside = scalar.emit_bounds_test(op.args[2].type, low, length * loaded.size, size)
        results = [llvm.emit_alloca(simd.get_type(access.type)) for _ in op.results]
        done = llvm.create_label()
        with llvm.emit_if(llvm.emit_and(is_affine, inside), done, LIKELY):
            for result, value in zip(results, emit_vector_load()):
                llvm.emit_store(simd.get_type(access.type), value, result)
        # A gather avoids a call, around which every register would be spilled.
        return self._emit_fallback(op, mask, results, done, use_gather=access.count == 1)

    def _emit_fallback(
        self, op: Op, mask: ExecutionMask, results: Sequence[str], done: str, use_gather: bool = False
    ) -> list[str]:
        llvm = self._llvm
        type = self._operands.simd.get_type(op.access.type)
        with llvm.enter_scope():
            for result, value in zip(
                results, (self._emit_gather if use_gather else self._emit_scalarized)(op, mask)
            ):
                llvm.emit_store(type, value, result)
        llvm.emit_jump(done)
        llvm.start_block(done)
        return [llvm.emit_load(type, result) for result in results]

    def _emit_pointers(self, op: Op, offsets: str, component: int) -> tuple[str, str]:
        base = self._llvm.emit_gep(self._operands.get_pointer(op.args[0]), component * op.access.size)
        type = self._operands.simd.get_type(op.args[2].type)
        return vector_type(self._lanes, "ptr"), self._llvm.emit_gep(base, offsets, type)

    def _emit_masked_gather(self, op: Op, offsets: str, component: int, mask: ExecutionMask) -> str:
        simd = self._operands.simd
        type, pointers = simd.get_type(op.access.type), self._emit_pointers(op, offsets, component)
        lanes = vector_type(self._lanes, "i1"), self._guards.get_active_lanes(mask)
        name = f"masked.gather.{mangle_type(type)}.{mangle_type(pointers[0])}"
        return self._llvm.call_intrinsic(name, type, pointers, ("i32", "1"), lanes, (type, "zeroinitializer"))

    def _emit_permuted_load(self, op: Op, offsets: str) -> str:
        """If the offsets are close together, as in resampling, two loads and a permute replace the gather."""
        llvm, operands, length = self._llvm, self._operands, self._target.shuffle_bytes // 4
        scalar, simd, element = operands.scalar, operands.simd, get_memory_type(op.access)
        starts = range(0, self._lanes, length)
        firsts = [
            llvm.emit_value(f"extractelement {simd.get_type(I32)} {offsets}, i32 {start}") for start in starts
        ]
        bases = llvm.emit_shuffle(
            simd.get_type(I32), offsets, "poison", [lane - lane % length for lane in range(self._lanes)]
        )
        distances = simd.emit_op(Opcode.SUB, I32, offsets, bases)
        outliers = simd.emit_op(Opcode.AND, I32, distances, simd.get_constant(I32, ~(8 * length - 4)))
        outliers = llvm.call_intrinsic(
            f"vector.reduce.or.{mangle_type(simd.get_type(I32))}", "i32", (simd.get_type(I32), outliers)
        )
        limit = scalar.emit_op(Opcode.SUB, I32, operands.get_operand(op.args[1]), str(8 * length))
        inside = [scalar.emit_op(Opcode.SLE, I32, first, limit) for first in firsts]
        type, done = simd.get_type(op.access.type), llvm.create_label()
        result = llvm.emit_alloca(type)
        with llvm.emit_if(llvm.emit_and(scalar.emit_op(Opcode.EQ, I32, outliers, "0"), *inside), done):
            indices = simd.emit_op(Opcode.LSHR, I32, distances, simd.get_constant(I32, 2))
            shuffle_mask = shuffles.split_vector(llvm, "i32", self._lanes, indices, length)
            chunks = [
                shuffles.permute_memory(llvm, self._emit_address(op, first), chunk, length)
                for first, chunk in zip(firsts, shuffle_mask)
            ]
            combined = shuffles.concat_vectors(llvm, "i32", length, chunks)[0]
            llvm.emit_store(
                type,
                llvm.emit_value(
                    f"bitcast {simd.get_type(I32)} {combined} to {simd.get_vector_type(element)}"
                ),
                result,
            )
        with llvm.enter_scope():
            llvm.emit_store(type, self._emit_masked_gather(op, offsets, 0, ALL_LANES), result)
        llvm.emit_jump(done)
        llvm.start_block(done)
        return llvm.emit_load(type, result)

    def _emit_gather(self, op: Op, mask: ExecutionMask) -> list[str]:
        llvm, operands, access = self._llvm, self._operands, op.access
        simd, type = operands.simd, op.args[2].type
        if access.is_table and self._target.shuffle_bytes and self._lanes >= 16:
            table, indices = operands.get_pointer(op.args[0]), operands.get_plane(op.args[2])
            entries = shuffles.emit_table_lookup(
                llvm, table, indices, self._lanes, self._target.shuffle_bytes
            )
            return [scalarization.extend_loaded(simd, access, entries)]
        if (
            access.size == 4
            and access.count in (2, 4)
            and mask is ALL_LANES
            and self._lanes <= _MAX_UNROLLED_ACCESSES
        ):
            return scalarization.emit_lane_loads(operands, op)
        if not self._target.has_gather or (access.size < 4 and (access.total_size > 4 or type is not I32)):
            return self._emit_scalarized(op, mask)
        offsets = operands.get_vector(op.args[2])
        is_word = access.size == access.total_size == 4
        if is_word and mask is ALL_LANES and type is I32 and operands.is_within_row(op.args[2]):
            return [self._emit_permuted_load(op, offsets)]
        if access.size >= 4:
            return [
                self._emit_masked_gather(op, offsets, component, mask) for component in range(access.count)
            ]
        # Gather the word that starts at each value, or the object's last word, and shift the value down.
        results, done = [llvm.emit_alloca(simd.get_type(I32)) for _ in op.results], llvm.create_label()
        last = operands.scalar.emit_op(Opcode.SUB, I32, operands.get_operand(op.args[1]), "4")
        with llvm.emit_if(operands.scalar.emit_op(Opcode.SLE, I32, "0", last), done, LIKELY):
            starts = simd.emit_op(Opcode.SMIN, I32, offsets, operands.emit_splat("i32", last))
            three = simd.get_constant(I32, 3)
            bytes = simd.emit_op(Opcode.AND, I32, simd.emit_op(Opcode.SUB, I32, offsets, starts), three)
            words = self._emit_masked_gather(op, starts, 0, mask)
            words = simd.emit_op(Opcode.LSHR, I32, words, simd.emit_op(Opcode.SHL, I32, bytes, three))
            for component, result in enumerate(results):
                value = simd.emit_op(
                    Opcode.LSHR, I32, words, simd.get_constant(I32, 8 * access.size * component)
                )
                value = simd.emit_op(
                    Opcode.AND, I32, value, simd.get_constant(I32, (1 << 8 * access.size) - 1)
                )
                llvm.emit_store(simd.get_type(I32), value, result)
        return self._emit_fallback(op, mask, results, done)

    def _emit_store(self, op: Op, mask: ExecutionMask) -> None:
        llvm, operands, target = self._llvm, self._operands, self._target
        access = op.access
        if not (ramp := self._get_ramp(op)):
            self._emit_scatter(op, mask)
            return
        (low, is_affine), step = self._emit_stride_guard(op, ramp), ramp.step
        is_dense = abs(step) == access.total_size
        is_local = bool(op.args[0].match_op(Opcode.ADDRESS))
        can_mask = is_local or target.has_masks or (target.has_gather and access.size >= 4)
        done = llvm.create_label()
        with llvm.emit_if(is_affine if is_dense or can_mask else "false", None, LIKELY):
            positions = self._get_positions(access, ramp)
            shuffle_mask = [0] * (abs(step) // access.size * self._lanes)
            owners = [self._lanes] * len(shuffle_mask)  # the lane that stores each element, if any
            for component, indices in enumerate(positions):
                for lane, index in enumerate(indices):
                    shuffle_mask[index], owners[index] = component * self._lanes + lane, lane
            type, address = (
                vector_type(len(shuffle_mask), get_memory_type(access)),
                self._emit_address(op, low),
            )
            span = self._interleave_values(operands.simd, op, ramp, shuffle_mask)
            if is_dense and (
                full := self._guards.try_emit_all_active(mask)
                if can_mask
                else self._guards.emit_all_active(mask)
            ):
                with llvm.emit_if(full, done, LIKELY):
                    llvm.emit_store(
                        type, span, address, ", align 1" + llvm.module.get_alias_tag(access.owner)
                    )
            if can_mask:
                active = llvm.emit_shuffle(
                    vector_type(self._lanes, "i1"),
                    self._guards.get_active_lanes(mask),
                    "zeroinitializer",
                    owners,
                )
                self._emit_masked_store(
                    type, span, address, vector_type(len(shuffle_mask), "i1"), active, is_local
                )
                llvm.emit_jump(done)
                llvm.start_block(llvm.create_label())
        self._emit_fallback(op, mask, (), done)

    def _emit_masked_store(
        self, type: str, span: str, address: str, mask_type: str, active: str, is_local: bool
    ) -> None:
        llvm = self._llvm
        if is_local:  # no other thread accesses a local, so load, blend and store is safe
            old = llvm.emit_load(type, address, ", align 1")
            llvm.emit_store(
                type,
                llvm.emit_value(f"select {mask_type} {active}, {type} {span}, {type} {old}"),
                address,
                ", align 1",
            )
        else:
            args = (type, span), ("ptr", address), ("i32", "1"), (mask_type, active)
            llvm.call_intrinsic(f"masked.store.{mangle_type(type)}.p0", "void", *args)

    def _interleave_values(
        self, simd: InstructionEmitter, op: Op, ramp: Ramp, shuffle_mask: list[int]
    ) -> str:
        llvm, access, groups = self._llvm, op.access, self._operands.float4
        if ramp == Ramp(16) and groups.is_complete_group(op.args[3:]):
            return groups.get_interleaved(op.args[3])
        vectors = [
            (access.size == 1 and self._operands.try_pack_bytes(value))
            or scalarization.truncate_stored(simd, access, self._operands.get_vector(value))
            for value in op.args[3:]
        ]
        if _is_four_words(access, ramp):
            vectors = shuffles.transpose_blocks(llvm, get_memory_type(access), self._lanes, vectors)
            shuffle_mask = [
                lane % 4 * self._lanes + lane // 4 * 4 + component
                for lane in range(self._lanes)
                for component in range(4)
            ]
        combined, length = shuffles.concat_vectors(llvm, get_memory_type(access), self._lanes, vectors)
        return llvm.emit_shuffle(
            vector_type(length, get_memory_type(access)), combined, "poison", shuffle_mask
        )

    def _emit_scatter(self, op: Op, mask: ExecutionMask) -> None:
        # With several components per lane, colliding scatters could mix the components of two lanes.
        if not self._target.has_masks or op.access.size < 4 or op.access.count > 1:
            self._emit_scalarized(op, mask)
            return
        operands = self._operands
        type = operands.simd.get_type(op.access.type)
        pointers = self._emit_pointers(op, operands.get_vector(op.args[2]), 0)
        lanes = vector_type(self._lanes, "i1"), self._guards.get_active_lanes(mask)
        name = f"masked.scatter.{mangle_type(type)}.{mangle_type(pointers[0])}"
        self._llvm.call_intrinsic(
            name, "void", (type, operands.get_vector(op.args[3])), pointers, ("i32", "1"), lanes
        )

    def _emit_scalarized(self, op: Op, mask: ExecutionMask) -> list[str]:
        llvm, operands, access = self._llvm, self._operands, op.access
        is_shared_atomic = op.opcode is Opcode.UPDATE and not access.sharing
        if (
            mask is ALL_LANES
            and not is_shared_atomic
            and self._lanes * access.count <= _MAX_UNROLLED_ACCESSES
        ):
            return scalarization.emit_unrolled(operands, op, self._emit_offsets(op))
        offset_type, type = operands.simd.get_type(op.args[2].type), operands.simd.get_type(access.type)
        rows = max(len(op.results), len(op.args) - 3)
        offsets = llvm.get_alloca(offset_type, offset_type)
        values = llvm.get_alloca((rows, type), f"[{rows + 1} x {type}]")

        def get_row_address(index: int) -> str:
            return llvm.emit_value(f"getelementptr {type}, ptr {values}, i32 {index}")

        llvm.emit_store(offset_type, self._emit_offsets(op), offsets)
        for index, value in enumerate(op.args[3:]):
            llvm.emit_store(type, operands.get_vector(value), get_row_address(index))
        name = scalarization.define_lane_loop(llvm.module, op, self._lanes)
        bits = self._guards.to_bits(self._guards.get_active_lanes(mask))
        base = operands.get_pointer(op.args[0])
        llvm.emit_void(
            f"call void @{name}(ptr {base}, ptr {offsets}, ptr {values}, {self._guards.bits_type} {bits})"
        )
        # The elements of inactive lanes are uninitialized.
        return [
            llvm.emit_value(f"freeze {type} {llvm.emit_load(type, get_row_address(index))}")
            for index in range(len(op.results))
        ]
