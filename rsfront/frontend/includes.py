"""Generates forwarding headers, so that clang finds in-memory files under any spelling of their path.

Clang looks up an in-memory file by exact spelling, so `sub/../a.rsh` does not match `a.rsh`.
"""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence

# Matches every string literal, because a macro may expand to a header name.
_HEADER_NAME = re.compile(rb'"([^"\r\n\0]+)"|include\s*<([^>\r\n\0]+)>')


def _find_header_names(data: bytes) -> list[str]:
    return [os.fsdecode(quoted or bracketed) for quoted, bracketed in _HEADER_NAME.findall(data)]


def iterate_lookups(files: Mapping[str, bytes], include_dirs: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each (directory, name) pair that an `#include` in `files` might try."""
    for path, data in files.items():
        for name in dict.fromkeys(_find_header_names(data)):
            for directory in (os.path.dirname(path), *include_dirs):
                yield directory, name


def _format_include(target: str) -> bytes:
    # `#include` has no escape sequences.
    return os.fsencode(f"#include <{target}>\n" if '"' in target else f'#include "{target}"\n')


def forward_unnormalized_paths(files: Mapping[str, bytes], include_dirs: Sequence[str]) -> dict[str, bytes]:
    """A forwarding header for each unnormalized path under which one of `files` is included."""
    headers = {}
    for directory, name in iterate_lookups(files, include_dirs):
        spelling = os.path.join(directory, name)
        target = os.path.normpath(spelling)
        if target != spelling and target in files and not os.path.exists(target):
            headers[spelling] = _format_include(target)
    return headers


def forward_absolute_paths(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """A forwarding header from each absolute name in a bundle to the file with the longest common suffix."""

    def count_common_suffix(path: str, name: str) -> int:
        pairs = zip(reversed(path.split(os.sep)), reversed(os.path.normpath(name).split(os.sep)))
        return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

    headers = {}
    for data in files.values():
        for name in filter(os.path.isabs, _find_header_names(data)):
            score, target = max((count_common_suffix(path, name), path) for path in files)
            if score and name not in files:
                headers[name] = _format_include(target)
    return headers
