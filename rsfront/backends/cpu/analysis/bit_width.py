"""Integer narrowing: finds the operations that value ranges prove exact in 8 or 16 bits.

Bytes that are loaded contiguously stay packed. The channels of a pixel stay in their 32-bit word, so one
subword operation serves all channels that have the same value number.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from rsfront.backends.cpu.analysis.uniformity import UniformityAnalysis
from rsfront.ir.fold import match_constant_rhs
from rsfront.ir.nodes import BOOL, I32, Function, Op, Region, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.value_ranges import RangeAnalysis

_BITWISE_OR_ADDITIVE = frozenset({Opcode.ADD, Opcode.SUB, Opcode.AND, Opcode.OR, Opcode.XOR, Opcode.SELECT})
_COMPARISONS = frozenset(op for op in Opcode if op.is_integer_comparison or op.is_integer_min_max)
_DIVISIONS = frozenset({Opcode.LSHR, Opcode.ASHR, Opcode.UDIV, Opcode.SDIV})
_MODULAR_OPS = _BITWISE_OR_ADDITIVE | {Opcode.MUL, Opcode.SHL}
SIGN_SENSITIVE_OPS = _COMPARISONS | _DIVISIONS
_CONSTANT_RHS_OPS = _DIVISIONS | {Opcode.SHL}
_BYTE_OPS = _BITWISE_OR_ADDITIVE | _COMPARISONS


class NarrowType(NamedTuple):
    bits: int
    subword: int | None = None  # index within each 32-bit word; None if the lanes are densely packed

    def to_width(self, bits: int) -> NarrowType:
        return NarrowType(bits, None if self.subword is None else self.subword * self.bits // bits)


def match_channel(value: Value) -> tuple[Value, NarrowType] | None:
    """The loaded word and the subword type, if `value` extracts 8 or 16 bits of a 32-bit load."""
    masked = match_constant_rhs(value, Opcode.AND)
    shifted = match_constant_rhs(masked[0] if masked else value, Opcode.LSHR)
    word, shift = (shifted[0], shifted[1].const) if shifted else (masked[0] if masked else value, 0)
    bits = {255: 8, 65535: 16}.get(masked[1].const, 0) if masked else 32 - shift
    is_word = word.op and word.op.opcode is Opcode.READ and word.op.access.size == 4
    return (
        (word, NarrowType(bits, shift // bits)) if is_word and bits in (8, 16) and shift % bits == 0 else None
    )


class BitWidthAnalysis:
    """Assigns a `NarrowType` to each varying value that can be computed in fewer than 32 bits."""

    def __init__(self, function: Function, uniformity: UniformityAnalysis, ranges: RangeAnalysis) -> None:
        self.types: dict[Value, NarrowType] = {}
        self.low_halves: dict[
            Value, NarrowType
        ] = {}  # wider values whose low 16 bits can be computed separately
        self.source_words: dict[Value, Value] = {}  # the word that each channel is extracted from
        self._uniformity = uniformity
        self._ranges = ranges
        # Channels that are computed by isomorphic operations share a value number.
        self._value_numbers: dict[Value, int] = {}
        self._numbering: dict[object, int] = {}
        self._visit_region(function.body)
        subwords = defaultdict(set)
        for value, number in self._value_numbers.items():
            subwords[number].add(self.types[value].subword)
        for value, number in self._value_numbers.items():
            if len(subwords[number]) == 1 and value not in self.source_words:
                del self.types[value]

    def _visit_region(self, region: Region) -> None:
        for op in region.ops:
            if op.opcode is Opcode.LOOP and op not in self._uniformity.divergent:
                self._visit_loop(op)
                continue
            for inner in op.regions:
                self._visit_region(inner)
            for result in () if op.regions else op.results:
                if result in self._uniformity.varying and result.type in (I32, BOOL):
                    self._assign_type(op, result)

    def _visit_loop(self, op: Op) -> None:
        """A loop-carried value is narrowed only if its next value is also narrow and densely packed."""
        body = op.regions[0]
        narrow_params = [
            p
            for p in body.params
            if p in self._uniformity.varying and p.type is I32 and self.get_signedness((p,), 16)
        ]
        self.types.update(
            {
                param: NarrowType(8 if self.get_signedness((param,), 8) == "u" else 16)
                for param in narrow_params
            }
        )
        self._visit_region(body)
        yielded = dict(zip(body.params, body.yields))
        if any(
            self.types.get(yielded[param], NarrowType(0, 0)).subword is not None for param in narrow_params
        ):
            for value in (*narrow_params, *(result for inner in body.walk() for result in inner.results)):
                for table in (self.types, self.low_halves, self._value_numbers):
                    table.pop(value, None)
            self._visit_region(body)
        for result, *exits in zip(op.results, *(inner.args[1:] for inner in op.breaks)):
            if (
                len(set(exits)) == 1
                and exits[0] in narrow_params
                and exits[0] in self.types
                and self.get_signedness((result,), self.types[exits[0]].bits)
            ):
                self.types[result] = self.types[exits[0]]

    def match_sign_extension(self, op: Op) -> Value | None:
        """The narrow value that `op` sign-extends, if it is a `shl` and `ashr` pair."""
        shifted = match_constant_rhs(op.args[0], Opcode.SHL) if op.opcode is Opcode.ASHR else None
        narrow = (
            shifted
            and shifted[1] is op.args[1]
            and (self.types.get(shifted[0]) or self.low_halves.get(shifted[0]))
        )
        if shifted and narrow == NarrowType(32 - shifted[1].const):
            return shifted[0]
        return None

    def match_high_product(self, op: Op) -> tuple[Value, ...]:
        """The 16-bit factors, if `op` takes the high half of their product."""
        if op.opcode not in (Opcode.LSHR, Opcode.ASHR) or op.args[1].const != 16:
            return ()
        factors, sign = op.args[0].match_op(Opcode.MUL), "u" if op.opcode.is_unsigned else "s"
        is_dense = all(
            self.types.get(f, NarrowType(0, 0)).subword is None
            for f in factors
            if f in self._uniformity.varying
        )
        return factors if factors and is_dense and self.get_signedness(factors, 16) == sign else ()

    def get_signedness(self, values: tuple[Value, ...], bits: int) -> str:
        """Returns "u" if all `values` fit in `bits` unsigned, else "s" if they fit signed, else ""."""
        lows, highs = zip(*map(self._ranges.get_range, values))
        if min(lows) >= 0 and max(highs) < 1 << bits:
            return "u"
        return "s" if min(lows) >= -(1 << bits - 1) and max(highs) < 1 << bits - 1 else ""

    def _assign_type(self, op: Op, result: Value) -> None:
        if op.opcode is Opcode.READ:
            if op.access.size < 4 and op.access.ramp and op.access.ramp.step % 4:
                self.types[result] = NarrowType(8 * op.access.size)
        elif channel := match_channel(result):
            self.source_words[result], self.types[result] = channel
            self._value_numbers[result] = self._get_value_number((channel[0], channel[1].bits))
        elif self.match_sign_extension(op):
            self.types[result] = NarrowType(32 - op.args[1].const)
        elif op.args and self.match_high_product(op):
            self.types[result] = NarrowType(16)
        elif (op.opcode in _MODULAR_OPS or op.opcode in SIGN_SENSITIVE_OPS) and op.args[-1].type is I32:
            if narrow := self._find_common_type(op, result):
                self.types[result] = narrow
                if narrow.subword is not None:
                    self._value_numbers[result] = self._get_value_number(
                        (op.opcode, narrow.bits, *(self._get_operand_key(a, narrow) for a in op.args))
                    )
            else:
                self._assign_low_half(op, result)

    def _assign_low_half(self, op: Op, result: Value) -> None:
        """The low half of a sum or product needs only the low halves of its operands."""
        types = [
            self.types.get(arg) or self.low_halves.get(arg)
            for arg in op.args
            if arg in self._uniformity.varying
        ]
        is_shift = op.opcode is Opcode.SHL and not 0 <= (op.args[1].const or -1) < 16
        is_wrapping = op.opcode in _MODULAR_OPS and op.opcode is not Opcode.SELECT and not is_shift
        if is_wrapping and all(narrow and narrow.subword is None for narrow in types):
            (self.types if self.get_signedness((result,), 16) else self.low_halves)[result] = NarrowType(16)

    def _get_value_number(self, key: object) -> int:
        return self._numbering.setdefault(key, len(self._numbering))

    def _get_operand_key(self, value: Value, narrow: NarrowType) -> object:
        if value not in self._value_numbers:
            return value
        value_type = self.types[value]
        return self._value_numbers[value], (value_type.subword or 0) % (narrow.bits // value_type.bits)

    def _find_common_type(self, op: Op, result: Value) -> NarrowType | None:
        varying = [arg for arg in op.args if arg in self._uniformity.varying and arg.type is I32]
        condition = (
            op.args[0] if op.opcode is Opcode.SELECT and op.args[0] in self._uniformity.varying else None
        )
        if not all(arg in self.types for arg in varying) or (
            op.opcode in _CONSTANT_RHS_OPS and op.args[1].const is None
        ):
            return None
        types = [self.types[arg] for arg in (*varying, condition) if arg in self.types]
        for bits in (8, 16) if types else ():
            narrow = types[0].to_width(bits)
            if any(other.bits > bits or other.to_width(bits) != narrow for other in types):
                continue
            if condition and narrow.subword is not None and self.types.get(condition) != narrow:
                continue
            if (bits == 8 and op.opcode not in _BYTE_OPS) or not self.get_signedness((result,), bits):
                continue
            if op.opcode.is_shift and op.args[1].const >= bits:
                continue
            sign = self.get_signedness(op.args, bits)
            preserves_order = sign == "u" if op.opcode.is_unsigned else sign and op.args[1].const != -1
            is_by_zero = op.opcode.is_division and op.args[1].const == 0
            if op.opcode in _MODULAR_OPS or (preserves_order and not is_by_zero):
                return narrow
        return None
