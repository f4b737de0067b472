"""The script-level state that the lowering of a function depends on."""

from typing import NoReturn, Protocol

from rsfront.diagnostics.diagnostic import Diagnostic, Span
from rsfront.diagnostics.errors import CompileError
from rsfront.ir import nodes
from rsfront.language.types import Type
from rsfront.lower.variable_uses import VariableUses
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate.exports import ValidatedScript


class LoweringContext(Protocol):
    script: ValidatedScript
    clamp: bool  # bounds="clamp"
    statics: nodes.Statics
    usage: VariableUses  # of the whole script

    def get_static(self, entity: VariableDecl | bytes) -> int | None:
        """Returns the object number of a static variable or string, initializing it first; else None."""

    def add_static(self, name: str, type: Type) -> int: ...

    def get_function(self, function: FunctionDecl) -> nodes.Function: ...


def raise_error(code: str, message: str, span: Span, help: str | None = None) -> NoReturn:
    raise CompileError([Diagnostic(code, "error", message, span, help=help)])
