"""Messages on standard error. Control characters in user-supplied text are escaped."""

import os
import sys
from collections.abc import Sequence

from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.diagnostics.render_text import escape_unprintable, render_diagnostics


class CommandError(Exception):
    """The command failed: exit status 1. Each argument is one line of the message."""


class UsageError(Exception):
    """The command line or the settings are invalid: exit status 2. Each argument is one line."""


def print_status(*lines: str) -> None:
    for line in lines:
        print(escape_unprintable(line), file=sys.stderr)


def print_error(message: str, *details: str) -> None:
    print_status(f"rsfront: error: {message}", *details)


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def print_diagnostics(diagnostics: Sequence[Diagnostic]) -> None:
    """Print diagnostics as text, then a count."""
    if not diagnostics:
        return
    use_color = sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    print(render_diagnostics(diagnostics, use_color), file=sys.stderr)
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    counts = {"error": len(errors), "warning": len(diagnostics) - len(errors)}
    total = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    print_status(f"{total}. `rsfront explain CODE` describes the code in brackets.")
