"""Infers the element types that each allocation is accessed with, to give a NumPy array its element.

A flow-insensitive analysis: typed accesses are propagated backwards along copies of handles to a fixed point.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from rsfront.language.types import UCHAR, VOID, Pointer, Type, is_handle
from rsfront.lower.variable_uses import get_base_variable
from rsfront.syntax import tree
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.syntax.walk import walk_tree
from rsfront.validate.exports import ValidatedScript

HandleHolder = VariableDecl | FunctionDecl | None  # a variable, or a function's result, that holds a handle


def _list_launch_arguments(
    call: tree.CallExpr, script: ValidatedScript
) -> Iterable[tuple[tree.Expr, Type | None]]:
    """Pairs the allocations of rsForEach with their types. A script handle is assumed to be this script."""
    functions = [
        node.function for node in walk_tree(call.arguments[0]) if isinstance(node, tree.FunctionName)
    ]
    for kernel in script.kernels:
        inputs = kernel.input_types
        if kernel.function in functions:
            return zip(
                (argument for argument in call.arguments[1:] if is_handle(argument.type)),
                [*inputs, kernel.output_type],
            )
        if kernel.slot == 0 and not functions:
            return zip(call.arguments[1:], [inputs[0] if inputs else None, kernel.output_type])
    return ()


def _find_sources(handle: tree.Expr) -> list[HandleHolder]:
    """Returns the variables and function results that the value of `handle` may come from."""
    match handle:
        case tree.Conditional():
            return _find_sources(handle.then) + _find_sources(handle.otherwise)
        case tree.Assign():
            return _find_sources(handle.value)
        case tree.CallExpr():
            return [handle.direct_callee] if handle.direct_callee else []
    return [variable] if (variable := get_base_variable(handle)) else []


def infer_element_types(script: ValidatedScript) -> dict[HandleHolder, list[Type]]:
    """Returns, for each variable that holds an allocation, the element types that it is accessed with."""
    types: dict[HandleHolder, list[Type]] = defaultdict(list)
    flows: list[tuple[HandleHolder, HandleHolder]] = []  # (source, target) of each copy of a handle

    def record_access(handle: tree.Expr, type: Type | None) -> None:
        for source in _find_sources(handle):
            if type and type is not VOID and type not in types[source]:
                types[source].append(type)

    def add_flow(value: tree.Expr, target: HandleHolder) -> None:
        if is_handle(value.type):
            flows.extend((source, target) for source in _find_sources(value))

    for caller, node in (
        (definition, node) for definition in script.unit.functions for node in walk_tree(definition.body)
    ):
        match node:
            case tree.CallExpr(callee=tree.FunctionName(function=function), arguments=arguments):
                if function.name.startswith("rsGetElementAt_"):
                    record_access(arguments[0], node.type)
                elif function.name.startswith("rsGetElementAtYuv_"):
                    record_access(arguments[0], UCHAR)
                elif function.name.startswith("rsSetElementAt_"):
                    record_access(arguments[0], arguments[1].type)
                elif re.fullmatch("rsForEach(WithOptions)?", function.name):
                    for handle, type in _list_launch_arguments(node, script):
                        record_access(handle, type)
                if function.name == "rsSetObject" and isinstance(address := arguments[0], tree.UnaryExpr):
                    add_flow(arguments[1], get_base_variable(address.operand))
                for argument, parameter in zip(arguments, function.parameters):
                    add_flow(argument, parameter)
            case tree.Cast(type=Pointer(target=target), operand=tree.CallExpr() as call):
                if call.direct_callee and call.direct_callee.name == "rsGetElementAt":
                    record_access(call.arguments[0], target)
            case tree.Assign():
                add_flow(node.value, get_base_variable(node.target))
            case tree.DeclareStatement(variable=VariableDecl(initializer=tree.Expr() as value)):
                add_flow(value, node.variable)
            case tree.Return(value=tree.Expr() as value):
                add_flow(value, caller)
    while updates := [
        (source, type)
        for source, target in flows
        if source and target
        for type in types[target]
        if type not in types[source]
    ]:
        for variable, type in dict.fromkeys(updates):
            types[variable].append(type)
    return types
