"""Lookup of the locals that live in memory."""

from rsfront.ir.nodes import Op, Region, Slot
from rsfront.ir.opcodes import Opcode


def get_slot(op: Op) -> Slot | None:
    """Returns the slot that a raw access addresses, if any."""
    address = op.args[0].match_op(Opcode.ADDRESS) if op.opcode.is_raw_access else ()
    return address[0] if address and isinstance(address[0], Slot) else None


def find_slots(body: Region) -> list[Slot]:
    """Returns slots in order of first use. Every slot but THREAD is cleared or stored to before a load."""
    return list({arg: None for op in body.walk() for arg in op.args if isinstance(arg, Slot)})
