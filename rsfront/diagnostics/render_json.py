"""Renders diagnostics as rsfront's JSON or as SARIF 2.1.0. Lines and columns are 1-based."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rsfront.diagnostics.catalogue import load_catalog
from rsfront.diagnostics.diagnostic import Diagnostic, Edit, Fix, SourceFile, Span
from rsfront.version import VERSION

Json = dict[str, Any]


def to_json(diagnostics: Sequence[Diagnostic]) -> list[Json]:
    return [
        {
            **_encode_span(diagnostic.span),
            "severity": diagnostic.severity,
            "code": diagnostic.code,
            "message": diagnostic.message,
            "notes": [{**_encode_span(label.span), "message": label.message} for label in diagnostic.labels],
            "help": diagnostic.help,
            "fixes": [_encode_fix(diagnostic.fix)] if diagnostic.fix else [],
        }
        for diagnostic in diagnostics
    ]


def _encode_span(span: Span) -> Json:
    bounds = (*span.file.get_position(span.start), *span.file.get_position(span.end))
    return {"file": span.file.name, **dict(zip(("line", "column", "end_line", "end_column"), bounds))}


def _encode_fix(fix: Fix) -> Json:
    return {"title": fix.title, "edits": [{**_encode_span(span), "text": text} for span, text in fix.edits]}


def to_sarif(diagnostics: Sequence[Diagnostic]) -> Json:
    codes = sorted({diagnostic.code for diagnostic in diagnostics})
    rules = [_encode_rule(code) for code in codes]
    run = {
        "tool": {"driver": {"name": "rsfront", "version": VERSION, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_encode_result(diagnostic, codes.index(diagnostic.code)) for diagnostic in diagnostics],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _encode_rule(code: str) -> Json:
    entry = load_catalog().get(code)
    if entry is None:
        return {"id": code, "shortDescription": {"text": f"Clang's -W{code}"}}
    return {
        "id": code,
        "shortDescription": {"text": entry.title},
        "help": dict.fromkeys(("text", "markdown"), _escape_braces(entry.text.strip())),
        "defaultConfiguration": {"level": entry.severity, "enabled": not entry.group},
    }


def _encode_result(diagnostic: Diagnostic, rule_index: int) -> Json:
    result = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.severity,
        "message": _encode_message("\nhelp: ".join(filter(None, (diagnostic.message, diagnostic.help)))),
        "locations": [_encode_location(diagnostic.span)],
        "relatedLocations": [
            {"id": index, **_encode_location(label.span), "message": _encode_message(label.message)}
            for index, label in enumerate(diagnostic.labels)
        ],
    }
    if fix := diagnostic.fix:
        changes = [
            {
                "artifactLocation": _encode_artifact(file),
                "replacements": [_encode_replacement(edit) for edit in fix.edits if edit.span.file is file],
            }
            for file in dict.fromkeys(edit.span.file for edit in fix.edits)
        ]
        result["fixes"] = [{"description": _encode_message(fix.title), "artifactChanges": changes}]
    return result


def _encode_message(text: str) -> Json:
    # In SARIF, `{0}` is a placeholder, and `[text](target)` is a link even in plain text.
    return {"text": re.sub(r"(\\*)\]\(", r"\1\1\\](", _escape_braces(text))}


def _escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _encode_replacement(edit: Edit) -> Json:
    return {"deletedRegion": _encode_region(edit.span), "insertedContent": {"text": edit.text}}


def _encode_location(span: Span) -> Json:
    location = {"artifactLocation": _encode_artifact(span.file), "region": _encode_region(span)}
    return {"physicalLocation": location}


def _encode_artifact(file: SourceFile) -> Json:
    """Prefer a relative URI, since code scanners match results to a checkout by relative path."""
    path = Path(os.path.abspath(file.name))
    if not path.is_relative_to(Path.cwd()) and Path(file.name).is_absolute():
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(Path(os.path.relpath(path)).as_posix()))}


def _encode_region(span: Span) -> Json:
    bounds = (*span.file.get_position(span.start), *span.file.get_position(span.end))
    return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), bounds))
