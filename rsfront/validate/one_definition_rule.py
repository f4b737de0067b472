"""The one-definition rule: scripts built together must agree on each exported struct."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Diagnostic, Label, Span
from rsfront.validate.exports import ValidatedScript


class StructDefinition(NamedTuple):
    """The properties of a struct that must match. A nested struct is compared by name, and separately."""

    name: str
    span: Span
    fields: tuple[tuple[str, Span], ...]  # the description and span of each field


def collect_definitions(script: ValidatedScript) -> list[StructDefinition]:
    spans = script.unit.locations
    return [
        StructDefinition(
            record.name,
            spans[record],
            tuple((f"`{field.name}` of type `{field.type}`", spans[field]) for field in record.fields),
        )
        for record in script.structs
        if record in spans
    ]


def find_conflicts(exported: Iterable[StructDefinition]) -> Iterator[Diagnostic]:
    """Yield an error for each struct that differs from the first definition of its name."""
    by_name: dict[str, StructDefinition] = {}
    for definition in exported:
        first = by_name.setdefault(definition.name, definition)
        for pair in zip_longest(definition.fields, first.fields):
            actual, span = pair[0] or ("no more fields", definition.span)
            expected, first_span = pair[1] or ("no more fields", first.span)
            if actual != expected:
                message = f"`struct {definition.name}` differs from the one in {first_span.file.name}"
                labels = (Label(span, f"here it has {actual}"), Label(first_span, f"there it has {expected}"))
                help = "define it once in a header, or rename one of them"
                yield Diagnostic("conflicting-struct", "error", message, definition.span, labels, help)
                break
