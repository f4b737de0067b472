"""Applies the -W flags, which enable warnings, disable them, or promote them to errors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from rsfront.diagnostics.catalogue import load_catalog
from rsfront.diagnostics.diagnostic import Diagnostic


def apply_flags(diagnostics: Iterable[Diagnostic], flags: Sequence[str], silent: bool) -> list[Diagnostic]:
    """`flags` holds the text after each -W, in order; the last flag that names a warning takes precedence."""
    reported = []
    for diagnostic in diagnostics:
        if diagnostic.severity == "error":
            reported.append(diagnostic if diagnostic.help else _add_default_help(diagnostic))
        elif not silent and _is_enabled(diagnostic.code, flags):
            is_error = _is_error(diagnostic.code, flags)
            reported.append(replace(diagnostic, severity="error") if is_error else diagnostic)
    return reported


def _add_default_help(diagnostic: Diagnostic) -> Diagnostic:
    entry = load_catalog().get(diagnostic.code)
    return replace(diagnostic, help=entry.help if entry else None)


def _find_last_flag(code: str, flags: Sequence[str]) -> str | None:
    return next((flag for flag in reversed(flags) if flag in (code, f"error={code}", f"no-{code}")), None)


def is_disabled(code: str, flags: Sequence[str]) -> bool:
    """Whether a flag disables `code` by name. Does not load the catalogue."""
    return _find_last_flag(code, flags) == f"no-{code}"


def _is_enabled(code: str, flags: Sequence[str]) -> bool:
    if _find_last_flag(code, flags):
        return not is_disabled(code, flags)
    entry = load_catalog().get(code)
    return entry is None or not entry.group or entry.group in flags or "everything" in flags


def _is_error(code: str, flags: Sequence[str]) -> bool:
    # A flag that names the warning overrides a general one, regardless of their order.
    for error_flag in (f"error={code}", "error"):
        for flag in reversed(flags):
            if flag in (error_flag, f"no-{error_flag}"):
                return flag == error_flag
    return False
