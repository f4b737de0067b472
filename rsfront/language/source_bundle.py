"""A script and its included files as self-contained data, which compiles on any machine."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class SourceBundle:
    """File names are relative to one virtual root directory, with `/` as the separator."""

    main: str
    files: Mapping[str, bytes]
    include_dirs: tuple[str, ...] = ()
