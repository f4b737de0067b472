"""Chooses between the `float` and `double` overloads of the maths builtins.

Clang cannot tell a `double` variable from an unsuffixed literal, and scalar `double` overloads would make
Android's `pow(f, 2.0)` and `sqrt(i)` ambiguous. So clang resolves a scalar call as on Android, and the call
is redirected here if an argument is a true `double`. `double_retyping.py` corrects the code around it.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rsfront.diagnostics.diagnostic import Diagnostic, Span
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.lexer import blank_comments_and_literals
from rsfront.frontend.messages import overloads
from rsfront.frontend.renderscript import double_retyping
from rsfront.frontend.renderscript.double_literals import find_lossy_constant
from rsfront.frontend.renderscript.double_retyping import (
    is_provisional,
    is_true_double,
    strip_conversions,
    widen_constants,
)
from rsfront.frontend.renderscript.initializers import convert_for_assignment
from rsfront.language import builtins
from rsfront.language.types import (
    DOUBLE,
    FLOAT,
    FunctionType,
    Opaque,
    Pointer,
    Scalar,
    Type,
    Vector,
    get_lane_type,
)
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, FunctionDecl, TranslationUnit

# Every scalar converts to this type with the same rank as it does to an unrelated one. So an overload
# that takes it, preferred through `enable_if`, wins only the calls where Android's overloads tie.
_TIE_BREAKER = "__int128"
_DOUBLE_WORD = re.compile(rb"double|DBL_")


def mentions_double(sources: Iterable[bytes]) -> bool:
    """False only if no expression in `sources` can be a true `double`."""
    return any(
        _DOUBLE_WORD.search(data) and _DOUBLE_WORD.search(blank_comments_and_literals(data))
        for data in sources
    )


@functools.cache
def format_declarations(level: int) -> bytes:
    """The overloads with which clang accepts every call that has a `double` form."""
    signatures: dict[str, None] = {}
    for overload in builtins.list_double_math_overloads():
        if not overload.is_available_at(level):
            continue
        result, parameters = overload.result, ", ".join(overload.parameters)
        float_result = result.replace("double", "float")
        if re.search(r"double\d", parameters):
            # A plain `double` here would be an exact match for the literal in `max(f, 0.0)`.
            mixed = re.sub(r"double\b", _TIE_BREAKER, parameters)
            signatures[f"{result} {overload.name}({mixed})"] = None
            if not re.search(r"int\d", parameters):
                continue
        # In `pown(2.0f, int4)` the splats to float4 and double4 tie, so that shape has a tie-breaker too.
        scalar = "float" if "double*" in parameters else _TIE_BREAKER
        parameters = re.sub(r"double\d?\b(?!\*)", scalar, parameters)
        signatures[f"{float_result} {overload.name}({parameters})"] = None
    return "".join(
        f'{signature} __attribute__((overloadable, enable_if(1, "")));\n' for signature in signatures
    ).encode()


def _replace_scalar(type: Type, scalar: Scalar) -> Type:
    if isinstance(type, Pointer):
        return Pointer(_replace_scalar(type.target, scalar))
    return type if isinstance(type, Vector) else scalar


def _find_fixed_lanes(result: Type, parameters: Sequence[Type], arguments: Sequence[Expr]) -> set[Type]:
    """The lane types of a call's vectors and pointers, which no implicit conversion can change."""
    lanes = {result.element} if isinstance(result, Vector) and result.element.kind == "f" else set()
    for parameter, argument in zip(parameters, arguments):
        while (
            isinstance(argument, tree.Cast)
            and not argument.explicit
            and isinstance(argument.operand.type, Pointer)
        ):
            argument = argument.operand
        if isinstance(parameter, Vector):
            lanes.add(parameter.element)
        elif isinstance(argument.type, Pointer) and isinstance(parameter, Pointer):
            pointees = get_lane_type(argument.type.target), get_lane_type(parameter.target)
            if isinstance(pointees[0], Scalar) and isinstance(pointees[1], Scalar):
                lanes.add(pointees[0])
    return set(lanes)


class DoubleResolver:
    """Redirects calls to `double` overloads, bottom-up, as expressions are decoded."""

    def __init__(self, unit: TranslationUnit) -> None:
        """At an explicit API level, calls are unchanged and only produce warnings."""
        self._unit = unit
        self._has_overloads = unit.has_double_overloads
        self._redirected: list[Span] = []

    def resolve_expression(self, node: Expr) -> Expr:
        """`node`, whose operands are already resolved, or its replacement."""
        if not isinstance(node, tree.CallExpr):
            return double_retyping.retype_expression(node) if self._has_overloads else node
        function = node.direct_callee
        if function and function.builtin and (positions := _find_double_positions(function)):
            return self._resolve_builtin(node, function, positions)
        return self._resolve_other(node) if self._has_overloads else node

    def resolve_stored(self, value: Expr) -> Expr:
        """An initializer or a returned value, already converted to its destination's type."""
        if self._has_overloads and isinstance(value, tree.InitializerList):
            for item in value.items:
                item.value = widen_constants(item.value)
        return widen_constants(value) if self._has_overloads else value

    def is_obsolete(self, report: ClangDiagnostic) -> bool:
        """Whether clang warns of a conversion or a result type that a redirected call does not have."""
        is_conversion = report.option.endswith(("conversion", "double-promotion"))
        is_format = report.text.startswith("format specifies type 'double'")
        return (
            not report.is_error
            and (is_conversion or is_format)
            and any(span.contains_span(report.span) for span in self._redirected)
        )

    def warn_of_narrowing(self, span: Span, message: str, help: str) -> None:
        self._unit.diagnostics.append(Diagnostic("double-narrowed", "warning", message, span, help=help))

    def _resolve_builtin(self, call: tree.CallExpr, function: FunctionDecl, positions: Sequence[int]) -> Expr:
        signature = function.type
        if len(call.arguments) != len(signature.parameters):
            return call
        arguments = [call.arguments[index] for index in positions]
        parameters = [signature.parameters[index] for index in positions]
        true_doubles = [argument for argument in arguments if is_true_double(argument)]
        fixed_lanes = _find_fixed_lanes(signature.result, parameters, arguments)
        if self._has_overloads and (true_doubles or fixed_lanes) and fixed_lanes <= {DOUBLE}:
            return self._redirect_builtin(call, function, positions, DOUBLE)
        if narrowed := next(
            (argument for argument in true_doubles if get_lane_type(argument.type) is not DOUBLE), None
        ):
            self._warn_of_argument(function, narrowed)
        else:
            self._warn_of_constants(function, arguments)
        if all(map(_is_from_android, parameters)):
            return call
        if _has_integer_overloads(function.name, self._unit.level) and not any(
            strip_conversions(argument).type is DOUBLE for argument in arguments
        ):
            # Integers that fit no overload best, such as `long long`, must not be rounded to float.
            failed = overloads.FailedCall(
                function.name, call.callee.span, list(map(strip_conversions, arguments))
            )
            self._unit.diagnostics.append(overloads.diagnose_ambiguous(failed, self._unit, ()))
        return self._redirect_builtin(call, function, positions, FLOAT)

    def _warn_of_argument(self, function: FunctionDecl, argument: Expr) -> None:
        target = FLOAT if isinstance(argument.type, Opaque) else get_lane_type(argument.type)
        message = f"this `double` argument of `{function.name}` is narrowed to `{target}`"
        remedy = (
            "give the call's vectors and pointers `double` lanes"
            if self._has_overloads
            else "name no API level, since Android has no `double` maths"
        )
        help = f"to compute in `double`, {remedy}; otherwise cast the argument to `{target}`"
        self.warn_of_narrowing(argument.span, message, help)

    def _warn_of_constants(self, function: FunctionDecl, arguments: Sequence[Expr]) -> None:
        for argument in arguments:
            is_float = isinstance(argument.type, Opaque) or get_lane_type(argument.type) is FLOAT
            if is_float and (lossy := find_lossy_constant(function.name, argument)):
                constant, narrowed = lossy
                message = f"`{function.name}` is computed in `float`, in which this constant is {narrowed!r}"
                help = (
                    "to compute in `double`, cast the constant to `double` and name no API level; "
                    "otherwise cast the argument to `float`"
                )
                self.warn_of_narrowing(constant.span, message, help)

    def _redirect_builtin(
        self, call: tree.CallExpr, function: FunctionDecl, positions: Sequence[int], scalar: Scalar
    ) -> Expr:
        parameters = tuple(
            _replace_scalar(type, scalar) if index in positions else type
            for index, type in enumerate(function.type.parameters)
        )
        result = function.type.result
        if isinstance(result, Scalar) and function.name != "ilogb":
            result = scalar
        type = FunctionType(result, parameters)
        # The script's own definition of an overload takes precedence, as it does for `float`.
        user_overloads = (
            candidate
            for candidate in self._unit.functions
            if (candidate.name, candidate.type) == (function.name, type)
        )
        target = next(
            (candidate for candidate in user_overloads if candidate.decode_body), replace(function, type=type)
        )
        return self._redirect_call(call, target)

    def _resolve_other(self, call: tree.CallExpr) -> Expr:
        """Among a script's own overloads, a provisional argument selects the one that takes `double`."""
        function = call.direct_callee
        if function and any(map(is_provisional, call.arguments)):
            for other in self._unit.functions:
                if other.name == function.name and _is_double_sibling(other, function, call.arguments):
                    return self._redirect_call(call, other)
            if function.type.variadic:
                count = len(function.type.parameters)
                call.arguments[count:] = map(double_retyping.strip_provisional, call.arguments[count:])
        call.arguments = list(map(widen_constants, call.arguments))
        return call

    def _redirect_call(self, call: tree.CallExpr, function: FunctionDecl) -> Expr:
        self._redirected.append(call.span)
        arguments = [
            widen_constants(convert_for_assignment(strip_conversions(argument), parameter))
            for argument, parameter in zip(call.arguments, function.type.parameters)
        ]
        callee = tree.FunctionName(function.type, call.callee.span, function)
        redirected = tree.CallExpr(function.type.result, call.span, callee, arguments)
        return double_retyping.cast_provisionally(redirected, call.type)


def _is_from_android(parameter: Type) -> bool:
    """False for the parameters that only `format_declarations` has."""
    return not isinstance(parameter, Opaque) and parameter != Pointer(DOUBLE)


def _find_double_positions(function: FunctionDecl) -> list[int]:
    """The indices of the parameters that are `double`, or vectors or pointers of it, in the `double` form."""
    for overload in builtins.list_double_overloads(function.name):
        if len(overload.parameters) == len(function.type.parameters):
            return [
                index for index, parameter in enumerate(overload.parameters) if parameter.startswith("double")
            ]
    return []


def _has_integer_overloads(name: str, level: int) -> bool:
    return any(
        overload.parameters[0] == "int" and overload.is_available_at(level)
        for overload in builtins.list_overloads(name)
    )


def _is_double_sibling(other: FunctionDecl, chosen: FunctionDecl, arguments: Sequence[Expr]) -> bool:
    """Whether `other` is `chosen` with `double` for some scalars, including all provisional `arguments`."""

    def is_same_or_wider(new: Type, old: Type) -> bool:
        return new == old or (new is DOUBLE and isinstance(old, Scalar))

    new, old = other.type, chosen.type
    return (
        len(new.parameters) == len(old.parameters) == len(arguments)
        and all(map(is_same_or_wider, (new.result, *new.parameters), (old.result, *old.parameters)))
        and all(
            type is DOUBLE for type, argument in zip(new.parameters, arguments) if is_provisional(argument)
        )
    )
