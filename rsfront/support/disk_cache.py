"""A disk cache keyed by the hash of each entry's inputs, so it needs no locks. It is safe to delete.

Entries hold executable code, so one is used only if its digest matches and no other user can write it.
"""

__lazy_modules__ = ["platformdirs", "rsfront.support.atomic_write"]

import contextlib
import functools
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from rsfront.support.atomic_write import write_atomically
from rsfront.version import VERSION

MAX_SIZE_BYTES = 256 << 20

_DIGEST_SIZE = hashlib.sha256().digest_size
_BLOCK_BYTES = 4096  # the minimum disk usage of a file
_EVICTIONS_PER_FILL = 32  # on average, while `MAX_SIZE_BYTES` are written
_TOUCH_INTERVAL_SECONDS = 3600
# The directory may hold unrelated files. This also matches the temporary file of a killed writer.
_CACHE_FILE_NAME = re.compile(r"\.?[0-9a-f]{40}\.(entry|pch)(\.[0-9a-f]{12})?")
_UNHASHED_DIRECTORIES = ("__pycache__", "cli", "lsp")  # these cannot affect a cache entry


def get_directory() -> Path:
    """`RSFRONT_CACHE_DIR`, or else the platform's cache directory for this user."""
    if directory := os.environ.get("RSFRONT_CACHE_DIR"):
        return Path(directory)
    return platformdirs.user_cache_path("rsfront")


def _list_file_stamps(root: str) -> Iterator[str]:
    for entry in os.scandir(root):
        if entry.name in _UNHASHED_DIRECTORIES or entry.name[0] == ".":
            continue
        if entry.is_dir():
            yield from _list_file_stamps(entry.path)
        else:
            status = entry.stat()
            yield f"{entry.name} {status.st_size} {status.st_mtime_ns}"


@functools.cache
def _hash_installation() -> bytes:
    """Hash the size and modification time of each package file, so that an edit invalidates all entries."""
    package = Path(__file__).parents[1]
    # The templates are inside an installed package, but beside that of a checkout.
    roots = [package] if (package / "templates").is_dir() else [package, package.with_name("templates")]
    stamps = sorted(stamp for root in roots for stamp in _list_file_stamps(str(root)))
    return hashlib.sha256(repr((VERSION, stamps)).encode()).digest()


def compute_key(*parts: object) -> str:
    """Hash everything that an entry depends on. Each part's repr must be the same in every process."""
    return hashlib.sha256(_hash_installation() + repr(parts).encode()).hexdigest()[:40]


def _hash_entry(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def read_private_file(path: Path) -> bytes:
    """Read a cache file and mark it as recently used. Raise OSError if another user can write it."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
            raise PermissionError(f"cache file {path} is writable by another user")
        if time.time() - status.st_mtime > _TOUCH_INTERVAL_SECONDS:
            with contextlib.suppress(OSError):
                os.utime(path)
        return file.read()


def read_entry(key: str) -> bytes | None:
    """The entry's data, or None if it is missing, corrupt or writable by another user."""
    try:
        stored = read_private_file(get_directory() / f"{key}.entry")
    except OSError:
        return None
    digest, data = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    return data if _hash_entry(key, data) == digest else None


def write_entry(key: str, data: bytes) -> None:
    """Store an entry. I/O errors are ignored, since they only cause a later cache miss."""
    digest = _hash_entry(key, data)
    with contextlib.suppress(OSError):
        get_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(get_directory() / f"{key}.entry", digest + data, mode=0o600)
    # Listing the directory is slow, so evict at random, with a probability proportional to the entry's size.
    if int.from_bytes(digest) % (MAX_SIZE_BYTES // _EVICTIONS_PER_FILL) < len(data) + _BLOCK_BYTES:
        evict_entries()


def evict_entries() -> None:
    """Delete the least recently used entries until the cache is at most three quarters full."""
    files = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(get_directory()):
            with contextlib.suppress(OSError):
                if _CACHE_FILE_NAME.fullmatch(entry.name):
                    status = entry.stat()
                    files.append((status.st_mtime_ns, status.st_size + _BLOCK_BYTES, entry.path))
    remaining_bytes = MAX_SIZE_BYTES * 3 // 4
    for _, size, path in sorted(files, reverse=True):
        remaining_bytes -= size
        if remaining_bytes < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)


def get_or_create(key: str, create: Callable[[], bytes]) -> bytes:
    """The data stored under `key`. On a miss, call `create` and store its result."""
    data = read_entry(key)
    if data is None:
        data = create()
        write_entry(key, data)
    return data
