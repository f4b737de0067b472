"""Replaces an expensive pure function of one byte, such as a gamma curve, with a lookup table.

Each tile first fills the table by running the same operations, so results are unchanged.
"""

from dataclasses import dataclass

from rsfront.ir.builder import Values
from rsfront.ir.nodes import (
    I32,
    I64,
    Access,
    Function,
    LoopKind,
    Op,
    Region,
    Scratch,
    Statics,
    Value,
    constant,
    i32,
)
from rsfront.ir.opcodes import Opcode
from rsfront.ir.operations import evaluate_op
from rsfront.passes.analysis.value_ranges import RangeAnalysis
from rsfront.passes.rewriter import Rewriter

_TABLE_LENGTH = 256
# In IR operations. Byte tables are read with shuffles, and word tables with gathers.
_MIN_BYTE_COST, _MIN_WORD_COST = 20, 60
_MAX_TABLES = 16
_COSTS = {opcode: 14 for opcode in Opcode if opcode.is_division}
_COSTS |= {Opcode.FDIV: 8, Opcode.FSQRT: 8, Opcode.READ: _MIN_BYTE_COST}


def _reads_constant_table(op: Op, written: set[int]) -> bool:
    """Whether `op` loads one value, wider than a byte, from a static that the kernel does not write."""
    is_constant = op.opcode is Opcode.READ and op.access.owner and op.access.owner not in written
    return bool(is_constant and op.access.count == 1 and 1 < op.access.size <= op.args[1].const)


def _find_free_values(op: Op, written: set[int]) -> list[Value] | None:
    """The free values of an operation or a whole `if`; None unless it is pure."""
    ops = op.walk()
    is_pure = all(inner.opcode is Opcode.IF or inner.opcode.is_arithmetic for inner in ops)
    if not (is_pure or _reads_constant_table(op, written)):
        return None
    defined = {result for inner in ops for result in inner.results}
    used = (
        value for inner in ops for value in (*inner.args, *(v for arm in inner.regions for v in arm.yields))
    )
    return [value for value in dict.fromkeys(used) if value not in defined]


@dataclass
class _ByteFunction:
    byte: Value
    ops: list[Op]
    result: Value

    def compute_key(self) -> tuple[object, ...]:
        """A key that is equal for isomorphic functions, so that channels can share a table."""
        ops = Region(ops=self.ops).walk()
        defined = [self.byte, *(result for op in ops for result in op.results)]
        names: dict[Value, object] = {value: number for number, value in enumerate(defined)}
        steps = [
            (
                op.opcode,
                op.attr,
                op.results[:1] and op.results[0].type,
                *op.args,
                *(v for arm in op.regions for v in (*arm.yields, len(arm.ops))),
            )
            for op in ops
        ]
        return tuple(
            tuple(names.get(field, field) if isinstance(field, Value) else field for field in step)
            for step in [*steps, (self.result,)]
        )

    def estimate_cost(self) -> int:
        return sum(_COSTS.get(op.opcode, 1) for op in Region(ops=self.ops).walk())

    def is_identity(self) -> bool:
        """True, for example, when a channel is unpacked and packed again."""
        for number in range(_TABLE_LENGTH):
            known = {self.byte: i32(number)}
            for op in self.ops:
                args = tuple(known.get(arg, arg) for arg in op.args)
                is_constant = not op.regions and all(arg.const is not None for arg in args)
                if not (value := evaluate_op(op.opcode, op.results[0].type, args) if is_constant else None):
                    return False
                known[op.results[0]] = value
            if known[self.result] is not i32(number):
                return False
        return True


class _ByteFunctionFinder:
    def __init__(self, entry: Function) -> None:
        self._ranges = RangeAnalysis(entry)
        self._bytes: dict[Value, Value] = {}  # for each value that depends on one byte and launch invariants
        self._inputs: dict[Op, list[Value]] = {}
        self._order: dict[Op, int] = {}
        self.roots: dict[Value, None] = {}  # those values that other code uses
        self._written = {op.access.owner for op in entry.body.find_all(Opcode.WRITE, Opcode.UPDATE)}
        self._visit_region(entry.body)

    def is_byte(self, value: Value) -> bool:
        low, high = self._ranges.get_range(value)
        return value.type is I32 and low >= 0 and high < _TABLE_LENGTH

    def _visit_region(self, region: Region) -> None:
        for op in region.ops:
            inputs = _find_free_values(op, self._written)
            sources = {self._bytes.get(value) for value in inputs or () if value.depth}
            if inputs and len(sources) == 1 and (byte := sources.pop()):
                self._inputs[op], self._order[op] = inputs, len(self._order)
                self._bytes.update(dict.fromkeys(op.results, byte))
                continue
            self._add_roots(op.args)
            for inner in op.regions:
                self._visit_region(inner)
            self._bytes.update(
                {result: result for result in op.results if result.depth and self.is_byte(result)}
            )
        self._add_roots(region.yields)

    def _add_roots(self, values: Values) -> None:
        for value in values:
            # Exclude the shift that packs a channel into its word, so that channels can share a table.
            while value.op in self._inputs and value.op and value.op.opcode in (Opcode.SHL, Opcode.OR):
                value = next(arg for arg in value.op.args if arg.depth)
            if value.op in self._inputs and value.type.bits == 32:
                self.roots[value] = None

    def extract_function(self, result: Value) -> _ByteFunction:
        ops, worklist = set(), [result]
        while worklist:
            if (op := worklist.pop().op) and op in self._inputs and op not in ops:
                ops.add(op)
                worklist += self._inputs[op]
        return _ByteFunction(self._bytes[result], sorted(ops, key=self._order.__getitem__), result)


def build_lookup_tables(entry: Function, statics: Statics) -> Function:
    finder = _ByteFunctionFinder(entry)
    identities: dict[Value, Value] = {}
    tables: dict[object, tuple[_ByteFunction, Access]] = {}
    lookups: dict[Value, tuple[Value, object]] = {}
    for result in finder.roots:
        function, is_byte = finder.extract_function(result), finder.is_byte(result)
        if is_byte and function.is_identity():
            identities[result] = function.byte
        elif function.estimate_cost() >= (_MIN_BYTE_COST if is_byte else _MIN_WORD_COST):
            key = function.compute_key()
            if key in tables or len(tables) < _MAX_TABLES:
                tables.setdefault(key, (function, Access(result.type, 1 if is_byte else 4)))
                lookups[result] = function.byte, key
    if not (identities or tables):
        return entry
    return _LookupRewriter(statics, identities, tables, lookups).rewrite_function(entry)


class _TableFiller(Rewriter):
    def rewrite_op(self, op: Op, args: Values) -> Values:
        """Clamps loads: the table covers all 256 bytes, including those that a bounds check would reject."""
        if op.opcode is Opcode.READ:
            last = constant(args[2].type, args[1].const - op.access.size)
            args = [*args[:2], self.b.umin(args[2], last)]
        return super().rewrite_op(op, args)


class _LookupRewriter(Rewriter):
    def __init__(
        self,
        statics: Statics,
        identities: dict[Value, Value],
        tables: dict[object, tuple[_ByteFunction, Access]],
        lookups: dict[Value, tuple[Value, object]],
    ) -> None:
        super().__init__(statics)
        self._identities, self._tables, self._lookups = identities, tables, lookups

    def _locate_entry(self, key: object, index: Value) -> list[Value]:
        b, size = self.b, self._tables[key][1].size
        scratch = Scratch(("table", list(self._tables).index(key)), _TABLE_LENGTH * size)
        return [b.emit_pure(Opcode.SCRATCH, I64, (), scratch), i32(scratch.size), b.mul(index, i32(size))]

    def _fill_table(self, key: object) -> None:
        b, (function, access) = self.b, self._tables[key]

        def fill_entries(first: Value) -> None:
            index, filler = b.add(first, b.get_thread_index("narrow_lane")), _TableFiller(b.statics)
            filler.b, filler.value_map = b, self.value_map | {function.byte: index}
            values = filler.rewrite_region(Region([], function.ops, [function.result]))
            b.emit_op(Opcode.WRITE, [*self._locate_entry(key, index), *values], (), access)

        b.emit_for(
            i32(0), i32(_TABLE_LENGTH), fill_entries, b.get_thread_index("narrow_lanes"), LoopKind.NARROW
        )

    def copy_op(self, op: Op) -> None:
        if op.opcode is Opcode.LOOP and not self.b.depth:
            inside = {result for inner in op.regions[0].walk() for result in inner.results}
            for key in dict.fromkeys(key for result, (_, key) in self._lookups.items() if result in inside):
                self._fill_table(key)
        super().copy_op(op)
        for result in op.results:
            if result in self._identities:
                self.value_map[result] = self.map_values([self._identities[result]])[0]
            elif result in self._lookups:
                byte, key = self._lookups[result]
                location, access = self._locate_entry(key, self.map_values([byte])[0]), self._tables[key][1]
                self.value_map[result] = self.b.emit_op(Opcode.READ, location, [result.type], access)[0]
