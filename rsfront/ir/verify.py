"""Checks dominance, operand types and attribute types. A failure is a compiler bug."""

import functools
from collections.abc import Iterable, Sequence
from types import NoneType

from rsfront.ir.nodes import ATTRIBUTE_TYPES, BOOL, F32, F64, I32, I64, Function, Op, Region, Slot, Ty, Value
from rsfront.ir.opcodes import Opcode

_INTEGERS, _FLOATS = (I32, I64), (F32, F64)
# The operand types and the result types that each conversion allows.
_CONVERSIONS: dict[Opcode, tuple[Sequence[Ty], Sequence[Ty]]] = {
    Opcode.ZEXT: ((BOOL, I32), _INTEGERS),
    Opcode.SEXT: ((I32,), (I64,)),
    Opcode.TRUNC: ((I64,), (I32,)),
    Opcode.FPEXT: ((F32,), (F64,)),
    Opcode.FPTRUNC: ((F64,), (F32,)),
    Opcode.TO_HALF: ((F32,), (I32,)),
    Opcode.FROM_HALF: ((I32,), (F32,)),
    Opcode.OBJECT_OF: ((I64,), (I32,)),
    Opcode.OFFSET_OF: ((I64,), (I64,)),
    **dict.fromkeys((Opcode.SITOFP, Opcode.UITOFP), (_INTEGERS, _FLOATS)),
    **dict.fromkeys((Opcode.FPTOSI, Opcode.FPTOUI, Opcode.FPTOSI_FITTING), (_FLOATS, _INTEGERS)),
}


class InvalidIR(Exception):
    pass


def verify_function(function: Function) -> None:
    _verify_region(function.body, function.result_types, None, set())


def _get_types(values: Iterable[Value]) -> list[Ty]:
    return [value.type for value in values]


def _verify_region(region: Region, yields: Sequence[Ty], loop: Op | None, outer: set[Value]) -> None:
    visible = outer.union(region.params)

    def get_operand_types(values: Iterable[Value], user: object) -> list[Ty]:
        types: list[Ty] = []
        for value in values:
            if value.const is None and value not in visible and not isinstance(value, Slot):
                raise InvalidIR(f"operand {len(types)} of {user} is not dominated by its definition")
            types.append(value.type)
        return types

    for op in region.ops:
        opcode, args = op.opcode, get_operand_types(op.args, op.opcode)
        if not isinstance(op.attr, ATTRIBUTE_TYPES.get(opcode, NoneType)):
            raise InvalidIR(f"{opcode} cannot have the attribute {op.attr!r}")
        if opcode.is_pure:
            is_valid = len(op.results) == 1 and _is_well_typed_pure(opcode, op.results[0].type, *args)
        else:
            is_valid = _is_well_typed(op, args, _get_types(op.results), loop)
        if not is_valid:
            raise InvalidIR(f"{opcode} cannot take {args} and return {_get_types(op.results)} in this region")
        for inner in op.regions:
            if opcode is Opcode.LOOP:
                _verify_region(inner, args, op, visible)
            else:
                _verify_region(inner, _get_types(op.results), None, visible)
        visible.update(op.results)
    if get_operand_types(region.yields, "a yield") != list(yields):
        raise InvalidIR(f"a region yields {_get_types(region.yields)}, not {list(yields)}")


def _is_well_typed(op: Op, args: list[Ty], results: list[Ty], loop: Op | None) -> bool:
    match op.opcode:
        case Opcode.READ | Opcode.WRITE:
            return args[:2] == [I64, args[2]] and args[3:] + results == [op.access.type] * op.access.count
        case Opcode.LOAD | Opcode.STORE:
            return args[:2] == [I32, I64] and args[2:] + results == [op.access.type] * op.access.count
        case Opcode.CHECK:
            return len(args) == 4 and args[0] is BOOL
        case Opcode.IF:
            return args == [BOOL] and len(op.regions) == 2
        case Opcode.LOOP:
            return args == _get_types(op.regions[0].params)
        case Opcode.BREAK:
            return loop is not None and args == [BOOL, *_get_types(loop.results)]
        case Opcode.CALL:
            return args == _get_types(op.callee.body.params) and tuple(results) == op.callee.result_types
    return op.opcode is not Opcode.CAS


@functools.cache
def _is_well_typed_pure(opcode: Opcode, result: Ty, *args: Ty) -> bool:
    if opcode.is_query:
        return True
    if opcode in _CONVERSIONS:
        sources, targets = _CONVERSIONS[opcode]
        return len(args) == 1 and args[0] in sources and result in targets
    if opcode is Opcode.BITCAST:
        return [arg.bits for arg in args] == [result.bits]
    if opcode is Opcode.SELECT:
        return args == (BOOL, result, result)
    if opcode is Opcode.PACK:
        return args == (I32, I64)
    operands_match = len(set(args)) == 1 and args[0].is_float == opcode.is_float
    return operands_match and result is (BOOL if opcode.is_comparison else args[0])
