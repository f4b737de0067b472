"""Load/store vectorizer for the speculative regions that `thread_coarsening.py` creates.

Guards are hoisted and loads follow them, so that a thread has all its loads in flight at once. Redundant
loads merge, and so do the values computed from them. Adjacent accesses merge into aligned windows of up to
16 bytes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from rsfront.backends.cuda.analysis.alias import MAX_ACCESS_BYTES, AliasAnalysis
from rsfront.backends.cuda.transforms.thread_coarsening import GUARD, RANGE_GUARD, is_speculative_if
from rsfront.ir.builder import Values
from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import I32, I64, TRUE, Access, Function, Op, Region, Value, constant, i32
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.affine import AffineSum, as_affine_sum, get_alignment
from rsfront.passes.rewriter import Rewriter

_AddressKey = tuple[Value, frozenset[tuple[Value, int]]]  # a base, and the non-constant terms of an offset

_STRAIGHT_LINE_OPS = {opcode for opcode in Opcode if opcode.is_pure} | {
    Opcode.CHECK,
    Opcode.READ,
    Opcode.WRITE,
}


class _PendingAccess(NamedTuple):
    """An original load or store, with its rewritten operands."""

    op: Op
    access: Access
    args: Values
    start: int  # the constant part of its offset

    @property
    def offsets(self) -> range:
        return range(self.start, self.start + self.access.total_size, self.access.size)


class _AlignedWindow(NamedTuple):
    start: int
    width: int


def vectorize_accesses(entry: Function, aliasing: AliasAnalysis, is_aligned: bool) -> Function:
    """`is_aligned`: every object starts at a multiple of 16 bytes."""
    return _LoadStoreVectorizer(aliasing, is_aligned).rewrite_function(entry)


def _match_pitch(term: Value) -> Value | None:
    """The factor of `term` that is usually well aligned: a row pitch, or the offset of a pointer."""
    if factors := term.match_op(Opcode.MUL):
        return min(factors, key=lambda factor: factor.depth)
    return term if (term.match_op(Opcode.TRUNC) or (term,))[0].match_op(Opcode.OFFSET_OF) else None


class _LoadStoreVectorizer(Rewriter):
    def __init__(self, aliasing: AliasAnalysis, is_aligned: bool) -> None:
        super().__init__(aliasing.statics)
        self._aliasing = aliasing
        self._is_aligned = is_aligned
        self._is_committed = False  # a foreign call may have had side effects, so guards can no longer exit
        self._speculative: set[Region] = set()
        self._available: dict[object, Values] | None = (
            None  # loads and guards; None outside speculative regions
        )

    def rewrite_op(self, op: Op, args: Values) -> Values:
        self._is_committed |= op.opcode is Opcode.EXTERN_CALL
        if is_speculative_if(op):
            self._speculative.add(op.regions[0])
        return super().rewrite_op(op, args)

    def rewrite_region(self, region: Region, params: Values = ()) -> Values:
        outer = self._available
        if outer is None and region not in self._speculative:
            return super().rewrite_region(region, params)
        self.value_map.update(zip(region.params, params))
        end = min(map(region.ops.index, region.find_children(Opcode.WORK_ITEM)), default=len(region.ops))
        self._available = dict(outer or {})
        for is_straight, ops in groupby(region.ops[:end], lambda op: op.opcode in _STRAIGHT_LINE_OPS):
            if is_straight:
                self._schedule_block(list(ops))
            else:
                super().rewrite_region(Region(ops=list(ops)))
        self._available = None
        results = super().rewrite_region(Region(ops=region.ops[end:], yields=region.yields))
        self._available = outer
        return results

    def _schedule_block(self, ops: Sequence[Op]) -> None:
        """Schedules `ops` by dependence level: each level needs only the loads of earlier levels."""
        levels: dict[int, list[Op]] = defaultdict(list)
        ready: dict[Value, int] = {}
        guarded = 0
        for op in ops:
            level = max((ready.get(arg, 0) for arg in op.args), default=0)
            if op.opcode is Opcode.CHECK:
                guarded = max(level, guarded)
            elif op.opcode is Opcode.READ:
                level = max(level, guarded)
            ready.update(dict.fromkeys(op.results, level + (op.opcode is Opcode.READ)))
            levels[level].append(op)
        for _, members in sorted(levels.items()):
            for op in members:
                if op.opcode.is_pure:
                    self.copy_op(op)
            guards = self._merge_guards([op for op in members if op.opcode is Opcode.CHECK])
            self._emit_accesses([op for op in members if op.opcode is Opcode.READ], guards)
        self._emit_accesses([op for op in ops if op.opcode is Opcode.WRITE], [])

    def _merge_guards(self, guards: Sequence[Op]) -> list[Value]:
        """Of the bounds checks on nearby indices with one limit, keeps only the lowest and the highest."""
        conditions: list[Value] = []
        spans: dict[object, dict[int, Value]] = defaultdict(dict)
        for op in guards:
            (condition,) = self.map_values(op.args[:1])
            if op.fault == RANGE_GUARD and (sides := condition.match_op(Opcode.ULT)):
                index, distance = split_constant(sides[0])
                spans[index, sides[1], (distance + 1024) >> 11][distance] = condition
            else:
                conditions.append(condition)
        return conditions + [span[end(span)] for span in spans.values() for end in (min, max)]

    def _decompose_offset(self, offset: Value) -> AffineSum:
        def distribute_extension(op: Op) -> Value | None:
            """Columns in a span do not overflow, so extension distributes over `first + distance`."""
            first, distance = split_constant(op.args[0]) if op.opcode.is_extension else (None, 0)
            if first and first.type is I32 and 0 < distance < get_alignment(first):
                return self.b.add(self.b.emit_cast(op.opcode, I64, first), constant(I64, distance))
            return None

        return as_affine_sum(offset, distribute_extension)

    def _emit_accesses(self, ops: Sequence[Op], guards: list[Value]) -> None:
        """Emits one guard, which includes the alignment tests for wide accesses, and then the accesses."""
        chains: dict[_AddressKey, list[_PendingAccess]] = defaultdict(list)
        for op in ops:
            args = self.map_values(op.args)
            terms, start = self._decompose_offset(args[2])
            chains[args[0], frozenset(terms.items())].append(_PendingAccess(op, op.access, args, start))
        groups = [
            (key, chain) for key, all_sizes in chains.items() for chain in self._group_by_size(all_sizes)
        ]
        is_write = bool(ops) and ops[0].opcode is Opcode.WRITE
        if is_write and not self._may_reorder([chain for _, chain in groups]):
            self._emit_guard(guards)
            super().rewrite_region(Region(ops=list(ops)))
            return
        plans = []
        for key, chain in groups:
            terms = dict(key[1])
            max_width = min(
                (self._predict_alignment(*term) for term in terms.items()), default=MAX_ACCESS_BYTES
            )
            windows = _find_windows(chain, max_width)
            width = max((window.width for window in windows.values()), default=1)
            guards += self._emit_alignment_tests(chain[0].args[0], terms, width)
            plans.append((key, chain, windows))
        if is_write and self._is_committed:

            def emit_wide_stores() -> None:
                for _, chain, windows in plans:
                    self._emit_stores(chain, windows)

            condition = reduce(self.b.and_, guards, TRUE)
            self.b.if_(
                condition, emit_wide_stores, lambda: Rewriter.rewrite_region(self, Region(ops=list(ops)))
            )
            return
        self._emit_guard(guards)
        for key, chain, windows in plans:
            if is_write:
                self._emit_stores(chain, windows)
            else:
                self._emit_loads(key, chain, windows)

    def _group_by_size(self, chain: list[_PendingAccess]) -> list[list[_PendingAccess]]:
        """Groups by element size, widest first. Stores of mixed sizes, or that overlap, become bytes."""
        sizes = sorted({item.access.size for item in chain}, reverse=True)
        offsets = [offset for item in chain for offset in item.offsets]
        is_irregular = sizes[1:] or len(set(offsets)) < len(offsets)
        if chain[0].op.opcode is Opcode.WRITE and sizes[0] <= 4 and is_irregular:
            return [list(map(self._split_into_bytes, chain))]
        return [[item for item in chain if item.access.size == size] for size in sizes]

    def _split_into_bytes(self, item: _PendingAccess) -> _PendingAccess:
        b, access = self.b, item.access
        words = [b.bitcast(I32, value) for value in item.args[3:]]
        byte_values = [b.lshr(word, i32(8 * byte)) for word in words for byte in range(access.size)]
        return item._replace(
            access=access._replace(type=I32, size=1, count=len(byte_values)),
            args=[*item.args[:3], *byte_values],
        )

    def _may_reorder(self, groups: Sequence[Sequence[_PendingAccess]]) -> bool:
        """Whether the stores provably do not overlap, or overlap only in a known order."""
        names = {self._aliasing.identify_object(chain[0].args[0]) for chain in groups}
        disjoint = self._aliasing.are_distinct and None not in names and len(names) == len(groups)
        for chain in groups:
            size, offsets = chain[0].access.size, [offset for item in chain for offset in item.offsets]
            if len({offset % size for offset in offsets}) != 1 or (
                size != 1 and len(set(offsets)) < len(offsets)
            ):
                return False
        return len(groups) == 1 or disjoint

    def _emit_guard(self, conditions: Sequence[Value]) -> None:
        assert self._available is not None
        conjunction = TRUE
        # Outermost first, so that the invariant part of the test is hoisted out of the loops.
        for condition in sorted(dict.fromkeys(conditions), key=lambda test: test.depth):
            if condition not in self._available:
                self._available[condition] = ()
                conjunction = self.b.and_(conjunction, condition)
        self.b.emit_check(conjunction, GUARD)

    @staticmethod
    def _predict_alignment(term: Value, factor: int) -> int:
        """The expected alignment of `term * factor`."""
        return (
            MAX_ACCESS_BYTES
            if _match_pitch(term)
            else min(get_alignment(term) * (factor & -factor), MAX_ACCESS_BYTES)
        )

    def _emit_alignment_tests(self, base: Value, terms: dict[Value, int], width: int) -> Iterator[Value]:
        b = self.b
        required = [] if self._is_aligned else [(base, width)]
        for term, factor in terms.items():
            if get_alignment(term) * (factor & -factor) < width:
                required.append((_match_pitch(term) or term, width // (factor & -factor)))
        for value, multiple in required:
            yield b.eq(b.and_(value, constant(value.type, multiple - 1)), constant(value.type, 0))

    def _get_window_access(
        self, reference: _PendingAccess, window: _AlignedWindow
    ) -> tuple[list[Value], Access]:
        """The operands and the `Access` for `window`, derived from those of the nearby `reference`."""
        b, (base, size, offset), access = self.b, reference.args[:3], reference.access
        b.site = reference.op.site
        offset = b.add(offset, constant(offset.type, window.start - reference.start))
        word = max(access.size, min(window.width, 4))
        wide_access = access._replace(size=word, count=window.width // word, align=window.width)
        return [base, size, offset], wide_access

    def _emit_loads(
        self, address_key: _AddressKey, chain: Sequence[_PendingAccess], windows: dict[int, _AlignedWindow]
    ) -> None:
        assert self._available is not None
        b, available = self.b, self._available

        def emit_load(args: Values, access: Access) -> Values:
            key = args[0], args[2], access.type, access.size, access.count
            if key not in available:
                available[key] = b.emit_op(Opcode.READ, args, [access.type] * access.count, access)
            return available[key]

        for item in chain:
            access, b.site = item.access, item.op.site
            if not all(offset in windows for offset in item.offsets):
                self.value_map.update(zip(item.op.results, emit_load(item.args, access)))
                continue
            for offset, result in zip(item.offsets, item.op.results):
                # Extract a subword from the whole word, if that has been loaded.
                sizes = (4, 2, 1) if access.size < 4 else (access.size,)
                keys = [(address_key, offset - offset % size, size) for size in sizes if size >= access.size]
                if not any(key in available for key in keys):
                    args, wide_access = self._get_window_access(item, windows[offset])
                    for index, word in enumerate(emit_load(args, wide_access)):
                        available[
                            address_key, windows[offset].start + index * wide_access.size, wide_access.size
                        ] = [word]
                key = next(key for key in keys if key in available)
                (value,) = available[key]
                if access.size < key[2]:
                    value = b.lshr(b.bitcast(I32, value), i32(8 * (offset - key[1])))
                    value = b.and_(value, i32((1 << 8 * access.size) - 1))
                self.value_map[result] = b.bitcast(result.type, value)

    def _emit_stores(self, chain: Sequence[_PendingAccess], windows: dict[int, _AlignedWindow]) -> None:
        b = self.b
        values = {offset: value for item in chain for offset, value in zip(item.offsets, item.args[3:])}
        emitted: set[_AlignedWindow] = set()
        for item in chain:
            size, b.site = item.access.size, item.op.site
            if not all(offset in windows for offset in item.offsets):
                b.emit_op(Opcode.WRITE, item.args, (), item.access)
            for window in dict.fromkeys(windows[offset] for offset in item.offsets if offset in windows):
                if window in emitted:
                    continue
                emitted.add(window)
                args, access = self._get_window_access(item, window)
                for start in range(window.start, window.start + window.width, access.size):
                    word = values[start] if size == access.size else i32(0)
                    for byte in range(0, access.size, size) if size < access.size else ():
                        subword = b.and_(values[start + byte], i32((1 << 8 * size) - 1))
                        word = b.or_(word, b.shl(subword, i32(8 * byte)))
                    args.append(b.bitcast(access.type, word))
                b.emit_op(Opcode.WRITE, args, (), access)


def _find_windows(chain: Sequence[_PendingAccess], max_width: int) -> dict[int, _AlignedWindow]:
    """For each offset, the widest aligned window that contains it and is accessed in full."""
    size = chain[0].access.size
    offsets = {offset for item in chain for offset in item.offsets if offset % size == 0}
    windows = {}
    for offset in offsets:
        for width in (width for width in (16, 8, 4, 2, 1) if size <= width <= max_width):
            if offsets.issuperset(range(offset - offset % width, offset - offset % width + width, size)):
                windows[offset] = _AlignedWindow(offset - offset % width, width)
                break
    return windows
