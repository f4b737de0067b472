"""Alias analysis: identifies the object that an access refers to, and whether it is read-only."""

from dataclasses import dataclass

from rsfront.ir.nodes import Statics, Value
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.affine import as_affine_sum
from rsfront.passes.analysis.effects import MemoryEffects, get_handle_global

MAX_ACCESS_BYTES = 16  # the widest load or store instruction


@dataclass
class AliasAnalysis:
    """Distinguishes the objects of a launch. If `aliased`, a written object may alias another."""

    statics: Statics
    effects: MemoryEffects
    aliased: bool

    def identify_object(self, base: Value) -> tuple[int, bool] | None:
        """(object number, False) for `base`, or (number of the global that holds its handle, True)."""
        if base.op and base.op.opcode is Opcode.FIELD:
            number = base.op.args[0]
            if number.const is not None:
                return number.const, False
            return (static, True) if (static := get_handle_global(number, self.statics)) else None
        terms, offset = as_affine_sum(base)
        if len(terms) == 1 and (op := next(iter(terms)).op) and op.opcode is Opcode.GLOBALS:
            matches = (
                n
                for n, candidate in self.statics.objects.items()
                if candidate.offset == offset and candidate.size
            )
            return next(((number, False) for number in matches), None)
        return None

    @property
    def are_distinct(self) -> bool:
        return not (self.aliased or self.effects.writes.may_access_any)

    def is_read_only(self, base: Value) -> bool:
        """Whether the object at `base` is unchanged until the launch ends."""
        identity, writes = self.identify_object(base), self.effects.writes
        if identity is None or not self.are_distinct:
            return False
        number, is_indirect = identity
        # The script may have assigned the address of a global to a bound pointer.
        is_exposed = (
            not is_indirect
            and number in self.statics.objects
            and self.statics.objects[number].is_address_taken
        )
        return number not in (writes.via_statics if is_indirect else writes.objects) and not (
            is_exposed and writes.via_statics
        )
