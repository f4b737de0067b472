"""Compiles and loads the runtime's own LLVM IR files, and links them to CPython's C API."""

import ctypes
import re
import string
from pathlib import Path

from rsfront.backends.cpu import jit
from rsfront.backends.cpu.target import get_host_target
from rsfront.support import disk_cache


def load_library(*paths: Path, level: int, **constants: object) -> jit.JitLibrary:
    """Concatenates `paths`, substitutes each `$constant`, and compiles at the LLVM optimization `level`."""
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    text = string.Template(text).substitute(constants)
    for symbol in re.findall(r"^declare .*@(Py\w+)", text, re.MULTILINE):
        jit.add_symbol(symbol, ctypes.cast(ctypes.pythonapi[symbol], ctypes.c_void_p).value or 0)
    key = disk_cache.compute_key(text, get_host_target(), jit.get_llvmlite_version())
    library = jit.JitLibrary(
        disk_cache.get_or_create(key, lambda: jit.compile_object(text, get_host_target(), level=level)),
        get_host_target(),
    )
    library.leak_code()
    return library
