"""Decodes a script's log buffer into printed lines and messages, in work item order."""

__lazy_modules__ = ["rsfront.runtime.script"]

import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.interface import ScriptInterface
from rsfront.errors import KernelError
from rsfront.runtime.memory.object_table import split_pointer
from rsfront.runtime.memory.storage import Array
from rsfront.runtime.script import printf

OnMessage = Callable[[int, bytes], object]
Argument = tuple[str, Any]  # a tag, and its value

LOG_SIZE = layouts.LOG_HEADER.size + layouts.MAX_LOG_TOKENS * layouts.LOG_TOKEN.size
_CONTROL = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"}


def _read_literal(word: int, interface: ScriptInterface) -> bytes:
    number, offset = split_pointer(word)
    if not 0 <= number - layouts.FIRST_STATIC < len(interface.statics):
        return b""  # the script has overwritten its own log
    static = interface.statics[number - layouts.FIRST_STATIC]
    return interface.image[static.offset : static.offset + static.size][offset:].partition(b"\0")[0]


def _parse_records(tokens: Array, interface: ScriptInterface) -> Iterator[tuple[str, int, list[Argument]]]:
    """Yields each complete record: its kind, the value of its terminator, and its arguments."""
    current, arguments, text = None, list[Argument](), b""
    for work_item, value, code in tokens[np.argsort(tokens[:, 0], kind="stable")].tolist():
        if work_item != current:
            current, arguments, text = work_item, [], b""
        tag, raw = layouts.LOG_TAGS[code % len(layouts.LOG_TAGS)], struct.pack("<q", value)
        if tag == "bytes":
            text += raw
        elif tag == "literal":
            arguments.append(("text", _read_literal(value, interface)))
        elif tag == "text":
            arguments.append((tag, text[:value]))
            text = b""
        elif tag in ("float", "double"):
            arguments.append((tag, struct.unpack("<d", raw)[0]))
        elif tag in ("signed", "unsigned", "pointer"):
            arguments.append((tag, value if tag == "signed" else value % (1 << 64)))
        else:
            yield tag, value, arguments
            arguments = []


def _format_value(tag: str, value: Any) -> bytes:
    if tag == "text":
        return bytes(value)
    return (hex(value) if tag == "pointer" else str(np.float32(value) if tag == "float" else value)).encode()


def _format_debug(row_length: int, arguments: list[Argument]) -> bytes:
    label, *values = (_format_value(*argument) for argument in arguments)
    rows = [
        b", ".join(values[start : start + row_length]) for start in range(0, len(values), max(row_length, 1))
    ]
    return b" ".join([label, *(b"{%s}" % row if row_length > 1 else row for row in rows)]) + b"\n"


def _format_printf(arguments: list[Argument]) -> bytes:
    format, *values = (value for _, value in arguments)
    return printf.format_arguments(format, values)


def drain_log(log: Array, interface: ScriptInterface, on_message: OnMessage) -> None:
    """Prints the lines, delivers the messages, and resets the header of `log`."""
    token_count, line_count, lost_messages, _ = layouts.LOG_HEADER.packer.unpack_from(log.data)
    log[: layouts.LOG_HEADER.size] = 0
    tokens = log[layouts.LOG_HEADER.size :].view(np.int64).reshape(-1, 3)[:token_count]
    printed: list[bytes] = []
    messages = []
    for kind, value, arguments in _parse_records(tokens, interface):
        if arguments and arguments[0][0] == "text":
            if kind == "message":
                messages.append((value, arguments[0][1]))
            else:
                printed.append(
                    _format_printf(arguments) if kind == "printf" else _format_debug(max(value, 1), arguments)
                )
    if line_count > len(printed) and token_count >= layouts.MAX_LOG_TOKENS:
        printed.append(
            f"rsfront: {line_count - len(printed):,} more lines were dropped: the log is full\n".encode()
        )
    if printed:
        print(b"".join(printed).decode(errors="replace").translate(_CONTROL), end="", file=sys.stdout)
    for id, payload in messages:
        on_message(id, payload)
    if lost_messages:
        raise KernelError(
            f"{lost_messages:,} messages from rsSendToClientBlocking did not fit in one launch's log, "
            f"which holds {layouts.MAX_LOG_TOKENS:,} words; "
            "launch fewer cells at a time, or write to an allocation"
        )
