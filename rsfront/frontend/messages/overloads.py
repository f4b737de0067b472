"""Diagnostics for calls that match no overload, or more than one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Diagnostic, Edit, Fix, Label, Span
from rsfront.frontend.messages.undeclared_names import diagnose_api_level
from rsfront.language import builtins, constants, types
from rsfront.language.api_levels import DEVELOPMENT, FIRST, LevelRange
from rsfront.language.builtins import BuiltinOverload
from rsfront.language.types import Array, FunctionType, Pointer, Scalar, Type, Vector
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, TranslationUnit

_MAX_CANDIDATES = 3

# The cost of passing an argument to a parameter. Up to `_SPLAT`, the conversion is implicit.
_EXACT, _CONVERTED, _SPLAT, _LANE_MISMATCH, _UNRELATED = 0, 1, 2, 4, 8

_ALIASES = {
    "int32_t": "int",
    "uint32_t": "uint",
    "size_t": "ulong",
    "long long": "long",
    "unsigned long long": "ulong",
    "rs_quaternion": "float4",
    "rs_time_t": "long",
    "rs_script_call_t": "struct rs_script_call",
} | {overload.name: "uint" for overload in constants.ENUMERATIONS}
_POINTER_NAMES = {"rs_kernel": "void*", "rs_kernel_context": "const struct rs_kernel_context_t*"}
_NUMBER = re.compile(r"(?a)(?P<whole>0|[1-9]\d{0,6})|\d*\.\d*(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+")


class FailedCall(NamedTuple):
    """A call for which overload resolution failed."""

    name: str
    span: Span  # of the name
    arguments: Sequence[Expr]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(str(_decay_type(argument.type)) for argument in self.arguments)})"


def _decay_type(type: Type) -> Type:
    if isinstance(type, Array):
        return Pointer(type.element)
    return Pointer(type) if isinstance(type, FunctionType) else type


def _rank_conversion(argument: Expr, parameter: str) -> int:
    actual = _decay_type(argument.type)
    parameter = _POINTER_NAMES.get(parameter, parameter)
    name = re.sub(r"^(?:const|volatile) | ?\*$", "", parameter)
    name = _ALIASES.get(name, name)
    if parameter.endswith("*"):
        if not isinstance(actual, Pointer):
            return _CONVERTED if isinstance(argument, tree.Literal) and argument.value == 0 else _UNRELATED
        if actual.const and not parameter.startswith("const"):
            return _LANE_MISMATCH
        if str(actual.target) == name:
            return _EXACT
        return _CONVERTED if "void" in (name, str(actual.target)) else _UNRELATED
    if str(actual) == name:
        return _EXACT
    if isinstance(actual, Scalar) and name in types.SCALARS:
        return _CONVERTED
    if name[:-1] in types.SCALARS:
        if isinstance(actual, Scalar):
            return _SPLAT
        if isinstance(actual, Vector) and str(actual.width) == name[-1]:
            return _LANE_MISMATCH
    return _UNRELATED


def _rank_arguments(call: FailedCall, overload: BuiltinOverload) -> list[int]:
    variadic = overload.parameters[-1:] == ("...",)
    parameters = overload.parameters[:-1] if variadic else overload.parameters
    extra_count = len(call.arguments) - len(parameters)
    unmatched = max(-extra_count, 0) if variadic else abs(extra_count)
    return [*map(_rank_conversion, call.arguments, parameters), *[_UNRELATED] * unmatched]


def _list_candidates(call: FailedCall, unit: TranslationUnit) -> list[BuiltinOverload]:
    """The overloads at the unit's API level, by increasing conversion cost."""
    doubles = builtins.list_double_overloads(call.name) if unit.has_double_overloads else ()
    candidates = [
        overload
        for overload in (*doubles, *builtins.list_overloads(call.name))
        if overload.is_available_at(unit.level)
    ]
    for function in unit.functions:
        if function.name == call.name:
            parameters = tuple(map(str, function.type.parameters))
            candidates.append(
                BuiltinOverload(
                    call.name, "", str(function.type.result), parameters, FIRST, DEVELOPMENT, None
                )
            )
    return sorted(candidates, key=lambda overload: sum(_rank_arguments(call, overload)))


def _format_overloads(overloads: Sequence[BuiltinOverload]) -> str:
    return ", ".join(
        f"`{overload.name}({', '.join(overload.parameters)})`" for overload in overloads[:_MAX_CANDIDATES]
    )


def _diagnose_other_level(call: FailedCall, level: int, max_cost: int) -> Diagnostic | None:
    viable = [
        overload
        for overload in builtins.list_overloads(call.name)
        if max(_rank_arguments(call, overload), default=0) <= max_cost
    ]
    if not viable or any(overload.is_available_at(level) for overload in viable):
        return None
    nearest = min(viable, key=lambda overload: (sum(_rank_arguments(call, overload)), -overload.last))
    return diagnose_api_level(f"`{call}`", LevelRange(nearest.first, nearest.last), level, call.span)


def diagnose_no_overload(call: FailedCall, unit: TranslationUnit, labels: Sequence[Label]) -> Diagnostic:
    """Report the API level at which `call` would resolve, or else the nearest overloads."""
    if level_error := _diagnose_other_level(call, unit.level, _SPLAT):
        return level_error
    candidates = _list_candidates(call, unit)
    help = None
    if candidates:
        help = f"the nearest {'is' if len(candidates) == 1 else 'are'} {_format_overloads(candidates)}"
        for argument, parameter in zip(call.arguments, candidates[0].parameters):
            if isinstance(argument.type, Vector) and _rank_conversion(argument, parameter) == _LANE_MISMATCH:
                help += f"; convert the `{argument.type}` with `convert_{parameter}`"
                break
    message = f"no overload of `{call.name}` fits the call `{call}`"
    return Diagnostic("no-overload", "error", message, call.span, tuple(labels[:_MAX_CANDIDATES]), help)


def diagnose_ambiguous(call: FailedCall, unit: TranslationUnit, labels: Sequence[Label]) -> Diagnostic:
    """Report the tied overloads, with a fix if `f` suffixes would break the tie."""
    candidates = [
        overload
        for overload in _list_candidates(call, unit)
        if max(_rank_arguments(call, overload), default=0) <= _SPLAT
    ]
    if not candidates and builtins.list_overloads(call.name):
        return diagnose_no_overload(call, unit, labels)  # clang ranks mismatched pointers as viable
    fix = _fix_float_literals(call, candidates)
    if not fix and (level_error := _diagnose_other_level(call, unit.level, _EXACT)):
        return level_error
    help = "cast the arguments to the types of the intended overload"
    if fix:
        literals = " and ".join(f"`{edit.text}`" for edit in fix.edits)
        help = f"a literal without an `f` is not a `float`, so write {literals}"
    elif candidates:
        help = (
            "it could be "
            f"{_format_overloads(candidates)}{' and others' * (len(candidates) > _MAX_CANDIDATES)}; {help}"
        )
    message = f"the call `{call}` fits several overloads equally well"
    return Diagnostic(
        "ambiguous-call", "error", message, call.span, tuple(labels[:_MAX_CANDIDATES]), help, fix
    )


def _add_float_suffix(argument: Expr) -> Edit | None:
    if isinstance(argument, tree.UnaryExpr) and argument.op in "+-":
        argument = argument.operand
    if not isinstance(argument, tree.Literal) or not (number := _NUMBER.fullmatch(argument.span.text)):
        return None
    return Edit(argument.span, number[0] + (".0f" if number["whole"] else "f"))


def _fix_float_literals(call: FailedCall, candidates: Sequence[BuiltinOverload]) -> Fix | None:
    """The `f` suffixes that make a floating-point call match one overload exactly."""
    lanes = [value.type.element if isinstance(value.type, Vector) else value.type for value in call.arguments]
    if types.FLOAT not in lanes and types.DOUBLE not in lanes:
        return None
    for overload in candidates:
        inexact = [
            _add_float_suffix(argument) if parameter == "float" else None
            for argument, parameter in zip(call.arguments, overload.parameters)
            if _rank_conversion(argument, parameter) != _EXACT
        ]
        if inexact and all(inexact):
            return Fix("make the literals `float`", tuple(filter(None, inexact)))
    return None
