"""Reads `[tool.rsfront]` from the nearest pyproject.toml above a script that has that table."""

__lazy_modules__ = ["rsfront.diagnostics.render_text", "tomllib"]

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rsfront.diagnostics.render_text import format_suggestion
from rsfront.errors import SettingsError
from rsfront.language import api_levels
from rsfront.language.options import Options

_SETTING_TYPES = {
    "target-api": int,
    "include-dirs": list,
    "defines": list,
    "warnings": list,
    "silent": bool,
    "allow-rs-prefix": bool,
}
_TYPE_NAMES = {int: "a number", list: "a list of strings", bool: "true or false"}
_DEFAULT_OPTIONS = Options()


def resolve_options(script: str | os.PathLike[str], arguments: Options = _DEFAULT_OPTIONS) -> Options:
    """Return the project's settings for `script`, overridden by `arguments`. Every entry point calls this."""
    settings = _read_settings(script)
    overridden = set(map(_get_macro_name, arguments.defines))
    defines = (define for define in settings.defines if _get_macro_name(define) not in overridden)
    return Options(
        target_api=settings.target_api if arguments.target_api is None else arguments.target_api,
        include_dirs=(*arguments.include_dirs, *settings.include_dirs),
        defines=(*defines, *arguments.defines),
        warnings=(*settings.warnings, *arguments.warnings),
        silent=arguments.silent or settings.silent,
        allow_rs_prefix=arguments.allow_rs_prefix or settings.allow_rs_prefix,
        debug=arguments.debug,
    )


def _get_macro_name(define: str) -> str:
    return re.split("[=(]", define)[0].strip()


def _iterate_ancestors(directory: str) -> Iterator[str]:
    yield directory
    while directory != (directory := os.path.dirname(directory)):
        yield directory


def _list_search_directories(script: str | os.PathLike[str]) -> Iterable[str]:
    """The real directory of `script` and its ancestors, then the lexical ones. `script` is not resolved."""
    parent = os.path.dirname(script)
    lexical, real = os.path.abspath(parent), os.path.realpath(parent)
    if lexical == real:
        return _iterate_ancestors(real)
    # Keep the spelling of `script` where possible, since a bundle's layout depends on common path prefixes.
    spellings = {os.path.realpath(directory): directory for directory in _iterate_ancestors(lexical)}
    real_ancestors = (spellings.get(directory, directory) for directory in _iterate_ancestors(real))
    return dict.fromkeys([*real_ancestors, *_iterate_ancestors(lexical)])


def _normalize_path(path: Path) -> str:
    """Like `normpath`, except that `..` after a symbolic link is the parent of the link's target."""
    normalized = os.path.normpath(path)
    if normalized != str(path) and (real := os.path.realpath(path)) != os.path.realpath(normalized):
        return real
    return normalized


def _read_settings(script: str | os.PathLike[str]) -> Options:
    for directory in _list_search_directories(script):
        if not os.path.isfile(path := os.path.join(directory, "pyproject.toml")):
            continue
        display_path = Path(path if os.path.isabs(script) else os.path.relpath(path))
        try:
            if (table := _parse_table(Path(path).read_bytes())) is not None:
                return _parse_options(table, display_path.parent)
        except OSError as error:
            raise SettingsError(f"{display_path}: {error.strerror}") from None
        except UnicodeDecodeError as error:
            raise SettingsError(f"{display_path}: TOML must be saved as UTF-8 ({error})") from None
        except ValueError as error:
            raise SettingsError(f"{display_path}: {error}") from None
    return Options()


def _parse_table(data: bytes) -> Any:
    # Skip parsing if the file never mentions rsfront. NULs are removed so that UTF-16 is reported too.
    if b"rsfront" not in data.replace(b"\0", b""):
        return None
    tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    return tools.get("rsfront") if isinstance(tools, dict) else None


def _parse_options(table: Any, directory: Path) -> Options:
    if not isinstance(table, dict):
        raise ValueError(f"`tool.rsfront` must be a table, not {table!r}")
    for key, value in table.items():
        if key not in _SETTING_TYPES:
            raise ValueError(f"[tool.rsfront] has no setting `{key}`{format_suggestion(key, _SETTING_TYPES)}")
        if type(value) is not _SETTING_TYPES[key] or (type(value) is list and set(map(type, value)) - {str}):
            raise ValueError(f"`{key}` must be {_TYPE_NAMES[_SETTING_TYPES[key]]}, not {value!r}")
    return Options(
        target_api=api_levels.resolve_level(table["target-api"]) if "target-api" in table else None,
        include_dirs=tuple(_normalize_path(directory / name) for name in table.get("include-dirs", ())),
        defines=tuple(table.get("defines", ())),
        warnings=tuple(name.removeprefix("-W") for name in table.get("warnings", ())),
        silent=table.get("silent", False),
        allow_rs_prefix=table.get("allow-rs-prefix", False),
    )
