"""The inputs of a parse: the main file, in-memory files and include directories, from disk or a bundle."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from rsfront.language import limits
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle

_BUNDLE_DIRECTORY = os.path.abspath("/rsfront-bundle")


class SourceInputs(NamedTuple):
    """Where clang finds a source file and its includes. Paths are absolute and normalized."""

    main: str
    files: dict[str, bytes]  # in-memory files, which override the disk
    include_dirs: list[str]
    get_display_name: Callable[[str], str]  # maps clang's name for a file to the name in diagnostics


def read_source(path: Path) -> bytes:
    """Read at most one byte more than the source size limit, which is enough to detect an oversized file."""
    with path.open("rb") as file:
        return file.read(limits.MAX_SOURCE_BYTES + 1)


def load_inputs(path: Path, options: Options, contents: Mapping[Path, bytes]) -> SourceInputs:
    """Read `path`, unless `contents` holds it. Display names keep the directory spellings of the user."""
    main = os.path.abspath(path)
    files = {os.path.abspath(name): data for name, data in contents.items()}
    if main not in files:
        files[main] = read_source(path)
    include_dirs = {os.path.abspath(directory): directory for directory in options.include_dirs}
    spellings = {os.path.dirname(main): os.path.dirname(path)} | include_dirs

    def get_display_name(name: str) -> str:
        if name == main:
            return str(path)
        for directory in sorted(spellings, key=len, reverse=True):
            if name.startswith(prefix := os.path.join(directory, "")):
                return os.path.normpath(os.path.join(spellings[directory], name.removeprefix(prefix)))
        return os.path.normpath(name)

    return SourceInputs(main, files, list(include_dirs), get_display_name)


def load_bundle_inputs(bundle: SourceBundle) -> SourceInputs:
    """Map `bundle` into a virtual directory. Display names are the names in the bundle."""

    def to_path(name: str) -> str:
        return os.path.normpath(os.path.join(_BUNDLE_DIRECTORY, name))

    names = {to_path(name): name for name in bundle.files}
    files = {path: bundle.files[name] for path, name in names.items()}
    include_dirs = [to_path(name) for name in bundle.include_dirs]
    return SourceInputs(
        to_path(bundle.main), files, include_dirs, lambda name: names.get(to_path(name), name)
    )


def format_define(define: str) -> bytes:
    """The `#define` for a `-D` argument. Clang's own flag would precede the prelude, and could alter it."""
    name, equals, value = re.split("[\r\n]", define)[0].partition("=")
    return os.fsencode(f"#define {name} {value if equals else 1}\n\n")
