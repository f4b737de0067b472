"""Translates clang's diagnostics: assigns codes, uses RenderScript's type names, drops cascading errors."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Diagnostic, Fix, Label, Span
from rsfront.frontend import pragmas
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.clang.source_locations import BUILTIN
from rsfront.frontend.lexer import iterate_line_tokens
from rsfront.frontend.messages import overloads, undeclared_names
from rsfront.language import builtins, types
from rsfront.language.types import Scalar, Type, Vector
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, TranslationUnit

_UNDECLARED = re.compile(
    r"(use of undeclared identifier|call to undeclared function|unknown type name) '(.+?)'"
)
_OVERLOADED = re.compile(r"no matching function for call to '(\w+)'|call to '(\w+)' is ambiguous")
_BAD_ARGUMENTS = re.compile(r"too (?:few|many) arguments to function call|passing .* incompatible type")
_OPERANDS = re.compile(r"invalid operands to binary|cannot convert between (?:vector|scalar)")
_CONVERSION = re.compile(r"(?:assigning|initializing|passing|returning) .* incompatible (?:result )?type")
_VECTOR_CAST = re.compile(r"invalid conversion between ext-vector type '(\w+)' and '(\w+)'")
_NOT_FOUND = re.compile(r"'(.*?)' file not found")
_ENCODING = re.compile(r"(\S+) .*byte order mark detected in")
_BRACKETS = re.compile(r"bracket nesting level exceeded maximum of (\d+)")
_INCLUDES = re.compile(r"#include nested too deeply")
_QUOTED = re.compile(r"(?<!\w)'([^']+)'(?!\w)")
_IGNORED_NOTE = re.compile(r"in file included from|.*to silence this warning")

_CONVERSION_HELP = "pass a value of the required type; only numbers convert implicitly"

_TYPE_SPELLINGS = (
    (r" \(vector of \d+ '[^']*' values?\)| \(aka '[^']*'\)", ""),
    (r"(\((?:unnamed|anonymous)(?: \w+)?) at .*?:\d+:\d+\)", r"\1)"),
    (r"\bunsigned (char|short|int|long)\b(?! long)", r"u\1"),
    (r"\b__fp16\b", "half"),
    (r"\b_Bool\b", "bool"),
    (r"(\w+) __attribute__\(\(ext_vector_type\((\d+)\)\)\)", r"\1\2"),
)
_VECTORS = {
    f"{name}{width}": Vector(scalar, width) for name, scalar in types.SCALARS.items() for width in (2, 3, 4)
}


class RecoveryExpr(NamedTuple):
    """Clang's `RecoveryExpr`: an invalid expression. Its operands supply the types that messages name."""

    span: Span
    operands: list[Expr]  # for a call, the callee and then the arguments


def translate_diagnostics(
    reports: list[ClangDiagnostic], unit: TranslationUnit, recoveries: list[RecoveryExpr]
) -> list[Diagnostic]:
    """`unit` must already hold its declarations and pragmas."""
    unique: dict[tuple[str, Span, str], Diagnostic] = {}
    for report in _drop_cascading(reports, unit):
        if report.span.file is BUILTIN:
            text = f"in a `-D` flag or a system header: {report.text}"
            report = report._replace(text=text, span=Span(unit.files[0], 0, 0), ranges=[], edits=[])
        if report.is_error:
            diagnostic = _translate_error(report, unit, recoveries)
        else:
            diagnostic = _convert_generic(report, report.option or "c-warning")
        unique.setdefault((diagnostic.code, diagnostic.span, diagnostic.message), diagnostic)
    return list(unique.values())


def _drop_cascading(reports: list[ClangDiagnostic], unit: TranslationUnit) -> Iterator[ClangDiagnostic]:
    """Drop cascading errors, and warnings about pragmas or the prelude."""
    invalid_names: set[str] = set()  # names that were already reported, or whose declaration did not parse
    implicit_functions: set[str] = set()  # undeclared functions, which clang assumes to return int
    is_truncated = False  # clang skipped a header, or stopped parsing
    named_in_pragmas = {token.text for pragma in unit.pragmas for token in pragma.tokens}
    for report in reports:
        if pragmas.is_pragma(report) or (report.span.file is BUILTIN and not report.is_error):
            continue
        if any(pattern.match(report.text) for pattern in (_NOT_FOUND, _ENCODING, _BRACKETS, _INCLUDES)):
            is_truncated = True
        elif is_truncated:
            continue
        elif undeclared := _UNDECLARED.match(report.text):
            repeated = undeclared[2] in invalid_names
            invalid_names |= {undeclared[2], *_list_declarators(report.span)}
            if report.option:
                implicit_functions.add(undeclared[2])
            if repeated:
                continue
        elif report.is_error and report.category == "Parse Issue":
            invalid_names |= _get_line_tokens(report.span)
        elif report.option == "unused-function" and report.text.split("'")[1] in named_in_pragmas:
            continue
        elif implicit_functions:
            spans = [*report.ranges, *(note.span for note in report.notes)]
            if any(_get_first_token(span) in implicit_functions for span in spans):
                continue
        yield report


def _list_declarators(type_name: Span) -> list[str]:
    """The variables in `Unknown a, *b = 1;`, which clang parses as an invalid expression."""
    tokens = [text for text in _list_tokens(type_name.file.data, type_name.end) if text != "*"]
    if not tokens or not tokens[0].isidentifier():
        return []
    statement = list(itertools.takewhile(";".__ne__, tokens))
    return [name for before, name in itertools.pairwise([",", *statement]) if before == ","]


def _get_first_token(span: Span) -> str:
    return next((text for text, _, _ in iterate_line_tokens(span.file.data, span.start)), "")


def _get_line_tokens(span: Span) -> set[str]:
    start = span.file.data.rfind(b"\n", 0, span.start) + 1
    return set(_list_tokens(span.file.data, start))


def _list_tokens(data: bytes, start: int) -> list[str]:
    """The tokens up to the end of the line. The count is capped, since generated code may be one line."""
    return [text for text, _, _ in itertools.islice(iterate_line_tokens(data, start), 500)]


def _respell_types(text: str) -> str:
    """Replace clang's spellings of types with RenderScript's."""
    for pattern, replacement in _TYPE_SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def _format_message(text: str) -> str:
    return _QUOTED.sub(r"`\1`", _respell_types(text))


def _convert_notes(report: ClangDiagnostic) -> tuple[Label, ...]:
    return tuple(
        Label(note.span, _format_message(note.message))
        for note in report.notes
        if note.span.file is not BUILTIN and not _IGNORED_NOTE.match(note.message)
    )


def _convert_generic(report: ClangDiagnostic, code: str) -> Diagnostic:
    span = next((extent for extent in report.ranges if extent[:2] == report.span[:2]), report.span)
    text = report.text if report.category == "User-Defined Issue" else _format_message(report.text)
    return Diagnostic(
        code,
        "error" if report.is_error else "warning",
        text,
        span,
        _convert_notes(report),
        _get_generic_help(report, code),
    )


def _get_generic_help(report: ClangDiagnostic, code: str) -> str:
    """Generic help, for a diagnostic that has no specific translation."""
    if report.text.startswith("non-void function does not return"):
        return "return a value on every path, or make the function `void`; as it is, the result is zero"
    if len(report.edits) == 1 and report.edits[0].text.strip():
        span, text = report.edits[0].span, report.edits[0].text.strip()
        return f"replace `{span.text}` with `{text}`" if span.text else f"insert `{text}`"
    if not report.is_error:
        return f"if this is intended, `-Wno-{code}` turns the warning off"
    if code == "syntax":
        return "the error is often just before this location"
    if report.category == "User-Defined Issue":
        return "the script itself raises this error; see the condition around it"
    return "a script must be valid C99"


def _translate_error(
    report: ClangDiagnostic, unit: TranslationUnit, recoveries: list[RecoveryExpr]
) -> Diagnostic:
    # The operands of each recovery expression that encloses the report, innermost first.
    enclosing = [
        recovery.operands
        for recovery in recoveries
        if recovery.operands and recovery.span.contains_span(report.span)
    ]
    text = _respell_types(report.text)
    if match := _UNDECLARED.match(text):
        kind = "function" if report.option else "type" if match[1].startswith("unknown") else "name"
        return undeclared_names.diagnose_undeclared(
            match[2], "type" if _list_declarators(report.span) else kind, report.span, unit
        )
    if match := _NOT_FOUND.match(report.text):
        hint = "pass its directory with `-I`"
        return Diagnostic("include-not-found", "error", f"cannot find `{match[1]}`", report.span, help=hint)
    if match := _ENCODING.match(text):
        message = f"the included file is saved as {match[1]} and cannot be read as source"
        return Diagnostic("not-source", "error", message, report.span, help="save it as UTF-8")
    if match := _BRACKETS.match(text):
        message = f"brackets are nested more than {match[1]} deep"
        return Diagnostic("too-deep", "error", message, report.span, help="split it up")
    if _INCLUDES.match(text):
        message = "includes are nested more than 200 deep"
        hint = "if headers include each other, start each with `#pragma once`"
        return Diagnostic("too-deep", "error", message, report.span, help=hint)
    if match := _OVERLOADED.match(text):
        return _translate_overload_error(report, match[1] or match[2], bool(match[2]), unit, enclosing)
    if _BAD_ARGUMENTS.match(text) and (call := _find_builtin_call(report, enclosing)):
        return overloads.diagnose_no_overload(call, unit, ())
    if _OPERANDS.match(text):
        return _translate_operands(report, enclosing)
    if _CONVERSION.match(text):
        return _translate_conversion(report, text)
    if match := _VECTOR_CAST.match(text):
        help = _suggest_conversion(_VECTORS.get(match[2]), _VECTORS.get(match[1])) or _CONVERSION_HELP
        return replace(_convert_generic(report, "incompatible-types"), help=help)
    if report.category == "Parse Issue":
        return replace(_convert_generic(report, "syntax"), fix=_fix_semicolon(report))

    generic = _convert_generic(report, "c-error")
    if any(note.span.file is BUILTIN and "previous" in note.message for note in report.notes):
        return replace(generic, help="RenderScript already has this name; choose another")
    if (match := re.match(r"unexpected type name '(\w+)'", text)) and match[1] in _VECTORS:
        return replace(generic, help=f"a vector is written with braces: `({match[1]}){{...}}`")
    return generic


def _fix_semicolon(report: ClangDiagnostic) -> Fix | None:
    """The only clang fix-it that is reliable: a `;` that is missing at the end of a line."""
    if [edit.text for edit in report.edits] != [";"]:
        return None
    file, start, end = report.edits[0].span
    at_line_end = start == end and next(iterate_line_tokens(file.data, end), None) is None
    return Fix("add the `;`", tuple(report.edits)) if at_line_end else None


def _translate_overload_error(
    report: ClangDiagnostic, name: str, is_ambiguous: bool, unit: TranslationUnit, enclosing: list[list[Expr]]
) -> Diagnostic:
    operands = next((candidate for candidate in enclosing if candidate[0].span[:2] == report.span[:2]), None)
    if not operands or not str(operands[0].type).startswith("<overloaded"):
        # Clang dropped the whole statement, because of another error in it.
        return _convert_generic(report, "ambiguous-call" if is_ambiguous else "no-overload")
    call = overloads.FailedCall(name, report.span, operands[1:])
    return (overloads.diagnose_ambiguous if is_ambiguous else overloads.diagnose_no_overload)(
        call, unit, _convert_notes(report)
    )


def _find_builtin_call(report: ClangDiagnostic, enclosing: list[list[Expr]]) -> overloads.FailedCall | None:
    """The call that `report` refers to, if its callee is a builtin with one overload at this level."""
    for callee, *arguments in enclosing:
        if isinstance(callee, tree.FunctionName):
            if callee.function.builtin and builtins.list_overloads(callee.function.name):
                return overloads.FailedCall(callee.function.name, callee.span, arguments)
            break
    return None


def _suggest_conversion(actual: Type | None, expected: Type | None) -> str | None:
    if not isinstance(actual, Vector) or not isinstance(expected, Vector):
        return None
    if actual.width > expected.width:
        return f"take {expected.width} lanes of the `{actual}` with `.{'xyzw'[: expected.width]}`"
    if actual.width < expected.width:
        return f"build the `{expected}` from the lanes of the `{actual}`: `({expected}){{v.x, v.y, ...}}`"
    return f"convert the `{actual}` with `convert_{expected}`"


def _translate_conversion(report: ClangDiagnostic, text: str) -> Diagnostic:
    generic = _convert_generic(report, "incompatible-types")
    names = [name.removeprefix("const ") for name in _QUOTED.findall(text)]
    actual, expected = names[:2] if text.startswith(("passing", "returning")) else names[1::-1]
    span = report.ranges[0] if report.ranges else generic.span
    return replace(
        generic,
        span=span,
        help=_suggest_conversion(_VECTORS.get(actual), _VECTORS.get(expected)) or _CONVERSION_HELP,
    )


def _translate_operands(report: ClangDiagnostic, enclosing: list[list[Expr]]) -> Diagnostic:
    if not enclosing or len(enclosing[0]) != 2:
        return _convert_generic(report, "invalid-operands")
    left, right = enclosing[0]
    file, start, end = report.span
    operator = file.data[start:end].decode("utf-8", "replace")
    subject = f"`{operator}`" if not operator.isidentifier() else f"an operator in `{operator}`"
    labels = tuple(
        Label(operand.span, f"`{operand.type}`") for operand in (left, right) if operand.span != report.span
    )
    is_assignment = operator.endswith("=") and operator not in ("==", "!=", "<=", ">=")
    return Diagnostic(
        "invalid-operands",
        "error",
        f"{subject} cannot combine `{left.type}` and `{right.type}`",
        report.span,
        labels,
        _suggest_common_type(left, right, is_assignment)
        or "the operands must be scalars, or vectors of the same type",
    )


def _suggest_common_type(left: Expr, right: Expr, is_assignment: bool) -> str | None:
    a, b = left.type, right.type
    if isinstance(a, Vector) and isinstance(b, Vector):
        if a == b:
            return "use `fmod` for a remainder, or `convert_int*` for bits" if a.element.kind == "f" else None
        if a.width != b.width:
            return _suggest_conversion(*sorted((a, b), key=lambda type: -type.width))
        return (
            _suggest_conversion(b, a)
            if is_assignment or _rank_scalar(a.element) >= _rank_scalar(b.element)
            else _suggest_conversion(a, b)
        )
    vector, scalar = (a, b) if isinstance(a, Vector) else (b, a)
    if not isinstance(vector, Vector) or not isinstance(scalar, Scalar):
        return None
    lane = types.FLOAT if scalar.kind == "f" else scalar
    return (
        f"{_suggest_conversion(vector, Vector(lane, vector.width))}, "
        f"or cast the `{scalar}` to `{vector.element}`"
    )


def _rank_scalar(lane: Scalar) -> tuple[bool, int]:
    return lane.kind == "f", lane.bits
