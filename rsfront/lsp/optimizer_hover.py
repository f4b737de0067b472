"""The part of a hover that needs the optimizer, and so runs in the slow worker."""

# The server imports this module to forward a job, and must not load the compiler.
__lazy_modules__ = [
    "rsfront.driver",
    "rsfront.lsp.navigation",
    "rsfront.lsp.document_analysis",
    "rsfront.syntax",
    "rsfront.syntax.walk",
    "rsfront.validate.exports",
]

import os
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from rsfront.diagnostics.errors import CompileError
from rsfront.driver import optimization_report
from rsfront.lsp.document_analysis import DocumentAnalysis, get_analysis
from rsfront.lsp.markdown import escape_text
from rsfront.lsp.navigation import FileOffset, get_file_offset
from rsfront.lsp.snapshot import WorkspaceSnapshot
from rsfront.syntax import tree
from rsfront.syntax.walk import walk_tree
from rsfront.validate.exports import ValidatedScript

# Cached, so that a hover that timed out gets the text on the next request.
_cached_text: WeakKeyDictionary[DocumentAnalysis, dict[object, str]] = WeakKeyDictionary()


def describe_vectorization(snapshot: WorkspaceSnapshot, name: str) -> str:
    def build_text(script: ValidatedScript) -> str:
        directory = os.path.join(os.path.dirname(snapshot.path), "")
        summary, *remarks = (
            escape_text(line.removeprefix(directory))
            for line in optimization_report.report_vectorization(script, name)
        )
        return "\n- ".join([f"On this CPU: {summary}", *remarks])

    return _get_cached_text(snapshot, name, build_text)


def describe_integer_range(snapshot: WorkspaceSnapshot, location: FileOffset) -> str:
    def build_text(script: ValidatedScript) -> str:
        variable = next(
            (
                candidate
                for candidate in _iterate_variables(script.unit)
                if get_file_offset(snapshot, candidate.span) == location
            ),
            None,
        )
        bounds = variable and optimization_report.compute_integer_range(script, variable)
        if not bounds:
            return ""
        low, high = bounds
        return f"Always {low}." if low == high else f"From {low} to {high}, wherever it is read."

    return _get_cached_text(snapshot, location, build_text)


def _get_cached_text(
    snapshot: WorkspaceSnapshot, key: object, build_text: Callable[[ValidatedScript], str]
) -> str:
    analysis = get_analysis(snapshot)
    texts = _cached_text.setdefault(analysis, {})
    if key not in texts:
        try:
            texts[key] = build_text(analysis.check_result.require_script())
        except CompileError as error:
            texts[key] = f"The script cannot run: {escape_text(error.diagnostics[0].message)}."
    return texts[key]


def _iterate_variables(unit: tree.TranslationUnit) -> Iterator[tree.VariableDecl]:
    yield from unit.variables
    for function in unit.functions:
        yield from function.parameters
        yield from (
            node.variable for node in walk_tree(function.body) if isinstance(node, tree.DeclareStatement)
        )
