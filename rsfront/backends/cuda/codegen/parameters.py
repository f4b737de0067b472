"""Lays out a kernel's single struct parameter, which passes launch-invariant data by value."""

from itertools import chain

from rsfront.abi import layouts
from rsfront.backends.cuda.analysis.alias import AliasAnalysis
from rsfront.backends.cuda.codegen.expressions import TYPES, to_identifier
from rsfront.ir.nodes import Function, Op
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.effects import get_handle_global, walk_call_graph
from rsfront.passes.analysis.slots import get_slot
from rsfront.passes.analysis.uniformity import find_varying

_C_TYPES = {"i": "u32", "q": "u64", "Q": "u64"}
_BLOCK_BYTES = 16  # globals are copied in aligned blocks, which preserves their alignment
_MAX_TABLE_BYTES = 2048  # every launch copies them

_RANK = "(threadIdx.y * blockDim.x + threadIdx.x)"
_BLOCK_THREADS = "(blockDim.x * blockDim.y)"
_BLOCK_NUMBER = "((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x)"
_THREAD_QUERIES = {
    **{axis: f"blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}" for axis in "xy"},
    **{f"{axis}_threads": f"gridDim.{axis} * blockDim.{axis}" for axis in "xy"},
    "z": "blockIdx.z",  # a block is one thread deep
    "z_threads": "gridDim.z",
    "rank": _RANK,
    "block_threads": _BLOCK_THREADS,
    "block": _BLOCK_NUMBER,
    "warp": f"{_BLOCK_NUMBER} * (({_BLOCK_THREADS} + 31) / 32) + {_RANK} / 32",
    "worker": f"{_BLOCK_NUMBER} * {_BLOCK_THREADS} + {_RANK}",
    "attempt": "1",
}


def _format_members(layout: layouts.StructLayout) -> list[str]:
    return [f"  {_C_TYPES[letter]} {name};" for name, letter in layout.formats.items()]


def _select_inline_tables(entry: Function, aliasing: AliasAnalysis) -> set[int]:
    """The read-only global arrays to pass by value. Indices must be uniform, or a warp's loads serialize."""
    if entry.find_callees() or aliasing.effects.reads.may_access_any:
        return set()
    ops = entry.body.walk()
    sources = (op.results for op in ops if op.opcode in (Opcode.THREAD, Opcode.UPDATE) or get_slot(op))
    varying = find_varying(
        entry.body, (v for v in chain(*sources) if not v.is_query(Opcode.THREAD, "attempt"))
    )
    eligible: dict[int, bool] = {}
    for op in ops:
        name = aliasing.identify_object(op.args[0]) if op.opcode.is_raw_access else None
        if name and not name[1] and (static := aliasing.statics.objects.get(name[0])):
            is_uniform = op.args[2] not in varying and op.access.align >= op.access.size
            is_constant = aliasing.is_read_only(op.args[0]) and not (
                static.is_address_taken and aliasing.effects.reads.via_statics
            )
            eligible[name[0]] = eligible.get(name[0], True) and is_uniform and is_constant
    selected, capacity = set(), _MAX_TABLE_BYTES
    for number in filter(eligible.__getitem__, eligible):
        if (size := aliasing.statics.objects[number].size) <= capacity:
            selected.add(number)
            capacity -= size
    return selected


class KernelParameters:
    def __init__(self, entry: Function, aliasing: AliasAnalysis, strided_count: int) -> None:
        self._strided = strided_count
        self._statics = aliasing.statics
        self.rows: list[list[int]] = []
        self.needs_table = False
        self.inline_tables = _select_inline_tables(entry, aliasing)
        blocks: set[int] = set()
        for static in map(self._statics.objects.__getitem__, self.inline_tables):
            blocks.update(
                range(static.offset // _BLOCK_BYTES, -(-(static.offset + static.size) // _BLOCK_BYTES))
            )
        for op in walk_call_graph(entry):
            if op.opcode is Opcode.FIELD:
                row = self._get_row(op)
                self.needs_table |= row is None
                if row and row not in self.rows:
                    self.rows.append(row)
            elif op.opcode is Opcode.GLOBAL:
                start = self._get_global_offset(op)
                blocks.update((start // _BLOCK_BYTES, (start + op.global_slice.size - 1) // _BLOCK_BYTES))
        self._block_indices = {block: index for index, block in enumerate(sorted(blocks))}
        self.invariant_ranges: list[list[int]] = []
        for block in self._block_indices:
            if self.invariant_ranges and self.invariant_ranges[-1][1] == block * _BLOCK_BYTES:
                self.invariant_ranges[-1][1] += _BLOCK_BYTES
            else:
                self.invariant_ranges.append([block * _BLOCK_BYTES, (block + 1) * _BLOCK_BYTES])

    def _get_global_offset(self, op: Op) -> int:
        return self._statics.objects[op.global_slice.object_number].offset + op.global_slice.offset

    def _get_row(self, op: Op) -> list[int] | None:
        number = op.args[0]
        if number.const is not None:
            return [number.const, False] if 0 <= number.const < layouts.FIRST_STATIC else None
        word = number.match_op(Opcode.OBJECT_OF)
        is_invariant = word and word[0].op and word[0].op.opcode is Opcode.GLOBAL
        static = get_handle_global(number, self._statics) if is_invariant else None
        return [static, True] if static else None

    def format_declarations(self) -> list[str]:
        lines = ["struct Object {", *_format_members(layouts.OBJECT), "};", ""]
        if self._strided:
            lines += ["struct Strides {", *_format_members(layouts.STRIDES), "};", ""]
        lines.append("struct Launch {")
        size = len(self.rows) * layouts.OBJECT.size + len(self._block_indices) * _BLOCK_BYTES
        for layout in (layouts.LAUNCH, layouts.FAULT_RECORD, layouts.DEVICE):
            lines += _format_members(layout)
            size += layout.size
        if self.rows:
            lines.append(f"  Object objects[{len(self.rows)}];")
        if self._strided:
            lines.append(f"  Strides strides[{self._strided}];")
            size += self._strided * layouts.STRIDES.size
        if self._block_indices:
            lines.append(f"  u8 pinned[{len(self._block_indices) * _BLOCK_BYTES}];")
        return [*lines, "};", f'static_assert(sizeof(Launch) == {size}, "must match the runtime layout");']

    def format_table_address(self, number: int) -> str:
        """The address of the static `number`, which must be in `inline_tables`."""
        return f"p.pinned + {self._map_offset(self._statics.objects[number].offset)}"

    def _map_offset(self, start: int) -> int:
        return self._block_indices[start // _BLOCK_BYTES] * _BLOCK_BYTES + start % _BLOCK_BYTES

    def format_query(self, op: Op, args: list[str]) -> str:
        match op.opcode:
            case Opcode.THREAD:
                return _THREAD_QUERIES[op.symbol]
            case Opcode.LAUNCH:
                return f"p.{op.symbol}"
            case Opcode.GLOBALS:
                return "p.globals"
            case Opcode.GLOBAL:
                offset, size = self._map_offset(self._get_global_offset(op)), op.global_slice.size
                type = TYPES[op.results[0].type] if size >= 4 else f"u{8 * size}"
                name = to_identifier(self._statics.objects[op.global_slice.object_number].name)
                return (
                    f"rs::read<{type}, 1, {min(offset & -offset or 8, 8)}>(p.pinned "
                    f"+ {offset}).elements[0] /* {name} */"
                )
        if row := self._get_row(op):
            return f"p.objects[{self.rows.index(row)}].{op.symbol}"
        index = f"{args[0]} < p.table_length ? {args[0]} : 0"
        return f"((const Object *)rs::to_global_pointer(p.table))[{index}].{op.symbol}"
