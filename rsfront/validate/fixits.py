"""Builds fixes for a parameter list. Each builder returns None unless the edit is known to be safe."""

import re
from collections.abc import Sequence
from itertools import pairwise

from rsfront.diagnostics.diagnostic import Edit, Fix
from rsfront.frontend.lexer import split_tokens, strip_comments
from rsfront.language.types import INT, UINT
from rsfront.syntax import tree
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate.context import RuleReport

_AXES = {"col": "x", "column": "x", "row": "y", "X": "x", "Y": "y"}


def infer_axis(parameter: VariableDecl) -> str | None:
    """Return the axis that an ordinary parameter's name suggests, such as "x" for `col`."""
    return _AXES.get(parameter.name) if parameter.type in (INT, UINT) else None


def rename_coordinates(report: RuleReport, function: FunctionDecl) -> Fix | None:
    return rename_parameters(
        report, function, {p: axis for p in function.parameters if (axis := infer_axis(p))}
    )


def rename_parameters(
    report: RuleReport, function: FunctionDecl, names: dict[VariableDecl, str]
) -> Fix | None:
    """Build a fix that renames parameters and every use of them."""
    uses = [(name.variable, name.span) for owner, name in report.get_nodes(tree.Name) if owner is function]
    uses += [
        (node.variable, node.span)
        for owner, node in report.get_nodes(tree.DeclareStatement)
        if owner is function
    ]
    uses += [(parameter, parameter.span) for parameter in function.parameters]
    used_names = {variable.name for variable, _ in uses}
    new_names = set(names.values()) - used_names
    if not names or len(new_names) != len(names) or not report.parsed_cleanly:
        return None
    references = {span: variable for variable, span in uses if variable in names}
    if any(span.text != variable.name for span, variable in references.items()):
        return None  # the name comes from a macro expansion
    # The tree omits `sizeof` operands and inactive `#if` branches, so compare it with the source text.
    tokens = split_tokens(strip_comments(function.body.span.text.encode() if function.body else b""))
    affected_names = {name.encode() for name in (*new_names, *(parameter.name for parameter in names))}
    token_count = sum(
        token in affected_names and previous not in (b".", b"->") for previous, token in pairwise(tokens)
    )
    if token_count != len(references) - len(names):
        return None
    title = f"rename `{', '.join(old.name for old in names)}` to `{', '.join(names.values())}`"
    return Fix(title, tuple(Edit(span, names[variable]) for span, variable in references.items()))


def reorder_parameters(
    report: RuleReport, function: FunctionDecl, expected: Sequence[VariableDecl]
) -> Fix | None:
    # A call or a prototype would have to change too.
    call_pattern = re.compile(rb"\b%s\s*\(" % re.escape(function.name.encode()))
    if sum(len(call_pattern.findall(file.data)) for file in report.unit.files) != 1:
        return None
    edits = []
    for old, new in zip(function.parameters, expected):
        if not old.extent or not new.extent or not is_literal_text(old):
            return None
        if old is not new:
            edits.append(Edit(old.extent, new.extent.text))
    return Fix(f"reorder them as `{', '.join(parameter.name for parameter in expected)}`", tuple(edits))


def is_literal_text(parameter: VariableDecl) -> bool:
    """Whether a parameter's declaration is literal source text, without a macro expansion or a comment."""
    pattern = rf"[\w\s*]+\b{re.escape(parameter.name)}"
    return bool(parameter.extent and re.fullmatch(pattern, parameter.extent.text))
