"""Parses a source in a resource-limited subprocess, so that a crash or hang in clang becomes a diagnostic."""

import io
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile, Span
from rsfront.frontend.lexer import blank_comments_and_literals, find_token_end
from rsfront.frontend.preflight import isolated_parse_worker
from rsfront.language import limits
from rsfront.support.worker_protocol import build_command, encode_message, read_messages

_TRACE_SECONDS = 2
_TIMEOUT_FACTOR = 10  # elapsed time per CPU second: the machine may be busy, or clang may block on a pipe

_EXPANSION_HELP = "look for a macro, an include or an initializer that expands exponentially"
_FAILURES = {
    "stack": ("too-deep", "the code from here on is nested too deeply to be parsed", "split it up"),
    "time": (
        "too-large",
        f"the code from here on takes more than {limits.MAX_PARSE_SECONDS} seconds to parse",
        _EXPANSION_HELP,
    ),
    "memory": (
        "too-large",
        f"the code from here on takes more than {limits.MAX_PARSE_BYTES >> 30} GiB of memory to parse",
        _EXPANSION_HELP,
    ),
    "nodes": (
        "too-large",
        f"the script exceeds {limits.MAX_SYNTAX_NODES:,} syntax nodes here, after macro expansion",
        "use loops and functions for repeated code, and an allocation for a large table",
    ),
    "bytes": (
        "too-large",
        f"with this file, the script and its includes exceed {limits.MAX_SOURCE_BYTES >> 20} MiB",
        "use an allocation for a large table",
    ),
    "messages": ("too-large", "this script has too many diagnostics to list", "split its longest lines"),
    "device": ("not-source", "this includes a device or a pipe, not a file", "include a regular file"),
}


# The trivia between the last declaration that clang finished and the code on which it failed.
_TRIVIA = re.compile(rb"(?:\#[ \t]*include.*)?(?:[\s;]|\#(?![ \t]*(?:include|if\b|elif))(?:\\\r?\n|.)*+)*+")

_FileOffset = tuple[str, int]  # clang's name for a file, and a byte offset


def check_parse_limits(
    name: str,
    arguments: Sequence[str],
    files: Mapping[str, bytes],
    find_user_file: Callable[[str], SourceFile | None],
) -> Diagnostic | None:
    """The error for the limit that parsing exceeds, if any. `find_user_file` returns None for other files."""
    request = name, list(arguments), dict(files)
    result, locations = _run_in_worker(isolated_parse_worker.check_limits, limits.MAX_PARSE_SECONDS, request)
    if result == "ok":
        return None
    is_exact = bool(locations) or result == "messages"
    if not is_exact:
        _, locations = _run_in_worker(isolated_parse_worker.trace_declarations, _TRACE_SECONDS, request)
    code, message, help = _FAILURES[result]
    return Diagnostic(
        code, "error", message, _find_error_span([(name, 0), *locations], find_user_file, is_exact), help=help
    )


def _find_error_span(
    locations: Sequence[_FileOffset], find_user_file: Callable[[str], SourceFile | None], is_exact: bool
) -> Span:
    """The first token at or after the last location that has one. A fully parsed header has none."""
    finished = set()
    for path, start in reversed(locations):
        if path not in finished and (file := find_user_file(path)):
            if not is_exact and (trivia := _TRIVIA.match(blank_comments_and_literals(file.data), start)):
                start = trivia.end()
            span = Span(file, start, find_token_end(file.data, start))
            if span.text:
                break
        finished.add(path)
    return span


def _run_in_worker(
    function: Callable[..., None], cpu_seconds: int, request: tuple[object, ...]
) -> tuple[str, list[_FileOffset]]:
    """Returns the result, and the source locations that `function` reported."""
    try:
        process = subprocess.run(
            build_command("parse", "-E", "-S"),
            input=encode_message((isolated_parse_worker.run_with_limits, function, cpu_seconds, *request)),
            capture_output=True,
            timeout=cpu_seconds * _TIMEOUT_FACTOR,
            # Clang would otherwise catch the signal that identifies the failure.
            env={**os.environ, "LIBCLANG_DISABLE_CRASH_RECOVERY": "1"},
        )
        output, result = process.stdout, _classify_exit(process.returncode, process.stderr)
    except subprocess.TimeoutExpired as expired:
        output, result = expired.stdout or b"", "time"
    locations = []
    for reported_result, path, offset in read_messages(io.BytesIO(output)):
        result = reported_result or result
        if path:
            locations.append((path, offset))
    return result, locations


def _classify_exit(status: int, stderr: bytes) -> str:
    """Infer the exceeded limit from the exit status of a worker that reported no result."""
    if b"MemoryError" in stderr or b"out of memory" in stderr or b"bad_alloc" in stderr:
        return "memory"
    if status == 1:
        raise RuntimeError(f"the parser subprocess failed: {stderr.decode(errors='replace')}")
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if sys.platform != "win32" and status in (-signal.SIGPROF, -signal.SIGKILL):
        return "time" if status == -signal.SIGPROF else "memory"
    return "stack"
