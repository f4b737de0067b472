"""Allows stores to lanes of a `const` vector, which Android's compiler accepted and clang rejects.

The `const` is blanked for a second parse. It may be in a typedef or a macro that other declarations
share, so `restore_const` then requalifies those.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rsfront.diagnostics.diagnostic import Diagnostic, Label, SourceFile, Span
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.lexer import blank_comments_and_literals
from rsfront.frontend.messages.translate import RecoveryExpr
from rsfront.language.types import Pointer, Vector
from rsfront.syntax import tree
from rsfront.syntax.tree import TranslationUnit, VariableDecl

_CONST_STORE = re.compile(r"cannot assign to .* const-qualified|read-only variable is not assignable")
_IDENTIFIER = re.compile(rb"\w+")
_DEFINITION = re.compile(
    rb"\#[ \t]*define[ \t]+(?P<macro>\w+)(?:\\\r?\n|[^\n])*|\btypedef\b[^;{}]*?(?P<type>\w+)\s*(?:\[[^;]*)?;"
)
_DIRECTIVE = re.compile(rb"^[ \t]*\#(?:\\\r?\n|[^\n])*", re.MULTILINE)


def is_const_store(report: ClangDiagnostic) -> bool:
    return bool(_CONST_STORE.match(report.text))


class ConstStoreMatcher:
    """Recognizes the errors that are stores to lanes of a `const` vector."""

    def __init__(self, files: Sequence[SourceFile], recoveries: Sequence[RecoveryExpr]) -> None:
        self._files, self._recoveries = files, recoveries
        self._keywords: dict[VariableDecl, list[Span]] = {}

    def match_store(self, report: ClangDiagnostic) -> tuple[list[Span], Diagnostic] | None:
        """If `report` is such a store, return each `const` keyword that may cause it, and a warning."""
        if not is_const_store(report):
            return None
        # All stores in a macro share one location, so the note identifies the variable.
        for span, operands in self._recoveries:
            is_at_report = operands and (span.contains_span(report.span) or operands[0].span in report.ranges)
            target = operands[0] if is_at_report else None
            variable = _get_vector_variable(target) if target else None
            if target and variable and any(note.span == variable.span for note in report.notes):
                if variable not in self._keywords:
                    self._keywords[variable] = self._find_keywords(variable)
                keywords = self._keywords[variable]
                return (keywords, _create_warning(target, variable, keywords[0])) if keywords else None
        return None

    def _find_keywords(self, variable: VariableDecl) -> list[Span]:
        code = {file: blank_comments_and_literals(file.data) for file in self._files}
        definitions: dict[bytes, list[Span]] = {}
        for file, text in code.items():
            for match in _DEFINITION.finditer(text):
                name = match["macro"] or match["type"]
                definitions.setdefault(name, []).append(Span(file, *match.span()))
        file, start, end = variable.extent or variable.span
        if file not in code:
            return []
        if not variable.extent:
            start = _find_declaration_start(code[file], start)
        keywords = []
        pending = [Span(file, start, end)]
        for file, start, end in pending:
            for identifier in _IDENTIFIER.finditer(code[file], start, end):
                if identifier[0] == b"const":
                    keywords.append(Span(file, *identifier.span()))
                pending += definitions.pop(identifier[0], [])
        return keywords


def _get_vector_variable(target: tree.Expr) -> VariableDecl | None:
    """The vector variable, or array of vectors, whose lanes `target` selects."""
    if not isinstance(target, tree.Swizzle | tree.SubscriptExpr) or not isinstance(target.base.type, Vector):
        return None
    while isinstance(target, tree.Swizzle | tree.SubscriptExpr | tree.Cast):
        target = target.operand if isinstance(target, tree.Cast) else target.base
    if isinstance(target, tree.Name) and not isinstance(target.variable.type, Pointer):
        return target.variable
    return None


def _find_declaration_start(code: bytes, name_offset: int) -> int:
    """The offset after the last `;` or unclosed `{` before `name_offset`."""
    before = _DIRECTIVE.sub(lambda match: b" " * len(match[0]), code[:name_offset])
    depth = 0
    for index in range(name_offset - 1, -1, -1):
        character = before[index : index + 1]
        depth += (character == b"}") - (character == b"{")
        if character == b";" or depth < 0:
            return index + 1
    return 0


def _create_warning(target: tree.Expr, variable: VariableDecl, keyword: Span) -> Diagnostic:
    return Diagnostic(
        "const-lane-store",
        "warning",
        f"this stores to lanes of `{variable.name}`, which is `const`",
        target.span,
        (Label(keyword, "declared `const` here"),),
        help="Android's compiler allowed it, so the store takes effect; remove the `const`",
    )


def _iterate_variables(unit: TranslationUnit) -> Iterator[VariableDecl]:
    yield from unit.variables
    for function in unit.functions:
        yield from function.parameters


def restore_const(
    unit: TranslationUnit, first_unit: TranslationUnit, assigned_vectors: Sequence[Span]
) -> None:
    """Copy `const` from `first_unit` to the globals and parameters, whose roles depend on it."""
    originals = {(v.span, v.name): v for v in _iterate_variables(first_unit)}
    for variable in _iterate_variables(unit):
        if (
            original := originals.get((variable.span, variable.name))
        ) and variable.span not in assigned_vectors:
            variable.const = original.const
            if isinstance(variable.type, Pointer) and isinstance(original.type, Pointer):
                variable.type = replace(variable.type, const=original.type.const)
