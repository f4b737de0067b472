"""Escape analysis on PTX: finds addresses of `__device__` variables that outlive a launch.

The analysis is flow-insensitive and conservative: when in doubt, an address escapes.
"""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

_FUNCTION = re.compile(r"\.(entry|func)\b[^;{]*\{(.*?)^\}", re.M | re.S)
_INSTRUCTION = re.compile(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)\s+([^;]*);", re.M)
_OPERAND = re.compile(r"\s*(\{[^}]*\}|[^,]+)")
_NAME = re.compile(r"[%$A-Za-z_][\w$]*")
_INITIALIZER = re.compile(r"([\w$]+)(?:\[\d*\])? = ([^;]*);")
_POINTER_TYPES = frozenset({"b64", "u64", "s64", "b128"})
_LOADS = frozenset({"ld", "ldu", "atom"})
_STORES = frozenset({"st", "atom", "red"})
# Memory that ends with the launch is treated as one register.
_TEMPORARY_SPACES = frozenset({"param", "local", "shared"})
_TEMPORARY = "temporary memory"


class _Instruction(NamedTuple):
    opcode: str
    modifiers: set[str]
    results: set[str]
    address: set[str]
    operands: set[str]

    @property
    def is_pointer_sized(self) -> bool:
        return not _POINTER_TYPES.isdisjoint(self.modifiers)


@functools.lru_cache(maxsize=2)  # each variable of a module is checked in turn
def _parse_instructions(ptx: str) -> list[_Instruction]:
    """Accesses to temporary memory become moves. Register names are made unique across functions."""
    instructions = []
    for index, (kind, body) in enumerate(_FUNCTION.findall(ptx)):
        for mnemonic, text in _INSTRUCTION.findall(body.replace("%", f"%{index}_")):
            opcode, *modifiers = re.split("[.:]+", mnemonic)
            results, address, operands = set[str](), set[str](), set[str]()
            for position, operand in enumerate(_OPERAND.findall(text)):
                names = address if operand.startswith("[") else operands if position else results
                names.update(_NAME.findall(operand))
            is_kernel_parameter = kind == "entry" and any("_param_" in name for name in address)
            if is_kernel_parameter or opcode == "setp":
                continue
            if not _TEMPORARY_SPACES.isdisjoint(modifiers) and opcode in _LOADS | _STORES:
                results |= {_TEMPORARY} if opcode in _STORES else set()
                operands |= {_TEMPORARY} if opcode in _LOADS else set()
                opcode, address = "mov", set()
            elif opcode in _LOADS and {"global", "const"}.isdisjoint(modifiers):
                operands.add(_TEMPORARY)  # a generic address may be in any space
            instructions.append(_Instruction(opcode, set(modifiers), results, address, operands))
    return instructions


def _propagate_taint(instructions: list[_Instruction], seeds: Iterable[str]) -> set[str]:
    """`seeds`, and each register that is computed from them."""
    derived, previous_count = set(seeds), -1
    while len(derived) != previous_count:
        previous_count = len(derived)
        for inst in instructions:
            if inst.is_pointer_sized and inst.operands & derived:
                derived |= inst.results
    return derived


def _list_loaded_pointers(instructions: Iterable[_Instruction]) -> list[str]:
    loads = (inst for inst in instructions if inst.opcode in _LOADS and inst.is_pointer_sized)
    return [register_bytes for load in loads for register_bytes in load.results]


def stores_address(ptx: str, symbol: str) -> bool:
    """Whether the code may store an address within the variable `symbol` to global memory."""
    referrers = {name for name, value in _INITIALIZER.findall(ptx) if symbol in _NAME.findall(value)}
    instructions = _parse_instructions(ptx)
    # Variables whose initialisers hold such addresses, and the registers that point into those.
    referrer_addresses = _propagate_taint(instructions, referrers)
    loaded = _list_loaded_pointers(inst for inst in instructions if inst.address & referrer_addresses)
    derived = _propagate_taint(instructions, [symbol, *loaded])
    return any(
        (inst.operands - {_TEMPORARY}) & derived
        or (inst.opcode != "st" and inst.address & referrer_addresses)
        for inst in instructions
        if inst.opcode in _STORES and inst.is_pointer_sized
    )


def dereferences_loaded_pointer(ptx: str) -> bool:
    """Whether the code may access memory through an address that it read from global memory."""
    instructions = _parse_instructions(ptx)
    derived = _propagate_taint(instructions, _list_loaded_pointers(instructions))
    return any(inst.address & derived for inst in instructions)
