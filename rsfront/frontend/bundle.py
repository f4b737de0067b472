"""Packs a parsed script and its includes into a relocatable `Bundle`, which `parse_bundle` reads.

File names keep only as much of the user's directory layout as the `#include` directives need.
"""

import os
from pathlib import PurePath

from rsfront.frontend.includes import iterate_lookups
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.syntax.tree import TranslationUnit


def create_bundle(unit: TranslationUnit, options: Options) -> SourceBundle:
    """`unit` must have been parsed with `options`, in the current working directory."""
    files = {os.path.abspath(file.name): file.data for file in unit.files}
    main_path = next(iter(files))
    include_dirs = list(dict.fromkeys(map(os.path.abspath, options.include_dirs)))

    # A root is a directory whose layout must be preserved, because includes resolve through it.
    roots = [os.path.dirname(main_path)]
    used_dirs = {directory for directory in include_dirs if os.path.join(directory, "rs_core.rsh") in files}
    resolved_paths = {main_path}
    for directory, name in iterate_lookups(files, include_dirs):
        target = os.path.normpath(os.path.join(directory, name))
        if target in files and target != main_path:
            resolved_paths.add(target)
            if not os.path.isabs(name):
                used_dirs.add(directory)
                roots.append(_find_highest_directory(directory, name))
    for path in files:
        if path not in resolved_paths:  # included through a computed name
            used_dirs.update(
                directory for directory in include_dirs if PurePath(path).is_relative_to(directory)
            )
    include_dirs = [directory for directory in include_dirs if directory in used_dirs]
    roots += [*include_dirs, *map(os.path.dirname, files)]

    prefixes = _assign_prefixes(roots, list(files))

    def to_bundle_name(path: str) -> str:
        root = next(root for root in prefixes if PurePath(path).is_relative_to(root))
        return (prefixes[root] / PurePath(path).relative_to(root)).as_posix()

    return SourceBundle(
        to_bundle_name(main_path),
        {to_bundle_name(path): data for path, data in files.items()},
        tuple(map(to_bundle_name, include_dirs)),
    )


def _find_highest_directory(directory: str, name: str) -> str:
    """The highest directory that is visited while resolving `name` from `directory`."""
    parts = PurePath(name).parent.parts
    steps = [os.path.normpath(os.path.join(directory, *parts[:count])) for count in range(len(parts) + 1)]
    return os.path.commonpath(steps)


def _assign_prefixes(roots: list[str], files: list[str]) -> dict[str, PurePath]:
    """Map each outermost root to a bundle prefix: empty for the script's, `includeN` for the others."""
    outermost = [
        min((root for root in roots if PurePath(path).is_relative_to(root)), key=len) for path in roots
    ]
    script_root, *other_roots = dict.fromkeys(outermost)
    script_files = [
        PurePath(path).relative_to(script_root)
        for path in files
        if PurePath(path).is_relative_to(script_root)
    ]
    stem = "include"
    while any(path.parts[0].startswith(stem) and len(path.parts) > 1 for path in script_files):
        stem = f"_{stem}"
    return {script_root: PurePath()} | {
        root: PurePath(f"{stem}{number}") for number, root in enumerate(other_roots, 1)
    }
