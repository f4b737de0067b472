"""The exception and the warning category that carry diagnostics."""

__lazy_modules__ = ["rsfront.diagnostics.render_text"]

from collections.abc import Iterable

from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.diagnostics.render_text import render_diagnostics


class CompileError(Exception):
    """The source has errors. `diagnostics` lists them, with any warnings."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return render_diagnostics(self.diagnostics).rstrip("\n")


class ScriptWarning(UserWarning):
    """A warning about a script that `rsfront.load` compiled."""
