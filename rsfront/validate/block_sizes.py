"""Parses and checks `#pragma rsfront block_size(kernel, X[, Y])`, which sets the GPU thread block shape."""

__lazy_modules__ = ["difflib"]

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Label
from rsfront.syntax.tree import PragmaToken
from rsfront.validate.context import RuleReport
from rsfront.validate.pragma_cursor import PragmaCursor

_MAX_THREADS = 1024
_WARP_SIZE = 32
# The digit count is bounded because `int()` rejects very long literals. No C integer needs more.
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,99}|0[0-7]{0,99}|[1-9]\d{0,99})[uUlL]{0,3}")


class BlockSizePragma(NamedTuple):
    name: PragmaToken
    size: tuple[int, int] | None  # None if it is invalid


def parse_block_size(report: RuleReport, cursor: PragmaCursor) -> BlockSizePragma:
    cursor.expect_token("(")
    name = cursor.expect_name()
    cursor.expect_token(",")
    arguments = [_parse_argument(cursor)]
    while cursor.accept_token(","):
        arguments.append(_parse_argument(cursor))
    cursor.expect_token(")")
    cursor.accept_token(";")
    if cursor.peek_text():
        raise cursor.create_error("the end of the line")
    return BlockSizePragma(name, _check_dimensions(report, arguments))


def _parse_argument(cursor: PragmaCursor) -> PragmaToken:
    """Join the tokens up to the next comma, so that `-8` or `4 * 4` is reported as one argument."""
    tokens = [cursor.take_token("a size", cursor.peek_text() not in ("", ",", ")"))]
    depth = int(tokens[0].text == "(")
    while cursor.peek_text() and (depth or cursor.peek_text() not in (",", ")")):
        tokens.append(cursor.take_token("`)`", True))
        depth += (tokens[-1].text == "(") - (tokens[-1].text == ")")
    span = tokens[0].span._replace(end=tokens[-1].span.end)
    return PragmaToken(
        span.text if span != tokens[0].span else " ".join(token.text for token in tokens), span
    )


def _parse_integer(token: PragmaToken) -> int:
    """Return the value of an integer literal, or 0 for any other token."""
    digits = match[1] if (match := _INTEGER.fullmatch(token.text)) else "0"
    return int(digits, 16 if digits[:2] in ("0x", "0X") else 8 if digits[0] == "0" else 10)


def _check_dimensions(report: RuleReport, arguments: Sequence[PragmaToken]) -> tuple[int, int] | None:
    sizes = [_parse_integer(token) for token in arguments[:2]]
    for token, size in zip(arguments, sizes):
        if not size:
            message = f"a block size must be a positive integer, not `{token.text}`"
            help = "write a number such as 256; macros and arithmetic are not evaluated in a pragma"
            report.add_error("block-size", token.span, message, help)
    if len(arguments) > 2:
        help = "remove the third size; a launch with a z axis does not need one"
        report.add_error("block-size", arguments[2].span, "a block has no third dimension", help)
    if len(arguments) > 2 or not all(sizes):
        return None

    total = math.prod(sizes)
    shape = f"{sizes[0]} x {sizes[1]} = {total}" if sizes[1:] else str(total)
    if total > _MAX_THREADS:
        invalid = arguments[0] if sizes[0] > _MAX_THREADS else arguments[-1]
        message = f"a block of {shape} threads exceeds the limit of {_MAX_THREADS}"
        report.add_error("block-size", invalid.span, message, "use a smaller block, such as `256` or `32, 8`")
        return None
    if len(sizes) == 1 and total.bit_count() != 1:
        next_power = 1 << total.bit_length()
        message = f"a 1-D block size must be a power of two, not {total}"
        report.add_error("block-size", arguments[0].span, message, f"use {next_power // 2} or {next_power}")
        return None
    if total % _WARP_SIZE:
        span = arguments[0].span._replace(end=arguments[-1].span.end)
        message = f"a block of {shape} threads is not a multiple of {_WARP_SIZE}"
        help = (
            f"a GPU runs threads {_WARP_SIZE} at a time, so {-total % _WARP_SIZE} in each block would be idle"
        )
        report.add_warning("partial-warp", span, message, help)
    return sizes[0], total // sizes[0]


def resolve_block_sizes(
    report: RuleReport, pragmas: Sequence[BlockSizePragma], kernel_names: Sequence[str]
) -> dict[str, tuple[int, int] | None]:
    """Check the name in each pragma. `kernel_names` includes reductions and invalid kernels."""
    by_name: dict[str, BlockSizePragma] = {}
    for pragma in pragmas:
        name = pragma.name
        if (other := by_name.setdefault(name.text, pragma)) is not pragma:
            message = f"`{name.text}` already has a block size"
            label = Label(other.name.span, "set here")
            report.add_error("block-size-kernel", name.span, message, "remove one of the pragmas", label)
        elif name.text not in kernel_names and report.parsed_cleanly:
            _report_unknown_kernel(report, name, kernel_names)
    return {name: pragma.size for name, pragma in by_name.items()}


def _report_unknown_kernel(report: RuleReport, name: PragmaToken, kernel_names: Sequence[str]) -> None:
    matches = get_close_matches(name.text, kernel_names, 1)
    help = f"did you mean `{matches[0]}`?" if matches else "name a kernel or a reduction of this script"
    labels = [Label(f.span, "this is not a kernel") for f in report.unit.functions if f.name == name.text]
    report.add_error(
        "block-size-kernel", name.span, f"there is no kernel called `{name.text}`", help, *labels
    )
