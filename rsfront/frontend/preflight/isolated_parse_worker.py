"""The worker side of an isolated parse: runs clang under limits on CPU time, memory and stack size.

Each reply is (result, path, offset). A reply with an empty result only reports clang's progress.
"""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, NoReturn

from rsfront.frontend import prelude
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import translation_unit
from rsfront.frontend.clang.translation_unit import KEEP_GOING, ClangAst, NoAstError
from rsfront.language import limits
from rsfront.support.worker_protocol import write_message

if sys.platform != "win32":
    import resource

# Enough for the deepest code that is allowed. An AST that fits here is safe to walk on a default stack.
_STACK_BYTES = 16 << 20


def run_with_limits(
    _requests: object, replies: BinaryIO, function: Callable[..., None], cpu_seconds: int, *arguments: object
) -> None:
    limit_memory(limits.MAX_PARSE_BYTES)
    _limit_cpu_time(cpu_seconds)
    function(replies, *arguments)


def limit_memory(max_bytes: int) -> None:
    """Limit this process's address space, and disable core dumps."""
    if sys.platform != "win32":
        for kind, limit in ((resource.RLIMIT_AS, max_bytes), (resource.RLIMIT_CORE, 0)):
            with contextlib.suppress(ValueError):  # the limit is already lower, or macOS lacks it
                resource.setrlimit(kind, (limit, limit))


def _limit_cpu_time(seconds: int) -> None:
    """Kill this process after `seconds` of CPU time, so that system load does not affect the result."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _get_path(file: int | None) -> str:
    return os.fsdecode(clang.take_bytes(clang.getFileName(file)))


def _report_result(replies: BinaryIO, result: str, location: clang.Location | None = None) -> None:
    file, offset = ctypes.c_void_p(), ctypes.c_uint()
    if location:
        clang.getFileLocation(location, ctypes.byref(file), None, None, ctypes.byref(offset))
    write_message(replies, (result, _get_path(file.value), offset.value))


def _exit_with_result(replies: BinaryIO, result: str, location: clang.Location | None = None) -> NoReturn:
    _report_result(replies, result, location)
    os._exit(0)


def check_limits(replies: BinaryIO, name: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> None:
    """Parse, then check the size of the sources, the AST and the diagnostics. Exits the process."""
    try:
        ast = ClangAst(name, arguments, files, KEEP_GOING, _STACK_BYTES)
    except NoAstError:
        _exit_with_result(replies, "ok")  # clang returned normally, so it is safe in the caller too
    _limit_cpu_time(2 * limits.MAX_PARSE_SECONDS)  # counting nodes has its own time limit
    sizes: dict[str, int] = {}
    node_count = 0

    def visit_include(file: int, stack: Any, depth: int, _data: None) -> None:
        path = _get_path(file)
        if path not in files and not os.path.isfile(path):
            _exit_with_result(replies, "device", stack[0] if depth else None)
        size = ctypes.c_size_t()
        clang.getFileContents(ast.handle, file, ctypes.byref(size))
        sizes[path] = 0 if path.startswith(prelude.DIRECTORY) else size.value
        if sum(sizes.values()) > limits.MAX_SOURCE_BYTES:
            _exit_with_result(replies, "bytes", stack[0] if depth else None)

    def count_node(cursor: clang.Cursor, _parent: clang.Cursor, _data: None) -> int:
        nonlocal node_count
        node_count += 1
        if node_count > limits.MAX_SYNTAX_NODES:
            _exit_with_result(replies, "nodes", clang.getCursorLocation(cursor))
        return clang.RECURSE

    clang.run_visitor(clang.getInclusions, ast.handle, visit_include)
    clang.run_visitor(clang.visitChildren, clang.getTranslationUnitCursor(ast.handle), count_node)
    # Clang finds each diagnostic's column by scanning its line. This result is final if that times out.
    _report_result(replies, "messages")
    _limit_cpu_time(limits.MAX_PARSE_SECONDS)
    clang.getDiagnosticSetFromTU(ast.handle)
    _exit_with_result(replies, "ok")


def trace_declarations(
    replies: BinaryIO, name: str, arguments: Sequence[str], files: Mapping[str, bytes]
) -> None:
    """Parse through clang's indexer, and report the end of each declaration as clang reaches it."""

    def report_declaration(_data: None, declaration: Any) -> None:
        extent = clang.getCursorExtent(declaration.contents.cursor)
        _report_result(replies, "", clang.Location(extent.sources, extent.language, extent.end))

    def report_include(_data: None, include: Any) -> None:
        _report_result(replies, "", clang.getIndexedLocation(include.contents.hash_sign))
        write_message(replies, ("", _get_path(include.contents.file), 0))

    callbacks = clang.IndexerCallbacks(
        included=clang.IncludeCallback(report_include), declared=clang.DeclarationCallback(report_declaration)
    )

    def run_indexer() -> None:
        action = clang.createIndexAction(clang.createIndex(True, False))
        listeners = ctypes.byref(callbacks), ctypes.sizeof(callbacks)
        inputs = translation_unit.marshal_inputs(name, arguments, files)
        clang.indexSourceFile(action, None, *listeners, 0, *inputs, None, KEEP_GOING)

    translation_unit.run_on_new_stack(run_indexer, _STACK_BYTES)
