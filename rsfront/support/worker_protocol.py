"""Calls a function in a worker process, which isolates the parent from crashes and hangs in libclang.

Messages in both directions are length-prefixed pickles on the worker's standard input and output.
The parent's first message is the entry point: a tuple of a module-level function and its arguments.
"""

import os
import pickle
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

HEADER = struct.Struct("<Q")  # the length of the pickle, in bytes
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:-1]; from {__name__} import run_worker; run_worker()"


def build_command(label: str, *interpreter_flags: str) -> list[str]:
    """The command for a worker with this process's import path. `label` identifies it in process lists."""
    import_paths = list(filter(None, sys.path))  # without "", which is the user's working directory
    if (package_parent := str(Path(__file__).parents[2])) not in import_paths:
        import_paths.insert(0, package_parent)
    return [sys.executable, "-P", *interpreter_flags, "-c", _BOOTSTRAP, *import_paths, label]


def encode_message(message: object) -> bytes:
    """Pickle `message` and prefix it with its length."""
    data = pickle.dumps(message)
    return HEADER.pack(len(data)) + data


def write_message(stream: BinaryIO, message: object) -> None:
    stream.write(encode_message(message))
    stream.flush()


def read_messages(stream: BinaryIO) -> Iterator[Any]:
    """Yields each complete message. A sender that was killed may have truncated the last one."""
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        (length,) = HEADER.unpack(header)
        if len(data := stream.read(length)) == length:
            yield pickle.loads(data)


def run_worker() -> None:
    """Calls the entry point as `function(requests, replies, *arguments)`."""
    # A library's output must not corrupt a reply, and `#include "/dev/stdin"` must not consume a request.
    requests, replies = read_messages(os.fdopen(os.dup(0), "rb")), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if entry_point := next(requests, None):
        function, *arguments = entry_point
        function(requests, replies, *arguments)
    os._exit(0)  # finalizing the interpreter would only delay the parent
