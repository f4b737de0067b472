"""Checks on a command's output paths, made before it writes any of them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rsfront.cli.reporting import CommandError
from rsfront.support.atomic_write import require_writable


def get_file_identity(path: Path) -> object:
    """A key that is equal for all paths to one file, which need not exist yet."""
    if path.exists():
        return (status := path.stat()).st_dev, status.st_ino
    # Names that differ only in case are one file on macOS and Windows.
    return os.path.realpath(path).casefold()


def find_collision[Source](outputs: Iterable[tuple[Source, Path]]) -> tuple[Source, Source, Path] | None:
    """Two sources whose output paths are one file, and the second path."""
    sources: dict[object, Source] = {}
    for source, path in outputs:
        if (other := sources.setdefault(get_file_identity(path), source)) != source:
            return other, source, path
    return None


def reject_overwrite(paths: Sequence[Path], reason: str) -> None:
    if paths:
        raise CommandError(
            *(f"{path} {reason}" for path in paths),
            "Nothing was written. Choose another output directory, or pass --force to overwrite.",
        )


def require_writable_outputs(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            require_writable(path)
        except OSError as error:
            raise CommandError(f"cannot write {path}: {error.strerror}") from None
