"""Diagnostics for names that are undeclared, or unavailable at the target API level."""

__lazy_modules__ = ["difflib"]

import difflib
import re

from rsfront.diagnostics.diagnostic import Diagnostic, Label, Span
from rsfront.language import builtins, constants, types
from rsfront.language.api_levels import LATEST, LevelRange, to_flag_value
from rsfront.syntax.tree import TranslationUnit

_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*")
_TYPE_NAMES = {f"{name}{width}" for name in types.SCALARS for width in ("", 2, 3, 4)} | types.HANDLE_NAMES


def diagnose_api_level(subject: str, levels: LevelRange, level: int, span: Span) -> Diagnostic:
    """Report that `subject` exists only at `levels`, which exclude the target `level`."""
    nearest = levels.first if level < levels.first else levels.last
    target = "the development level" if level > LATEST else level
    message = f"{subject} needs {levels}, but the target is {target}"
    help = f"pass `--target-api {to_flag_value(nearest)}`, or avoid using it"
    return Diagnostic("api-level", "error", message, span, help=help, required_level=nearest)


def diagnose_undeclared(name: str, kind: str, span: Span, unit: TranslationUnit) -> Diagnostic:
    """Report `name` with its likely cause. `kind` is "function", "type" or "name"."""
    labels: tuple[Label, ...] = ()
    levels = builtins.find_level_range(name)
    if levels and unit.level not in LevelRange(*levels):
        return diagnose_api_level(f"`{name}`", LevelRange(*levels), unit.level, span)
    if levels and levels[1] == constants.LAST_GRAPHICS_LEVEL:
        help = 'it belongs to the graphics API: add `#include "rs_graphics.rsh"`'
    elif later := [
        function for function in unit.functions if function.name == name and function.span != span
    ]:
        labels = (Label(later[0].span, "it is declared here"),)
        help = "move that function up, or declare it before its first use"
    elif similar := _find_similar_name(name, span, unit):
        help = f"did you mean `{similar}`?"
    else:
        help = "declare it before this point, or include the header that does"
    return Diagnostic("undeclared", "error", f"the {kind} `{name}` is not declared", span, labels, help)


def _find_similar_name(name: str, span: Span, unit: TranslationUnit) -> str | None:
    if name.endswith("f") and builtins.list_overloads(name[:-1]):
        return name[:-1]  # libm's `sqrtf`
    # Clang keeps no scopes after parsing, so the preceding identifiers approximate the locals.
    preceding = _IDENTIFIER.findall(span.file.data, max(span.start - 2000, 0), span.start)
    names = (
        {identifier.decode() for identifier in preceding}
        | builtins.collect_names()
        | _TYPE_NAMES
        | set(unit.typedefs)
    )
    names |= {entity.name for entity in unit.variables} | {entity.name for entity in unit.functions}
    return next(iter(difflib.get_close_matches(name, sorted(names - {name}), 1, 0.75)), None)
