"""The state that all validation rules share: the parsed script, the options and the diagnostics."""

from collections import defaultdict
from typing import cast

from rsfront.diagnostics.diagnostic import Diagnostic, Fix, Label, Span, has_errors
from rsfront.language import api_levels
from rsfront.language.options import Options
from rsfront.language.types import Record
from rsfront.syntax.tree import FunctionDecl, TranslationUnit, VariableDecl
from rsfront.syntax.walk import Node, walk_tree

Owner = (
    FunctionDecl | VariableDecl
)  # the declaration that encloses a node: a function, or an initialized global


class RuleReport:
    def __init__(self, unit: TranslationUnit, options: Options) -> None:
        self.unit = unit
        self.options = options
        # Clang omits what it cannot parse, so after an error a missing declaration must not be reported.
        self.parsed_cleanly = not has_errors(unit.diagnostics)
        self.structs: dict[Record, None] = {}  # the exported structs, as a set in dependency order
        self._from_clang = unit.diagnostics
        self._rule_diagnostics: dict[tuple[str, Span], Diagnostic] = {}

        # The tree is traversed once for all the rules.
        self._nodes: dict[type, list[tuple[Owner, Node]]] = defaultdict(list)
        self.node_counts: dict[Owner, int] = {}  # in nodes
        roots: list[tuple[Owner, Node | None]] = [(v, v.initializer) for v in unit.variables]
        roots += [(function, function.body) for function in unit.functions]
        for owner, root in roots:
            nodes = list(walk_tree(root))
            self.node_counts[owner] = len(nodes)
            for node in nodes:
                self._nodes[type(node)].append((owner, node))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [*self._from_clang, *self._rule_diagnostics.values()]

    def suppress_warnings(self, code: str, span: Span) -> None:
        """Remove clang's `code` warnings within `span`, for a rule that supersedes them."""
        self._from_clang = [d for d in self._from_clang if d.code != code or not span.contains_span(d.span)]

    def get_nodes[N: Node](self, kind: type[N]) -> list[tuple[Owner, N]]:
        """Return every node of class `kind` in the user's code, in preorder."""
        return cast(list[tuple[Owner, N]], self._nodes[kind])

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        # Deduplicate, since several exports may reference the same invalid declaration.
        self._rule_diagnostics.setdefault((diagnostic.code, diagnostic.span), diagnostic)

    def add_error(
        self, code: str, span: Span, message: str, help: str, *labels: Label, fix: Fix | None = None
    ) -> None:
        self.add_diagnostic(Diagnostic(code, "error", message, span, labels, help, fix))

    def add_warning(
        self, code: str, span: Span, message: str, help: str, *labels: Label, fix: Fix | None = None
    ) -> None:
        self.add_diagnostic(Diagnostic(code, "warning", message, span, labels, help, fix))

    def require_level(
        self,
        allowed: api_levels.LevelRange,
        span: Span,
        feature: str,
        workaround: str,
        fix: Fix | None = None,
    ) -> bool:
        """Return whether the script's level is in `allowed`. If not, report that `feature` needs it."""
        level = self.unit.level
        if level in allowed:
            return True
        help = f"pass `--target-api {api_levels.to_flag_value(allowed.first)}`, or {workaround}"
        message = f"{feature} needs {allowed}, but the target is {level}"
        self.add_diagnostic(Diagnostic("api-level", "error", message, span, (), help, fix, allowed.first))
        return False
