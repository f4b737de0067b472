"""Lowers each object access to a bounds check and a raw read or write. Requires stack allocation.

Only this pass applies the bounds policy to pointers and arrays. Accesses to an allocation's cells were
checked by coordinate during lowering, and have `checked=False`.
"""

from collections.abc import Callable

from rsfront.abi import layouts
from rsfront.ir import thread_state
from rsfront.ir.atomics import emit_update
from rsfront.ir.builder import Values
from rsfront.ir.nodes import (
    I32,
    I64,
    Access,
    Fault,
    Function,
    Op,
    Region,
    Slot,
    Statics,
    Value,
    constant,
    i32,
    i64,
)
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.affine import as_subscript, get_alignment
from rsfront.passes.analysis.effects import get_handle_global
from rsfront.passes.rewriter import Rewriter, rewrite_call_graph

_WORD_ACCESS = Access(I64, 8, align=8)
_HEADER = Access(I64, 8, 2, align=16)  # precedes each stack object: (size, offset xor _CANARY)
_CANARY = 0x5EA1ED0B7EC7ED00


def lower_memory_accesses(
    root: Function, statics: Statics, clamp: bool, wide_offsets: bool, has_stack: bool, on_host: bool
) -> Function:
    """Kernels use 32-bit offsets unless `wide_offsets` is set. Host code always uses 64-bit offsets."""
    return rewrite_call_graph(
        root,
        lambda function: _MemoryLowering(statics, clamp, wide_offsets, has_stack, on_host, function is root),
    )


def _get_fault_object(obj: Value) -> Value:
    """The object for a fault record. A slot has no number at run time."""
    return i32(layouts.ON_STACK) if isinstance(obj, Slot) else obj


class _MemoryLowering(Rewriter):
    def __init__(
        self,
        statics: Statics,
        clamp: bool,
        wide_offsets: bool,
        has_stack: bool,
        on_host: bool,
        is_entry: bool,
    ) -> None:
        super().__init__(statics)
        self._clamp = clamp
        self._is_wide = wide_offsets
        self._offset_type = I64 if wide_offsets or on_host else I32
        self._has_stack = has_stack
        self._is_entry = is_entry
        self._reserved: dict[Value, tuple[Value, Value]] = {}

    def rewrite_body(self, function: Function) -> Region:
        if self._is_entry and self._has_stack:
            b, stack = self.b, i32(layouts.STACK)
            stack_offset = b.mul(b.cast_int(b.get_thread_index("worker"), I64), b.get_field(stack, "pitch"))
            self._write_thread_word("stack_base", b.add(b.get_field(stack, "base"), stack_offset))
        return super().rewrite_body(function)

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode.is_object_access:
            return self._lower_access(op, args[0], args[1], args[2:])
        if op.opcode is Opcode.RESERVE:
            return [self._allocate_on_stack(args[0])]
        if op.opcode is Opcode.CLEAR and not isinstance(args[0], Slot):
            self._emit_zero_fill(*self._reserved[args[0]])
            return ()
        if op.opcode is Opcode.PACK:
            return [self._pack_pointer(*args)]
        return args if op.opcode is Opcode.COORDINATE else super().rewrite_op(op, args)

    def _pack_pointer(self, obj: Value, offset: Value) -> Value:
        b, limit = self.b, 1 << layouts.OFFSET_BITS - 1
        offset = b.smax(b.smin(offset, i64(limit - 1)), i64(-limit))
        return b.add(b.shl(b.cast_int(obj, I64), i64(layouts.OFFSET_BITS)), offset)

    def _get_base_and_size(self, obj: Value, checked: bool) -> Values:
        """Returns the base address and the size in bytes of `obj`."""
        b = self.b
        if isinstance(obj, Slot):
            return b.emit_cast(Opcode.ADDRESS, I64, obj), i64(obj.size)
        if static := b.statics.objects.get(obj.const):
            return b.add(b.emit_pure(Opcode.GLOBALS, I64, ()), i64(static.offset)), i64(static.size)
        if obj in self._reserved:
            return self._reserved[obj]

        def read_table() -> Values:
            return b.get_field(obj, "base"), b.get_field(obj, "size")

        if not (self._has_stack and checked) or get_handle_global(obj, b.statics):
            return read_table()
        return b.if_(b.ult(obj, i32(layouts.ON_STACK)), read_table, lambda: self._locate_stack_object(obj))

    def _lower_access(self, op: Op, obj: Value, offset: Value, values: Values) -> Values:
        b, access = self.b, op.access
        base, size = self._get_base_and_size(obj, access.checked)
        fault_object = _get_fault_object(obj)

        def emit_access(position: Value) -> Values:
            return self._emit_raw_access(op, obj, base, size, position, values)

        if not access.checked:
            return emit_access(offset)
        index, limit, fault, to_offset = self._get_check_operands(offset, size, access.total_size)
        in_range = b.ult(index, limit)
        zero, last = constant(index.type, 0), b.sub(limit, constant(index.type, 1))
        if not (self._clamp or access.clamped):
            b.emit_check(in_range, fault, index, size if fault.kind == "bytes" else limit, fault_object)
            return emit_access(offset)
        b.emit_check(b.ult(zero, limit), fault, index, zero, fault_object)
        if op.opcode is not Opcode.LOAD:
            return b.if_(
                in_range, lambda: emit_access(offset), lambda: [constant(access.type, 0)] * len(op.results)
            )
        if fault.kind == "bytes":
            last = b.sub(last, b.urem(last, i64(access.total_size)))
        return emit_access(to_offset(b.select(in_range, index, b.select(b.slt(index, zero), zero, last))))

    def _get_check_operands(
        self, offset: Value, size: Value, access_size: int
    ) -> tuple[Value, Value, Fault, Callable[[Value], Value]]:
        """Returns (index, limit, fault, index-to-offset function), preferring a 32-bit index to an offset."""
        b = self.b
        subscript = as_subscript(offset) if not self._is_wide else None
        if subscript is None or not 0 <= subscript[2] <= subscript[1] - access_size:
            limit = b.smax(b.sub(size, i64(access_size - 1)), i64(0))
            return offset, limit, Fault("bytes", access_size), lambda new_index: new_index
        index, scale, displacement = subscript
        limit = b.cast_int(b.udiv(b.add(size, i64(scale - displacement - access_size)), i64(scale)), I32)

        def to_offset(new_index: Value) -> Value:
            return b.add(b.mul(b.cast_int(new_index, I64), i64(scale)), i64(displacement))

        return index, limit, Fault("index"), to_offset

    def _emit_raw_access(
        self, op: Op, obj: Value, base: Value, size: Value, offset: Value, values: Values
    ) -> Values:
        b = self.b
        static = b.statics.objects.get(obj.const)
        access = op.access._replace(
            align=get_alignment(offset), owner=obj.const if static and not static.is_address_taken else 0
        )
        location = base, b.cast_int(size, self._offset_type), b.cast_int(offset, self._offset_type)
        if op.opcode is Opcode.ATOMIC:
            if access.align < access.size:
                remainder = b.and_(location[2], constant(self._offset_type, access.size - 1))
                is_aligned = b.eq(remainder, constant(remainder.type, 0))
                b.emit_check(
                    is_aligned, Fault("misaligned"), location[2], i32(access.size), _get_fault_object(obj)
                )
            return emit_update(b, [*location, *values], access)
        # Access narrow lanes as whole words, and pack or unpack them in registers.
        word_size = min(4, access.total_size)
        if (
            access.size >= word_size
            or access.total_size % word_size
            or word_size == 3
            or isinstance(obj, Slot)
        ):
            word_size = access.size
        words = access._replace(size=word_size, count=access.total_size // word_size)
        shifts = [i32(8 * position) for position in range(0, word_size, access.size)]
        mask = i32((1 << 8 * access.size) - 1)
        if op.opcode is Opcode.LOAD:
            read = b.emit_op(Opcode.READ, location, [access.type] * words.count, words)
            if len(shifts) == 1:
                return read
            return [b.and_(b.lshr(value, shift), mask) for value in read for shift in shifts]
        packed_words = []
        for first in range(0, len(values), len(shifts)):
            packed = values[first] if len(shifts) == 1 else i32(0)
            for lane, shift in zip(values[first:], shifts if len(shifts) > 1 else ()):
                packed = b.or_(packed, b.shl(b.and_(lane, mask), shift))
            packed_words.append(packed)
        return b.emit_op(Opcode.WRITE, [*location, *packed_words], (), words)

    # The stack

    def _locate_thread_word(self, name: str) -> Values:
        address = self.b.emit_cast(Opcode.ADDRESS, I64, thread_state.THREAD)
        return address, i32(thread_state.THREAD.size), i32(8 * layouts.THREAD_WORDS.index(name))

    def _read_thread_word(self, name: str) -> Value:
        return self.b.emit_op(Opcode.READ, self._locate_thread_word(name), [I64], _WORD_ACCESS)[0]

    def _write_thread_word(self, name: str, value: Value) -> None:
        self.b.emit_op(Opcode.WRITE, [*self._locate_thread_word(name), value], (), _WORD_ACCESS)

    def _emit_zero_fill(self, base: Value, size: Value) -> None:
        def write_zeros(offset: Value) -> None:
            self.b.emit_op(Opcode.WRITE, [base, size, offset, i64(0), i64(0)], (), _HEADER)

        self.b.emit_for(i64(0), size, write_zeros, i64(16))

    def _allocate_on_stack(self, size: Value) -> Value:
        b = self.b
        stack, top = self._read_thread_word("stack_base"), self._read_thread_word("stack_top")
        limit = b.get_field(i32(layouts.STACK), "pitch")
        start = b.add(top, i64(layouts.STACK_ALIGN))
        end = b.and_(b.add(b.add(start, size), i64(layouts.STACK_ALIGN - 1)), i64(-layouts.STACK_ALIGN))
        b.emit_check(b.and_(b.ule(size, limit), b.ule(end, limit)), Fault("stack"), size, limit)
        b.emit_op(Opcode.WRITE, [stack, limit, top, size, b.xor(start, i64(_CANARY))], (), _HEADER)
        self._write_thread_word("stack_top", end)
        obj = b.or_(b.cast_int(b.udiv(start, i64(layouts.STACK_ALIGN)), I32), i32(layouts.ON_STACK))
        self._reserved[obj] = b.add(stack, start), size
        self._emit_zero_fill(*self._reserved[obj])
        return obj

    def _locate_stack_object(self, obj: Value) -> Values:
        """Returns the base address and size. The size is 0 if `obj` is dangling or invalid."""
        b = self.b
        stack, top = self._read_thread_word("stack_base"), self._read_thread_word("stack_top")
        start = b.mul(b.cast_int(b.and_(obj, i32(layouts.ON_STACK - 1)), I64), i64(layouts.STACK_ALIGN))
        header = b.sub(start, i64(layouts.STACK_ALIGN))

        def read_size() -> Values:
            stored_size, canary = b.emit_op(Opcode.READ, [stack, top, header], [I64, I64], _HEADER)
            is_valid = b.eq(canary, b.xor(start, i64(_CANARY)))
            return [b.select(is_valid, b.umin(stored_size, b.sub(top, start)), i64(0))]

        return b.add(stack, start), *b.if_(b.ult(header, top), read_size, lambda: [i64(0)])
