"""Lays out a script's static data, and evaluates its initializers."""

import struct

from rsfront.abi import layouts
from rsfront.ir.nodes import F32, Static, Statics, Value, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language import limits
from rsfront.language.types import Array, Pointer, Type, is_handle
from rsfront.lower.calls import CallLowering
from rsfront.lower.context import LoweringContext, raise_error
from rsfront.lower.scalarization import Address, RValue
from rsfront.lower.variable_uses import VariableUses
from rsfront.syntax import tree
from rsfront.syntax.tree import VariableDecl
from rsfront.syntax.walk import walk_tree

_ALIGN = 16


def add_static(statics: Statics, name: str, size: int) -> int:
    object_number = layouts.FIRST_STATIC + len(statics.objects)
    statics.objects[object_number] = Static(name, len(statics.image), size, is_address_taken=True)
    statics.image += bytes(size + -size % _ALIGN)
    return object_number


def _is_constant_table(variable: VariableDecl, usage: VariableUses) -> bool:
    """Whether `variable` is an unmodified local array of literals, which all work items can share."""
    literal_nodes = (tree.InitializerList, tree.Cast, tree.UnaryExpr, tree.BinaryExpr, tree.Literal)
    return (
        isinstance(variable.type, Array)
        and isinstance(variable.initializer, tree.InitializerList)
        and not usage.may_change(variable)
        and all(
            isinstance(node, literal_nodes) and not isinstance(node.type, Pointer)
            for node in walk_tree(variable.initializer)
        )
    )


def lay_out_statics(
    statics: Statics, variables: list[VariableDecl], usage: VariableUses
) -> dict[VariableDecl | bytes, int]:
    """Assigns an object number and storage to each static variable, constant table and string."""
    numbers: dict[VariableDecl | bytes, int] = {}
    for variable in variables + [
        v for v in usage.declared if v.has_static_storage or _is_constant_table(v, usage)
    ]:
        if variable in numbers:
            continue
        type = variable.type
        # Validation has checked the size of everything except the local tables.
        if not variable.has_static_storage and len(statics.image) + type.size > limits.MAX_STATIC_BYTES:
            message = (
                f"table `{variable.name}` makes the static data exceed {limits.MAX_STATIC_BYTES >> 30} GiB"
            )
            raise_error("too-large", message, variable.span, "keep large data in an `rs_allocation`")
        numbers[variable] = add_static(statics, variable.name, type.size)
        static = statics.objects[numbers[variable]]
        is_host_writable = variable.external and not variable.const
        static.is_constant = not is_host_writable and not usage.may_change(variable)
        static.is_address_taken = variable in usage.addressed
        is_host_only = is_host_writable and not usage.may_change(variable) and variable.initializer is None
        static.holds_handle = is_handle(type) or (isinstance(type, Pointer) and is_host_only)
    for text in dict.fromkeys(usage.strings):
        numbers[text] = add_static(statics, "a string", len(text) + 1)
        static = statics.objects[numbers[text]]
        static.is_constant = True
        statics.image[static.offset : static.offset + len(text)] = text
    return numbers


def _to_bytes(value: Value, size: int) -> bytes:
    if value.type.is_float:
        return struct.pack("<f" if value.type is F32 else "<d", value.const)
    return int(value.const % (1 << 8 * size)).to_bytes(size, "little")


class StaticInitializer(CallLowering):
    """Lowers an initializer as an expression, then interprets its stores into the globals image."""

    def __init__(self, context: LoweringContext) -> None:
        super().__init__(context, None)

    def new_object(self, name: str, type: Type) -> Address:
        return Address(i32(self.context.add_static(name, type)), i64(0))

    def lower_block_value(self, expr: tree.StatementExpr) -> RValue:
        raise_error("unsupported", "a statement expression cannot initialize a static variable", expr.span)

    def evaluate_initializer(self, variable: VariableDecl, object_number: int) -> None:
        assert variable.initializer
        statics = self.context.statics
        self.emit_init(Address(i32(object_number), i64(0)), variable.type, variable.initializer)
        constants: dict[Value, Value] = {}
        for op in self.b.finish_region().ops[:]:
            args = tuple(constants.get(arg, arg) for arg in op.args)
            if op.opcode.is_pure and all(arg.const is not None for arg in args):
                args = (self.b.emit_pure(op.opcode, op.results[0].type, args, op.attr),)
                constants[op.results[0]] = args[0]
            if any(arg.const is None for arg in args):
                raise_error(
                    "unsupported", f"the initializer of `{variable.name}` is not constant", variable.span
                )
            if op.opcode is Opcode.LOAD:
                constants.update(
                    zip(op.results, self.b.get_initial_values(args[0].const, args[1].const, op.access))
                )
            elif op.opcode is Opcode.STORE:
                start = statics.objects[args[0].const].offset + args[1].const
                data = b"".join(_to_bytes(value, op.access.size) for value in args[2:])
                statics.image[start : start + len(data)] = data
