"""`rsfront.load`, which compiles a source file on demand to the module that `rsfront compile` would write."""

__lazy_modules__ = ["rsfront.diagnostics.errors"]

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from rsfront.diagnostics.errors import ScriptWarning
from rsfront.driver.module_cache import get_file_module
from rsfront.language import api_levels
from rsfront.language.file_names import is_cu
from rsfront.language.options import Options
from rsfront.language.project_settings import resolve_options
from rsfront.runtime.script.source import execute_module


def load(
    path: str | os.PathLike[str],
    device: str | None = None,
    *,
    bounds: Literal["check", "clamp"] = "check",
    on_message: Callable[[int, bytes], object] | None = None,
    seed: int | None = None,
    target_api: int | None = None,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | Iterable[str] = (),
    debug: bool = False,
) -> Any:
    """Compiles the RenderScript or `.cu` file at `path`, unless it is cached, and returns a new instance.

    `device` is "auto", "cpu", "cuda" or "cuda:N". `bounds`, `on_message` and `seed` are those of `Script`.
    `defines` is a mapping, or strings such as "NAME=VALUE". The compile options override `[tool.rsfront]`
    in the nearest pyproject.toml above `path`. Raises CompileError, and issues warnings as ScriptWarning.
    """
    if isinstance(defines, Mapping):
        defines = [_format_define(name, value) for name, value in defines.items()]
    overrides = Options(
        None if target_api is None else api_levels.resolve_level(target_api),
        tuple(map(os.fspath, _as_iterable(include_dirs))),
        tuple(_as_iterable(defines)),
        debug=debug,
    )
    options = resolve_options(path, overrides)
    if is_cu(path):
        if bounds != "check" or on_message or seed is not None:
            raise TypeError(f"bounds, on_message and seed are for RenderScript, but {path} is CUDA C++")
        return load_script_class(Path(path), options)(device)
    return load_script_class(Path(path), options)(device, bounds=bounds, on_message=on_message, seed=seed)


def _format_define(name: str, value: object) -> str:
    return name if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"


def _as_iterable(items: Iterable[Any]) -> Iterable[Any]:
    return [items] if isinstance(items, str | os.PathLike) else items


def load_module_text(path: Path, options: Options) -> str:
    """Returns the generated module for `path`, and issues its warnings, even on a cache hit."""
    generated, ir_module = get_file_module(path, options)
    if ir_module:
        execute_module(generated.text)._source_.reuse_module(ir_module)
    for warning in generated.warnings:
        warnings.warn(warning.rstrip(), ScriptWarning, stacklevel=4)
    return generated.text


def load_script_class(path: Path, options: Options) -> Any:
    """Returns the generated `Script` class for `path`."""
    return execute_module(load_module_text(path, options))
