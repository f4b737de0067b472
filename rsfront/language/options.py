"""Compiler options. Generated modules and pickles depend on the field names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    target_api: int | None = None  # None: the newest level that has every builtin that the script calls
    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()  # NAME or NAME=VALUE
    warnings: tuple[str, ...] = ()  # the text after each -W, in order: "all", "error", "no-double"
    silent: bool = False  # -w
    allow_rs_prefix: bool = False
    debug: bool = False  # -g: GPU code has line information for the script
