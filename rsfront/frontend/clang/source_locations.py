"""Maps clang's source locations to spans in user files."""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref

from rsfront.diagnostics.diagnostic import SourceFile, Span
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.translation_unit import ClangAst
from rsfront.frontend.lexer import find_token_end

IN_MACRO = 1 << 31  # set in the raw location of a token from a macro expansion
BUILTIN = SourceFile("<builtin>", b"")  # represents the prelude, system headers and the command line


class SourceManager:
    """Resolves raw locations. A macro argument maps to its own text, and a macro body to the expansion."""

    def __init__(self, ast: ClangAst, open_file: Callable[[str, bytes], SourceFile]) -> None:
        """`open_file` receives clang's name for a file and its content, and may return `BUILTIN`."""
        self.ast = ast
        self._open_file = open_file
        self._files: dict[int | None, SourceFile] = {None: BUILTIN}
        extent = clang.getCursorExtent(clang.getTranslationUnitCursor(ast.handle))
        self._context = extent.sources, extent.language
        # A one-entry cache: the last file resolved, and its range of raw locations. Most lookups hit it.
        self._cached_file, self._cached_start, self._cached_end = BUILTIN, 0, -1

    def list_files(self) -> dict[int, SourceFile]:
        """Every file that clang read, in order, keyed by its `CXFile` handle."""
        handles: list[int] = []
        clang.run_visitor(clang.getInclusions, self.ast.handle, lambda file, *_: handles.append(file))
        return {handle: self.get_file(handle) for handle in handles}

    def list_user_files(self) -> list[SourceFile]:
        """The user files that clang read, in order."""
        return [file for file in dict.fromkeys(self.list_files().values()) if file is not BUILTIN]

    def get_file(self, handle: int | None) -> SourceFile:
        if handle not in self._files:
            size = ctypes.c_size_t()
            contents = clang.getFileContents(self.ast.handle, handle, byref(size))
            name = os.fsdecode(clang.take_bytes(clang.getFileName(handle)))
            self._files[handle] = self._open_file(name, ctypes.string_at(contents or 0, size.value))
        return self._files[handle]

    def resolve_location(self, raw_location: int) -> tuple[SourceFile, int]:
        """The file and byte offset of a raw location."""
        if self._cached_start <= raw_location <= self._cached_end:
            return self._cached_file, raw_location - self._cached_start
        handle, offset = ctypes.c_void_p(), ctypes.c_uint()
        clang.getFileLocation(
            clang.Location(*self._context, raw_location), byref(handle), None, None, byref(offset)
        )
        file = self.get_file(handle.value)
        if file is BUILTIN:
            return BUILTIN, 0
        if raw_location < IN_MACRO:
            self._cached_file, self._cached_start = file, raw_location - offset.value
            self._cached_end = self._cached_start + len(file.data)
        return file, offset.value

    def get_line(self, raw_location: int) -> int:
        """The line number, even for a location outside user files."""
        line = ctypes.c_uint()
        clang.getFileLocation(clang.Location(*self._context, raw_location), None, byref(line), None, None)
        return line.value

    def resolve_range(self, raw_start: int, raw_end: int) -> Span:
        file, start = self.resolve_location(raw_start)
        end_file, end = self.resolve_location(raw_end)
        if end_file is file and end > start:
            return Span(file, start, end)
        return self.get_token_span(raw_start)  # a macro reordered its arguments

    def get_extent(self, cursor: Cursor) -> Span:
        extent = clang.getCursorExtent(cursor)
        start, end, file_start = extent.start, extent.end, self._cached_start
        if file_start <= start <= end <= self._cached_end:
            return _new_span(Span, (self._cached_file, start - file_start, end - file_start))
        return self.resolve_range(start, end)

    def get_token_span(self, raw_location: int) -> Span:
        """The span of the token that the file has at `raw_location`."""
        file, start = self.resolve_location(raw_location)
        return Span(file, start, find_token_end(file.data, start))

    def get_name_span(self, declaration: Cursor) -> Span:
        return self.get_token_span(clang.getCursorLocation(declaration).raw)


_new_span = tuple.__new__  # skips a Python-level constructor
