"""Generates Python modules on demand, and caches them on disk until a file that they depend on changes."""

from __future__ import annotations

# Only a cache miss needs these.
__lazy_modules__ = [
    "rsfront.diagnostics.diagnostic",
    "rsfront.diagnostics.render_text",
    "rsfront.driver.check",
    "rsfront.driver.compile",
    "rsfront.frontend.header_search",
    "rsfront.ir.module",
]

import contextlib
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rsfront.abi import serialization
from rsfront.diagnostics.diagnostic import SourceFile
from rsfront.diagnostics.render_text import render_diagnostics
from rsfront.driver.check import check_bundle
from rsfront.driver.compile import generate_python_module
from rsfront.driver.languages import FileContents, select_language
from rsfront.frontend.header_search import list_implicit_paths, search_headers
from rsfront.ir.module import Module
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.support import disk_cache
from rsfront.support.fork_safety import compiler_lock


@dataclass(frozen=True)
class GeneratedModule:
    text: str
    warnings: list[str]  # rendered
    digests: dict[str, str | None] | None  # by dependency path; None if the paths cannot be listed


def _hash_file(path: str) -> str | None:
    """Returns None if `path` is not a readable file."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return None


def _hash_dependencies(files: Sequence[SourceFile], options: Options) -> dict[str, str | None] | None:
    """Returns the digest of each path that can affect the program, or None if they cannot be listed."""
    search = search_headers(files, options.include_dirs, options.defines)
    if not search.is_complete:
        return None
    # For the files that were read, hash the bytes that were compiled: the disk may have changed since.
    digests = {os.path.abspath(file.name): hashlib.sha256(file.data).hexdigest() for file in files}
    paths = [*search.paths, *list_implicit_paths(options.include_dirs)]
    return {path: _hash_file(path) for path in paths} | digests


def compile_file(
    path: Path, options: Options, contents: FileContents
) -> tuple[GeneratedModule, Module | None]:
    """Bypasses the cache. Also returns the IR, if there is any. `contents` overrides files on disk."""
    language = select_language(path)
    result = language.check_file(path, options, contents)
    text, ir_module = language.generate_module(result, options)
    warnings = [render_diagnostics([diagnostic]) for diagnostic in result.diagnostics]
    return GeneratedModule(text, warnings, _hash_dependencies(result.unit.files, options)), ir_module


def get_file_module(path: Path, options: Options) -> tuple[GeneratedModule, Module | None]:
    """Like `compile_file`, but cached. A cache hit has no IR."""
    key = disk_cache.compute_key(
        "load", os.getcwd(), str(path), options, select_language(path).get_toolchain_version()
    )
    if data := disk_cache.read_entry(key):
        cached = serialization.from_bytes(data)
        if all(_hash_file(dependency) == digest for dependency, digest in cached.digests.items()):
            return cached, None
    with compiler_lock:
        generated, ir_module = compile_file(path, options, {})
    if generated.digests is not None:
        disk_cache.write_entry(key, serialization.to_bytes(generated))
    return generated, ir_module


def get_bundle_module(bundle: SourceBundle, options: Options) -> str:
    """Returns the module text for embedded RenderScript source."""

    def generate_text() -> bytes:
        return generate_python_module(check_bundle(bundle, options).require_script(), options, bundle)[
            0
        ].encode()

    return disk_cache.get_or_create(disk_cache.compute_key("module", bundle, options), generate_text).decode()
