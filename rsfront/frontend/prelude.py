"""Generates the prelude, which every script includes implicitly, and the system headers.

They exist only in memory, under `DIRECTORY`. Each level's prelude is cached as a precompiled header (PCH).
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang.translation_unit import FOR_SAVING, INCOMPLETE, ClangAst
from rsfront.language import builtins, constants
from rsfront.support import disk_cache

DIRECTORY = os.path.abspath("/rsfront-prelude")
PATH = os.path.join(DIRECTORY, "prelude.h")

DIALECT_FLAGS = (
    *("-x", "renderscript", "-std=c99", "-target", "aarch64-none-linux-gnu", "-fsigned-char"),
    *("-nostdinc", "-ffreestanding", "-fno-trigraphs", "-flax-vector-conversions=none"),
    *("-ferror-limit=0", "-fshow-overloads=best", "-fparse-all-comments"),
)

# The headers of all Android versions. They are empty here, since the prelude declares their contents.
_ANDROID_HEADERS = """core allocation allocation_create allocation_data atomic cl convert core_math debug
    element for_each io math matrix mesh object object_info object_types program quaternion sampler time
    types value_types vector_math"""


def _read_header(name: str) -> str:
    return Path(__file__).with_name(name).read_text("ascii")


def _format_enums(enumerations: Iterable[constants.BuiltinEnum], level: int) -> list[str]:
    return [
        f"typedef enum {{ {', '.join(f'{k} = {v}' for k, v in enum.parse_members().items())} }} {enum.name};"
        for enum in enumerations
        if enum.first <= level <= enum.last
    ]


def _format_prototypes(overloads: Iterable[builtins.BuiltinOverload], level: int) -> list[str]:
    lines = []
    for overload in overloads:
        if overload.is_available_at(level):
            deprecated = ", deprecated" if overload.deprecated and level >= overload.deprecated else ""
            parameters = ", ".join(overload.parameters) or "void"
            lines.append(
                f"{overload.result} {overload.name}({parameters}) __attribute__((overloadable{deprecated}));"
            )
    return lines


@functools.cache
def generate_prelude(level: int) -> bytes:
    """The source of the prelude for API `level`."""
    lines = [f"#define RS_VERSION {level}"]
    # Defining their include guards disables copies of Android's headers, which would conflict.
    for name in (*_ANDROID_HEADERS.split(), "graphics"):
        lines += [f"#define RENDERSCRIPT_RS_{name.upper()}_RSH", f"#define __RS_{name.upper()}_RSH__"]
    lines += _format_enums(constants.ENUMERATIONS, level)
    lines.append(_read_header("prelude.h"))
    lines += [f"static const float {name} = {value!r}f;" for name, value in constants.FLOATS.items()]
    lines += _format_prototypes(
        (overload for overload in builtins.list_all_overloads() if overload.group != "graphics"), level
    )
    return "\n".join(lines).encode()


@functools.cache
def generate_headers(level: int) -> dict[str, bytes]:
    """The system headers for API `level`, by absolute path."""
    graphics = ["#pragma once"]
    if level <= constants.LAST_GRAPHICS_LEVEL:
        graphics += [f"__RS_HANDLE({name})" for name in constants.GRAPHICS_HANDLES]
        graphics += _format_enums(constants.GRAPHICS_ENUMERATIONS, level)
        graphics += _format_prototypes(builtins.list_all_overloads("graphics"), level)
    texts = {f"rs_{name}.rsh": "" for name in _ANDROID_HEADERS.split()}
    texts |= {
        "rs_graphics.rsh": "\n".join(graphics),
        "stdbool.h": "",
        "rs_standard.h": _read_header("standard.h"),
    }
    for name in ("stdarg", "stddef", "stdint", "limits", "float"):
        texts[f"{name}.h"] = f'#pragma once\n#define __RS_{name.upper()}\n#include "rs_standard.h"\n'
    return {os.path.join(DIRECTORY, name): text.encode() for name, text in texts.items()}


def _hash_file(path: Path) -> str:
    return hashlib.sha256(disk_cache.read_private_file(path)).hexdigest()[:40]


_verified_pch_paths: dict[tuple[Path, int], Path | None] = {}


def get_pch_path(level: int) -> Path | None:
    """The path of a verified PCH, which is built if necessary, or None if the cache is not writable."""
    directory = disk_cache.get_directory()
    if (directory, level) not in _verified_pch_paths:
        _verified_pch_paths[directory, level] = None
        with contextlib.suppress(OSError):
            _verified_pch_paths[directory, level] = _find_pch(directory, level) or _build_pch(
                directory, level
            )
    return _verified_pch_paths[directory, level]


def invalidate_pch(level: int) -> None:
    """Verify the PCH again on its next use. Call this if clang cannot load it: it may have been evicted."""
    _verified_pch_paths.pop((disk_cache.get_directory(), level), None)


# Clang reads a PCH from disk and does not validate it. So the file is named by its digest,
# which is checked before use, and an ordinary cache entry holds that name.

_PCH_RESERVE_BYTES = 4 << 20


def _compute_cache_key(level: int) -> str:
    return disk_cache.compute_key("prelude", clang.VERSION, level)


def _find_pch(directory: Path, level: int) -> Path | None:
    digest = (disk_cache.read_entry(_compute_cache_key(level)) or b"").decode()
    path = directory / f"{digest}.pch"
    with contextlib.suppress(OSError):
        return path if _hash_file(path) == digest else None
    return None


def _build_pch(directory: Path, level: int) -> Path | None:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary_path = directory / f".{os.urandom(20).hex()}.pch"
    try:
        # Clang aborts the process if a write fails, so check for free disk space first.
        temporary_path.write_bytes(bytes(_PCH_RESERVE_BYTES))
        ast = ClangAst(PATH, DIALECT_FLAGS, {PATH: generate_prelude(level)}, INCOMPLETE | FOR_SAVING)
        if not ast.save_pch(str(temporary_path)):
            return None
        temporary_path.chmod(0o600)
        digest = _hash_file(temporary_path)
        path = temporary_path.replace(directory / f"{digest}.pch")
    finally:
        temporary_path.unlink(missing_ok=True)
    disk_cache.write_entry(_compute_cache_key(level), digest.encode())
    disk_cache.evict_entries()
    return path
