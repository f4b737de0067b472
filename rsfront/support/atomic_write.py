"""Writes files so that a failure leaves the previous content."""

__lazy_modules__ = ["shutil"]

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STANDARD_DESCRIPTORS = (1, 2)
_MAX_PREFIX_BYTES = 200  # keeps a temporary file's name under the usual limit of 255 bytes


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Atomically replace the directory entry `path` with a new file."""
    with _replace_atomically(path, mode) as temporary_path:
        temporary_path.write_bytes(data)


def require_writable(path: Path) -> None:
    """Raise OSError if `path` is a directory or a read-only file. Read-only applies to root too."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "the file is read-only", os.fspath(path))


def write_user_file(path: Path, data: bytes) -> None:
    """Set the content of `path`, keeping its mode, owner, extended attributes and links."""
    require_writable(path)
    try:
        status = path.stat()
    except FileNotFoundError:
        write_atomically(path.resolve(), data)
        return
    if descriptor := _find_standard_descriptor(status):
        # Reopening a redirected /dev/stdout would ignore its offset and append mode.
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(data)
    elif not stat.S_ISREG(status.st_mode):
        path.write_bytes(data)
    elif status.st_nlink != 1 or not _replace_with_metadata(path.resolve(), data, status):
        _overwrite_in_place(path, data)


def _find_standard_descriptor(status: os.stat_result) -> int | None:
    for descriptor in _STANDARD_DESCRIPTORS:
        with suppress(OSError):  # the descriptor may be closed
            if os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _replace_atomically(path: Path, mode: int) -> Iterator[Path]:
    """Yield an empty temporary file, which is renamed to `path` if the block succeeds."""
    prefix = os.fsencode(path.name)[:_MAX_PREFIX_BYTES].decode(errors="ignore")
    temporary_path = path.with_name(f".{prefix}.{os.urandom(6).hex()}")
    try:
        temporary_path.touch(mode, exist_ok=False)
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _replace_with_metadata(path: Path, data: bytes, status: os.stat_result) -> bool:
    """Return False if a rename is impossible: another owner, a read-only directory or a bind mount."""
    try:
        with _replace_atomically(path, 0o600) as temporary_path, temporary_path.open("wb") as file:
            if os.name != "nt":
                os.chown(temporary_path, status.st_uid, status.st_gid)
            shutil.copystat(path, temporary_path)  # before the write, which sets the modification time
            file.write(data)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS):
            raise
        return False
    return True


def _overwrite_in_place(path: Path, data: bytes) -> None:
    """Extend the file first, so that a full disk is detected before any existing byte changes."""
    old_size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(data[old_size:])
    except BaseException:
        os.truncate(path, old_size)
        raise
    with path.open("r+b") as file:
        file.write(data[:old_size])
        file.truncate(len(data))
