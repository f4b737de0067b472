"""Runs clang on a file, and owns the memory of the resulting AST."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence

from rsfront.frontend.clang import bindings as clang
from rsfront.support.fork_safety import interpreter_settings_lock

RECORD_MACROS, INCOMPLETE, FOR_SAVING, KEEP_GOING = 0x1, 0x2, 0x10, 0x200  # CXTranslationUnit_Flags
SKIP_BODIES = 0x40

# Clang recurses once per nesting level, and its own threads have only 8 MB of stack.
# So it runs on a thread with a large stack, of which only the touched pages use memory.
os.environ.setdefault("LIBCLANG_NOTHREADS", "1")
_STACK_BYTES = 255 << 20


class NoAstError(Exception):
    """Clang produced no AST."""


def run_on_new_stack(function: Callable[[], None], stack_bytes: int) -> None:
    """Call `function` on a new thread with `stack_bytes` of stack, and wait for it."""
    thread = threading.Thread(target=function, name="rsfront-clang", daemon=True)
    with interpreter_settings_lock:
        previous_size = threading.stack_size(stack_bytes)
        try:
            thread.start()
        finally:
            threading.stack_size(previous_size)
    thread.join()


def marshal_inputs(name: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> tuple[object, ...]:
    """Convert to the five arguments that `parseTranslationUnit` and `indexSourceFile` share."""
    argv = (ctypes.c_char_p * len(arguments))(*map(os.fsencode, arguments))
    unsaved = (clang.UnsavedFile * len(files))(
        *(clang.UnsavedFile(os.fsencode(path), data, len(data)) for path, data in files.items())
    )
    return os.fsencode(name), argv, len(argv), unsaved, len(unsaved)


def _dispose_ast(handle: int, index: int) -> None:
    clang.disposeTranslationUnit(handle)
    clang.disposeIndex(index)


class ClangAst:
    """Cursors, types and locations stay valid until `close`, or until this object is collected."""

    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        files: Mapping[str, bytes],
        flags: int,
        stack_bytes: int = _STACK_BYTES,
    ) -> None:
        """`files` are in-memory files by absolute path, which override the disk."""
        self.handle = 0

        def run_parser() -> None:
            index = clang.createIndex(True, False)  # True: exclude declarations from the PCH
            self.handle = clang.parseTranslationUnit(index, *marshal_inputs(name, arguments, files), flags)
            self._finalizer = weakref.finalize(self, _dispose_ast, self.handle, index)
            self._finalizer.atexit = False

        run_on_new_stack(run_parser, stack_bytes)
        if not self.handle:
            raise NoAstError(name)

    def close(self) -> None:
        self._finalizer()

    def save_pch(self, path: str) -> bool:
        """Write a precompiled header to `path`, and return whether that succeeded."""
        return bool(clang.saveTranslationUnit(self.handle, os.fsencode(path), 0) == 0)

    def get_spelled_token(self, raw_location: int) -> tuple[str, int, int]:
        """The text, raw start and raw end of a token at its spelling location, even in a macro or a paste."""
        tokens, count = ctypes.POINTER(clang.CXToken)(), ctypes.c_uint()
        # `tokenize` takes everything but the raw locations from the translation unit.
        clang.tokenize(
            self.handle,
            clang.Range(0, 0, raw_location, raw_location),
            ctypes.byref(tokens),
            ctypes.byref(count),
        )
        if not count.value:
            return "", 0, 0
        token = tokens[0]
        text = clang.take_text(clang.getTokenSpelling(self.handle, token))
        result = text, token.raw, token.raw + token.length
        clang.disposeTokens(self.handle, tokens, count)
        return result
