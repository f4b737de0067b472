"""Parses and checks a script's pragmas. `reductions.py` checks the functions that a reduce pragma names."""

__lazy_modules__ = ["difflib"]

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Edit, Fix, Label, SourceFile, Span
from rsfront.language import api_levels
from rsfront.language.types import HANDLE_NAMES, MATRIX_NAMES, SCALARS
from rsfront.syntax.tree import Pragma, PragmaToken
from rsfront.validate.block_sizes import BlockSizePragma, parse_block_size
from rsfront.validate.context import RuleReport
from rsfront.validate.exportable import export_type
from rsfront.validate.pragma_cursor import PragmaCursor, PragmaError

_PRECISIONS = ("rs_fp_full", "rs_fp_relaxed", "rs_fp_imprecise")
REDUCER_ROLES = ("initializer", "accumulator", "combiner", "outconverter", "halter")


class ReducePragma(NamedTuple):
    span: Span  # of the `reduce` token
    name: PragmaToken
    functions: dict[str, PragmaToken]  # by role


@dataclass
class ParsedPragmas:
    seen: dict[str, Pragma] = field(default_factory=dict)  # the first of each kind
    precision: PragmaToken | None = None
    license: str | None = None
    exported_types: list[PragmaToken] = field(default_factory=list)
    reductions: list[ReducePragma] = field(default_factory=list)
    reducers: set[str] = field(default_factory=set)  # the functions in any reduce pragma, valid or not
    reduction_names: list[str] = field(default_factory=list)  # including invalid reductions
    block_sizes: list[BlockSizePragma] = field(default_factory=list)

    @property
    def relaxed(self) -> bool:
        return self.precision is not None and self.precision.text != "rs_fp_full"


def parse_pragmas(report: RuleReport) -> ParsedPragmas:
    parsed = ParsedPragmas()
    unknown = []
    for pragma in report.unit.pragmas:
        name_parts = [token.text for token in pragma.tokens[:2]]
        name_parts = name_parts if name_parts[:1] == ["rs"] else name_parts[:1]
        kind = " ".join(name_parts)
        if kind not in _PARSERS:
            unknown.append(pragma)
            continue
        parsed.seen.setdefault(kind, pragma)
        parse, form = _PARSERS[kind]
        try:
            parse(report, PragmaCursor(pragma, len(name_parts)), parsed)
        except PragmaError as error:
            report.add_error("pragma-syntax", error.span, str(error), f"write `#pragma {kind}{form}`")
    for pragma in unknown:
        _warn_unknown_pragma(report, pragma, parsed)
    return parsed


def _parse_version(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    cursor.expect_token("(")
    number = cursor.take_token("a number", cursor.peek_text()[:1].isdigit())
    cursor.expect_token(")")
    if not re.fullmatch(r"0[xX]0*1|0*1", number.text):
        is_literal = number.span.text == number.text
        fix = Fix("write `version(1)`", (Edit(number.span, "1"),)) if is_literal else None
        message = f"the version must be 1, not {number.text}"
        help = "this is the version of the language, not of your script or of Android"
        report.add_error("pragma-version", number.span, message, help, fix=fix)


def _parse_package(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    # The name is not validated, since only Java reflection would use it.
    cursor.expect_token("(")
    cursor.expect_name()
    while not cursor.accept_token(")"):
        cursor.take_token("`)`", bool(cursor.peek_text()))


def _parse_export_type(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    cursor.expect_token("(")
    names = [cursor.expect_name()]
    while cursor.accept_token(","):
        names.append(cursor.expect_name())
    cursor.expect_token(")")
    parsed.exported_types += names


def _parse_license(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    cursor.expect_token("(")
    literals = [cursor.take_token("a string", cursor.peek_text().startswith('"'))]
    while cursor.peek_text().startswith('"'):
        literals.append(cursor.take_token("a string", True))
    cursor.expect_token(")")
    text = re.sub(r"\\\r?\n", "", "".join(literal.text[1:-1] for literal in literals))
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    parsed.license = re.sub(r"\\(.)", lambda escape: escapes.get(escape[1], escape[1]), text)


def _parse_precision(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    token, first = cursor.previous, parsed.precision
    if token.text == "rs_fp_imprecise":
        message = "`rs_fp_imprecise` is deprecated, and means `rs_fp_relaxed`"
        fix = _create_fix(token.span, "rs_fp_relaxed")
        report.add_warning("imprecise-pragma", token.span, message, "write `rs_fp_relaxed`", fix=fix)
    if first is None:
        parsed.precision = token
    elif parsed.relaxed != (token.text != "rs_fp_full"):
        message = f"`{token.text}` conflicts with `{first.text}`"
        help = "a script and its includes have one precision; remove one pragma"
        report.add_error("precision-conflict", token.span, message, help, Label(first.span, "set here"))


def _create_fix(span: Span, text: str) -> Fix | None:
    return Fix(f"write `{text}`", (Edit(span, text),)) if re.fullmatch(r"[\w \t-]+", span.text) else None


def _parse_reduce(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    keyword = cursor.previous
    parsed.reducers.update(
        name.text for role, name in zip(cursor.tokens, cursor.tokens[2:]) if role.text in REDUCER_ROLES
    )
    parsed.reduction_names += [token.text for token in cursor.tokens[3:4]]
    if not report.require_level(
        api_levels.REDUCTIONS, keyword.span, "a reduction", "use a kernel and atomics"
    ):
        return
    name = cursor.expect_name_argument()
    functions: dict[str, PragmaToken] = {}
    while cursor.peek_text():
        roles = ", ".join(f"`{role}`" for role in REDUCER_ROLES[:-1])
        role = cursor.take_token(f"one of {roles}", cursor.peek_text() in REDUCER_ROLES)
        if role.text in functions:
            raise PragmaError(role.span, f"`{name.text}` has more than one {role.text}")
        functions[role.text] = cursor.expect_name_argument()
        if role.text == "halter":
            report.require_level(api_levels.HALTERS, role.span, "a halter", "remove it")
    if "accumulator" not in functions:
        raise PragmaError(keyword.span, f"the reduction `{name.text}` has no accumulator")
    for other in parsed.reductions:
        if other.name.text == name.text:
            message = f"there are two reductions called `{name.text}`"
            label = Label(other.name.span, "the first")
            report.add_error("duplicate-reduction", name.span, message, "rename one", label)
            return
    parsed.reductions.append(ReducePragma(keyword.span, name, functions))


def _parse_rsfront(report: RuleReport, cursor: PragmaCursor, parsed: ParsedPragmas) -> None:
    # No other compiler reads `#pragma rsfront`, so an unknown name is an error, not a warning.
    cursor.expect_token("block_size")
    parsed.block_sizes.append(parse_block_size(report, cursor))


# The parser of each kind of pragma, and the syntax that follows its name.
_PARSERS: dict[str, tuple[Callable[[RuleReport, PragmaCursor, ParsedPragmas], None], str]] = {
    "version": (_parse_version, "(1)"),
    "rs java_package_name": (_parse_package, "(com.example.app)"),
    "rs export_type": (_parse_export_type, "(Name, ...)"),
    "rs set_reflect_license": (_parse_license, '("text")'),
    "rs reduce": (_parse_reduce, "(name) accumulator(function)"),
    "rsfront": (_parse_rsfront, " block_size(kernel, X[, Y])"),
    **dict.fromkeys(_PRECISIONS, (_parse_precision, "")),
}
PRAGMA_FORMS = tuple(kind + form for kind, (_, form) in _PARSERS.items())


def _warn_unknown_pragma(report: RuleReport, pragma: Pragma, parsed: ParsedPragmas) -> None:
    tokens = pragma.tokens
    if not tokens:
        if pragma.span:
            report.add_warning("unknown-pragmas", pragma.span, "this empty pragma is ignored", "remove it")
        return
    name_tokens = [token for token in tokens if token.text != ";"] or [tokens[0]]
    span = tokens[0].span
    full_span = span._replace(end=max(span.end, name_tokens[-1].span.end))
    # Normalize case, separators and repeated `rs` prefixes. An exact match after that is safe to fix.
    normalized = re.sub(
        r"^(rs)*(fp)?", "", re.sub(r"[^a-z]", "", "".join(t.text for t in name_tokens).lower())
    )
    matches = get_close_matches(normalized, [name.removeprefix("rs_fp_") for name in _PRECISIONS], 1, 0.75)
    if matches:
        intended = f"rs_fp_{matches[0]}"
        is_safe = matches[0] == normalized and parsed.precision is None
        message = f"`{full_span.text}` is not a precision pragma, so it is ignored"
        fix = _create_fix(full_span, intended) if is_safe else None
        report.add_warning("precision-pragma", full_span, message, f"write `#pragma {intended}`", fix=fix)
        return
    kind = " ".join(token.text for token in tokens[: 2 if tokens[0].text == "rs" else 1])
    matches = get_close_matches(kind.lower(), _PARSERS, 1, 0.75)
    help = f"did you mean `#pragma {matches[0]}`?" if matches else "remove it"
    report.add_warning("unknown-pragmas", full_span, f"the unknown pragma `{kind}` is ignored", help)


def require_pragmas(report: RuleReport, parsed: ParsedPragmas) -> None:
    """Report the missing pragmas that a script, but not a header, must have."""
    missing = []
    if "version" not in parsed.seen:
        missing.append("#pragma version(1)")
        help = "every script starts with `#pragma version(1)`"
    if "rs java_package_name" not in parsed.seen and report.options.target_api is not None:
        missing.append("#pragma rs java_package_name(com.example)")
        help = "with a target API level, Android's rules apply: a script declares its version and its package"
    if missing:
        edit = _insert_lines(report.unit.files[0], missing, parsed.seen.get("version"))
        fix = Fix("add it" if len(missing) == 1 else "add them", (edit,))
        names = " and ".join(f"`{line.replace('com.example', '...')}`" for line in missing)
        report.add_error("missing-pragma", edit.span, f"the script lacks {names}", help, fix=fix)


def _insert_lines(file: SourceFile, lines: list[str], after: Pragma | None) -> Edit:
    """Insert `lines` below the pragma `after` if it ends its line, and otherwise at the top of the file."""
    newline = "\r\n" if b"\r\n" in file.data else "\n"
    text = newline.join([*lines, ""])
    start = len(codecs.BOM_UTF8) if file.data.startswith(codecs.BOM_UTF8) else 0
    last = after.tokens[-1].span if after else None
    if last and last.file is file and (rest := re.match(rb"[ \t]*(\r?\n|\Z)", file.data[last.end :])):
        start = last.end + rest.end()
        text = text if rest[1] else newline + text
    return Edit(Span(file, start, start), text)


def export_named_types(report: RuleReport, parsed: ParsedPragmas) -> None:
    unit = report.unit
    types_by_name = {**{record.name: record for record in unit.records}, **unit.typedefs}
    for name in parsed.exported_types:
        is_builtin = name.text in HANDLE_NAMES | MATRIX_NAMES or name.text.rstrip("234") in SCALARS
        if name.text in types_by_name:
            export_type(report, types_by_name[name.text], name.span, "exported by this pragma")
        elif not is_builtin and report.parsed_cleanly:
            help = "name a struct's tag or a typedef from this script"
            report.add_error("unknown-export-type", name.span, f"there is no type called `{name.text}`", help)
