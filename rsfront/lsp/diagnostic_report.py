"""The diagnostics and quick fixes of one document, as LSP JSON."""

from dataclasses import dataclass, field, replace

from rsfront.lsp.snapshot import Json

SEVERITIES = {"error": 1, "warning": 2}


@dataclass(frozen=True)
class DiagnosticReport:
    diagnostics: list[Json] = field(default_factory=list)
    fixes: list[Json] = field(default_factory=list)  # code actions, each with its one diagnostic
    dependencies: frozenset[str] = frozenset()  # each file that was read, or would be read if it existed
    has_unknown_dependencies: bool = False  # a file outside `dependencies` could change the result
    api_level: int | None = None
    needs_ir_lints: bool = False  # the IR lints have not run, and may add diagnostics

    @staticmethod
    def from_failure(message: str, previous: "DiagnosticReport", is_current: bool) -> "DiagnosticReport":
        """Report a failed check as a diagnostic. The `previous` report is kept if it `is_current`."""
        origin = {"line": 0, "character": 0}
        diagnostic = {
            "range": {"start": origin, "end": origin},
            "severity": SEVERITIES["warning" if is_current else "error"],
            "source": "rsfront",
            "message": message,
        }
        if is_current:
            return replace(previous, diagnostics=[*previous.diagnostics, diagnostic])
        return DiagnosticReport(
            [diagnostic], dependencies=previous.dependencies, has_unknown_dependencies=True
        )

    def get_fixes_in_range(self, range: Json) -> list[Json]:
        """Return the fixes on the lines of `range`, so that the cursor can be anywhere on the line."""
        first, last = range["start"]["line"], range["end"]["line"]
        fix_ranges = ((fix, fix["diagnostics"][0]["range"]) for fix in self.fixes)
        return [
            fix
            for fix, fix_range in fix_ranges
            if fix_range["start"]["line"] <= last and first <= fix_range["end"]["line"]
        ]
