"""Conservative bound on macro expansion, computed without preprocessing.

A source over the bound is first parsed in a resource-limited subprocess; nearly all scripts are under it.
Any construct that cannot be bounded counts as over, which costs only time.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from rsfront.frontend.lexer import split_tokens, strip_comments

# Set in a worker that its parent restarts after a crash or a timeout, and so needs no isolated parse.
is_supervised_worker = ContextVar("expendable", default=False)

_MAX_BYTES = 200_000
_MAX_TOKENS = 25_000  # too few to overflow clang's stack, however they nest
_MAX_STATEMENT_TOKENS = 1500  # clang's time on a chain of operators is at least quadratic
_MAX_INCLUDES = 50
_MAX_MACRO_DEPTH = 20
_MAX_RECORDS = 3  # nested records can grow exponentially

_DIRECTIVE = re.compile(rb"^[^\w\n#;]*+#\s*?(\w+|$)(.*)", re.MULTILINE)
_DEFINITION = re.compile(rb"\s*(\w+)(?:\(([\w\s,]*)\)|(?![^\s]))(.*)")
_RECORD = re.compile(rb"(?:struct|union)\b[^;{=,]{0,200}+\{")
_HEADER = re.compile(rb'\s*(?:"([^"\0]+)"|<([^>\0]+)>)\s*')
# Constructs in which a few tokens can produce a huge type, object or computation, or open a file.
_UNBOUNDED_CONSTRUCT = re.compile(
    rb"\#\#|%:|\?\s*:|[{,]\s*(?:\[|\.\s*[A-Za-z_])|typedef[^;{(]{0,200}+\("
    rb"|_(?:_builtin|_has_|_typeof|_auto_type|Pragma|BitInt|ExtInt)|vector_(?:type|size)"
    rb"|pragma\s+(?:clang|GCC|push_macro)"
    rb"""|'(?<=[\da-fA-F]')\w|R"\w*+\("""  # C++ digit separators and raw strings, which the C lexer misreads
)


class _OverLimitError(Exception):
    pass


class _MacroDefinition(NamedTuple):
    parameters: list[bytes] | None  # None for an object-like macro
    body: list[bytes]


def is_within_complexity_limit(
    root_paths: Sequence[str], files: Mapping[str, bytes], include_dirs: Sequence[str]
) -> bool:
    """Estimate the concatenation of `root_paths`. `files` override the disk, by absolute path."""
    estimator = _ExpansionEstimator(files, include_dirs)
    try:
        for root in root_paths:
            estimator.scan_file(root)
        return sum(estimator.estimate_expansion(tokens)[0] for tokens in estimator.token_lists) <= _MAX_TOKENS
    except (_OverLimitError, OSError):
        return False


class _ExpansionEstimator:
    """Scans every `#if` branch, and every file that an `#include` might resolve to."""

    def __init__(self, files: Mapping[str, bytes], include_dirs: Sequence[str]) -> None:
        self.token_lists: list[list[bytes]] = []
        self._files, self._include_dirs = files, include_dirs
        self._macros: dict[bytes, list[_MacroDefinition]] = defaultdict(list)
        self._macro_sizes: dict[bytes, tuple[int, int]] = {}
        self._byte_count = self._include_count = self._record_count = self._depth = 0

    def scan_file(self, path: str) -> None:
        data = self._read_file(path)
        self._byte_count += len(data)
        self._include_count += 1
        if self._byte_count > _MAX_BYTES or self._include_count > _MAX_INCLUDES:
            raise _OverLimitError
        data = strip_comments(data)
        self._record_count += len(_RECORD.findall(data))
        if self._record_count > _MAX_RECORDS or _UNBOUNDED_CONSTRUCT.search(data):
            raise _OverLimitError
        code = []
        for line in data.splitlines():
            if b"#" in line and (directive := _DIRECTIVE.match(line)):
                self._scan_directive(path, directive[1], directive[2])
            else:
                code.append(line)
        self.token_lists.append(split_tokens(b"\n".join(code)))

    def _read_file(self, path: str) -> bytes:
        if path in self._files:
            return self._files[path]
        if not os.path.isfile(path):
            raise _OverLimitError
        with open(path, "rb") as file:
            return file.read(_MAX_BYTES + 1)

    def _scan_directive(self, path: str, keyword: bytes, operand: bytes) -> None:
        if keyword == b"define" and (match := _DEFINITION.fullmatch(operand)):
            parameters = None if match[2] is None else split_tokens(match[2].replace(b",", b" "))
            self._macros[match[1]].append(_MacroDefinition(parameters, split_tokens(match[3])))
        elif keyword == b"include" and (match := _HEADER.fullmatch(operand)):
            name = os.fsdecode(match[1] or match[2])
            directories = (os.path.dirname(path), *self._include_dirs)
            for header in dict.fromkeys(os.path.join(directory, name) for directory in directories):
                if header in self._files or os.path.exists(header):
                    self.scan_file(header)
        elif keyword in (b"if", b"elif", b"line", b"pragma"):
            self.token_lists.append(split_tokens(operand))
        elif keyword not in (b"ifdef", b"ifndef", b"else", b"endif", b"undef", b"error", b"warning"):
            raise _OverLimitError

    def estimate_expansion(self, tokens: list[bytes], parameters: Collection[bytes] = ()) -> tuple[int, int]:
        """Upper bounds on the expanded token count, and on the uses of `parameters` in it."""
        size = uses = statement_start = 0
        copies = [1]  # how often a token is duplicated, at each parenthesis depth
        repeats = 0  # how often the macro just named duplicates its arguments
        for token in tokens:
            size += copies[-1]
            if token == b"(":
                copies.append(copies[-1] * (repeats or 1))
                repeats = 0
            elif repeats or (token == b")" and len(copies) == 1):
                raise _OverLimitError  # a macro's arguments lie outside `tokens`
            elif token == b")":
                copies.pop()
            elif token == b";" and len(copies) == 1:
                statement_start = size
            elif token in parameters:
                uses += copies[-1]
            elif token in self._macros:
                body, repeats = self._estimate_macro(token)
                size += body * copies[-1]
            if size - statement_start > _MAX_STATEMENT_TOKENS:
                raise _OverLimitError
        if repeats or len(copies) > 1:
            raise _OverLimitError
        return size, uses

    def _estimate_macro(self, name: bytes) -> tuple[int, int]:
        """A macro's expanded size, and how often it repeats an argument (0 if it is object-like)."""
        if name not in self._macro_sizes:
            self._depth += 1
            if self._depth > _MAX_MACRO_DEPTH:
                raise _OverLimitError
            size = repeats = 0
            for macro in self._macros[name]:
                body, uses = self.estimate_expansion(macro.body, macro.parameters or ())
                size, repeats = max(size, body), max(repeats, uses, macro.parameters is not None)
            self._macro_sizes[name] = size, repeats
            self._depth -= 1
        return self._macro_sizes[name]
