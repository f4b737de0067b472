"""Formats logged arguments as C's `printf` does."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|)(.)", re.DOTALL)
_MAX_WIDTH = 4096


def _format_integer(
    flags: bytes, precision: int, length: bytes, kind: bytes, value: int
) -> tuple[bytes, bytes]:
    """Returns the prefix that precedes any zero padding, and the digits."""
    bits = {b"": 32, b"hh": 8, b"h": 16}.get(length, 64)
    half = (1 << bits - 1) * (kind in b"di")
    value = (value + half) % (1 << bits) - half
    digits = (b"%" + kind) % abs(value) if value or precision else b""
    digits = digits.zfill(precision)
    if kind in b"di":
        return _format_sign(flags, value < 0), digits
    if b"#" in flags and kind == b"o" and not digits.startswith(b"0"):
        return b"", b"0" + digits
    return (b"0" + kind) * (b"#" in flags and kind in b"xX" and value != 0), digits


def _format_float(flags: bytes, precision: int, kind: bytes, value: float) -> tuple[bytes, bytes]:
    # A NaN is printed without a minus sign, since its sign differs between devices.
    sign = _format_sign(flags, value == value and math.copysign(1, value) < 0)
    if kind in b"aA":
        digits = re.sub(rb"\.?0*p", b"p", abs(value).hex().encode())
        return sign, digits.upper() if kind == b"A" else digits
    alternate = b"#" * (b"#" in flags)
    return sign, (b"%" + alternate + b".*" + kind) % (6 if precision < 0 else precision, abs(value))


def _format_sign(flags: bytes, negative: bool) -> bytes:
    return b"-" if negative else b"+" if b"+" in flags else b" " * (b" " in flags)


def _format_conversion(match: re.Match[bytes], values: Iterator[Any]) -> bytes:
    """Python's `%` differs from C's in prefixes and padding, so it formats only the digits."""
    flags, width_text, precision_text, length, kind = match.groups()
    if kind == b"%":
        return kind
    width, precision = [
        -1
        if field is None
        else max(-_MAX_WIDTH, min(int(next(values) if field == b"*" else field or 0), _MAX_WIDTH))
        for field in (width_text, precision_text)
    ]
    value, prefix, pads_with_zeros = next(values), b"", False
    if kind in b"diouxX":
        (prefix, text), pads_with_zeros = (
            _format_integer(flags, precision, length, kind, value),
            precision < 0,
        )
    elif kind in b"aAeEfFgG":
        (prefix, text), pads_with_zeros = _format_float(flags, precision, kind, value), math.isfinite(value)
    elif kind == b"s":
        text = value[: None if precision < 0 else precision]
    else:
        text = {b"c": b"%c" % (value & 255), b"p": hex(value).encode()}[kind]
    if b"-" in flags or width < 0:
        return (prefix + text).ljust(abs(width))
    if b"0" in flags and pads_with_zeros:
        return prefix + text.rjust(width - len(prefix), b"0")
    return (prefix + text).rjust(width)


def format_arguments(format: bytes, arguments: Iterable[Any]) -> bytes:
    values = iter(arguments)

    def replace_match(match: re.Match[bytes]) -> bytes:
        try:
            return _format_conversion(match, values)
        except (StopIteration, LookupError, TypeError, ValueError, AttributeError, OverflowError):
            return match[0]  # a non-literal format is not checked at compile time

    return _CONVERSION.sub(replace_match, format)
