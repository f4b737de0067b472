"""Builtins that are lowered directly, because they map to IR operations or are generic over types."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from rsfront.abi import layouts
from rsfront.ir import thread_state
from rsfront.ir.builder import Builder
from rsfront.ir.nodes import F32, FALSE, I32, I64, TRUE, Access, Fault, Value, constant, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import HALF, Pointer, Scalar, Type
from rsfront.lower import allocation_access, arithmetic, scalarization
from rsfront.lower.context import LoweringContext
from rsfront.lower.scalarization import Address, RValue, get_lanes, to_ir_type


class PrimitiveCall(NamedTuple):
    b: Builder
    context: LoweringContext
    name: str
    result: Type
    types: list[Type]
    args: list[RValue]
    tag: str  # a library primitive's leading string literal, which is not among `args`

    @property
    def scalars(self) -> list[Value]:
        return [arg[0] for arg in self.args]


Primitive = Callable[[PrimitiveCall], RValue]
_PRIMITIVES: list[tuple[re.Pattern[str], Primitive]] = []


def find_primitive(name: str) -> Primitive | None:
    return next((primitive for pattern, primitive in _PRIMITIVES if pattern.fullmatch(name)), None)


def _register_primitive(pattern: str) -> Callable[[Primitive], Primitive]:
    def register_function(primitive: Primitive) -> Primitive:
        _PRIMITIVES.append((re.compile(pattern), primitive))
        return primitive

    return register_function


@_register_primitive("__(fabs|floor|ceil|trunc|rint|sqrt|fmin|fmax|copysign|fma|clz)")
def _lower_arithmetic(call: PrimitiveCall) -> RValue:
    name = call.name[2:].upper()
    return [
        call.b.emit_arith(
            Opcode[name if name.startswith(("CLZ", "FABS", "FM")) else f"F{name}"], *call.scalars
        )
    ]


@_register_primitive("__bits|__from_bits")
def _lower_bitcast(call: PrimitiveCall) -> RValue:
    value = call.scalars[0]
    if call.types[0] is HALF:
        return [call.b.emit_cast(Opcode.TO_HALF, I32, value)]
    if call.result is HALF:
        return [call.b.emit_cast(Opcode.FROM_HALF, F32, value)]
    return [call.b.bitcast(to_ir_type(get_lanes(call.result)[0]), value)]


@_register_primitive("__gnu_(inf|huge_val|nan)f?")
def _lower_non_finite(call: PrimitiveCall) -> RValue:
    """Lowered to constants, so that they are valid in a static initializer."""
    return [constant(to_ir_type(get_lanes(call.result)[0]), math.nan if "nan" in call.name else math.inf)]


@_register_primitive("__relaxed")
def _lower_relaxed(call: PrimitiveCall) -> RValue:
    return [i32(call.context.script.relaxed)]


@_register_primitive(r"convert_\w+")
def _lower_convert(call: PrimitiveCall) -> RValue:
    source, target = get_lanes(call.types[0])[0], get_lanes(call.result)[0]
    return [arithmetic.convert_scalar(call.b, lane, source, target) for lane in call.args[0]]


@_register_primitive(r"rsGetElementAt_\w+|rsAllocationVLoadX_\w+")
def _lower_cell_load(call: PrimitiveCall) -> RValue:
    handle, *coordinates = call.scalars
    return allocation_access.load_cell(
        call.b, handle, coordinates, call.result, "VLoad" in call.name, call.context.clamp
    )


@_register_primitive(r"rsSetElementAt_\w+|rsAllocationVStoreX_\w+")
def _lower_cell_store(call: PrimitiveCall) -> RValue:
    handle, _, *coordinates = call.scalars
    spans_cells = "VStore" in call.name
    allocation_access.store_cell(
        call.b, handle, coordinates, call.types[1], call.args[1], spans_cells, call.context.clamp
    )
    return ()


@_register_primitive("rsGetElementAt")
def _lower_cell_pointer(call: PrimitiveCall) -> RValue:
    handle, *coordinates = call.scalars
    expected_size = call.result.target.size if isinstance(call.result, Pointer) else 0
    size = allocation_access.get_cell_size(call.b, handle, expected_size)
    return allocation_access.locate_cell(call.b, handle, coordinates, size, size, call.context.clamp)


@_register_primitive("rsSetElementAt")
def _lower_untyped_store(call: PrimitiveCall) -> RValue:
    b = call.b
    handle, _, *coordinates = call.scalars
    size = allocation_access.get_cell_size(b, handle)

    def copy_bytes() -> None:
        target = allocation_access.locate_cell(b, handle, coordinates, size, size, False)
        scalarization.emit_copy_loop(b, target, Address(*call.args[1]), size, Access(I32, 1))

    b.if_(
        allocation_access.is_store_enabled(b, handle, coordinates, size, size)
        if call.context.clamp
        else TRUE,
        copy_bytes,
    )
    return ()


@_register_primitive(r"rsAtomic\w+")
def _lower_atomic(call: PrimitiveCall) -> RValue:
    kind, operands = call.name.removeprefix("rsAtomic").lower(), call.scalars[1:]
    scalar = get_lanes(call.result)[0]
    type = to_ir_type(scalar)
    if type.is_float:
        kind, operands = "fadd", [call.b.emit_arith(Opcode.FNEG, operands[0])] if kind == "sub" else operands
    elif kind in ("inc", "dec"):
        kind, operands = "add", [constant(type, 1 if kind == "inc" else -1)]
    elif kind == "sub":
        kind, operands = "add", [call.b.sub(constant(type, 0), operands[0])]
    elif kind in ("min", "max"):
        kind = ("s" if scalar.kind == "i" else "u") + kind
    access = Access(type, scalar.size, atomic=Opcode[kind.upper()])
    return call.b.emit_op(Opcode.ATOMIC, [*call.args[0], *operands], [type], access)


@_register_primitive("__field")
def _lower_field(call: PrimitiveCall) -> RValue:
    return [call.b.cast_int(call.b.get_field(call.scalars[0], call.tag), I64, True)]


@_register_primitive("__expect")
def _lower_expect(call: PrimitiveCall) -> RValue:
    call.b.emit_check(arithmetic.is_true(call.b, call.scalars[0]), Fault(call.tag))
    return ()


@_register_primitive("__likely")
def _lower_likely(call: PrimitiveCall) -> RValue:
    return [call.b.emit_arith(Opcode.EXPECT, *call.scalars)]


@_register_primitive("__rarely")
def _lower_rarely(call: PrimitiveCall) -> RValue:
    b = call.b
    return [b.cast_int(b.emit_arith(Opcode.EXPECT, arithmetic.is_true(b, call.scalars[0]), FALSE), I32)]


@_register_primitive("__object")
def _lower_object_cast(call: PrimitiveCall) -> RValue:
    """Converts between a handle and a pointer, which differ only in that a pointer has an offset."""
    return [call.scalars[0], i64(0)][: len(scalarization.to_ir_types(call.result))]


@_register_primitive("__is_literal")
def _lower_is_literal(call: PrimitiveCall) -> RValue:
    b, obj = call.b, call.scalars[0]
    strings = call.context.usage.strings
    first = call.context.get_static(strings[0]) if strings else 0  # strings are numbered consecutively
    assert first is not None
    return [b.cast_int(b.ult(b.sub(obj, i32(first)), i32(len(set(strings)))), I32)]


@_register_primitive("__launch")
def _lower_launch_field(call: PrimitiveCall) -> RValue:
    return [call.b.cast_int(call.b.get_launch_field(call.tag), I64, True)]


@_register_primitive("__thread_word")
def _lower_thread_word(call: PrimitiveCall) -> RValue:
    return [thread_state.load_word(call.b, call.tag)]


@_register_primitive("__set_thread_word")
def _lower_set_thread_word(call: PrimitiveCall) -> RValue:
    thread_state.store_word(call.b, call.tag, call.scalars[0])
    return ()


@_register_primitive("__abi")
def _lower_abi_constant(call: PrimitiveCall) -> RValue:
    return [i64(layouts.LOG_TAGS.index(call.tag) if call.tag.islower() else getattr(layouts, call.tag))]


@_register_primitive("__service")
def _lower_host_call(call: PrimitiveCall) -> RValue:
    b = call.b
    words = [
        b.cast_int(arg[0], I64, type.kind == "i")
        if isinstance(type, Scalar)
        else scalarization.to_word(b, arg)
        for type, arg in zip(call.types, call.args)
    ]
    return b.emit_op(Opcode.HOST_CALL, words, [I64], call.tag)
