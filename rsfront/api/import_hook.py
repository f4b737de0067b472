"""A meta path finder that compiles `blur.rs` for `import blur_rs`, as `rsfront compile` would."""

__lazy_modules__ = [
    "rsfront.api.loader",
    "rsfront.diagnostics.errors",
    "rsfront.driver.module_cache",
    "rsfront.runtime.script.source",
]

import contextlib
import importlib.abc
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from rsfront.api.loader import load_module_text
from rsfront.diagnostics.errors import CompileError
from rsfront.driver.module_cache import get_file_module
from rsfront.language.file_names import SUFFIXES, to_module_name
from rsfront.language.options import Options
from rsfront.language.project_settings import resolve_options
from rsfront.runtime.script.source import Source, execute_module

_GENERATED_MARKER = "\nWritten by `rsfront compile`."


def _find_script(name: str, directories: Iterable[str]) -> Path | None:
    stem, _, suffix = name.rpartition("_")
    if not stem or f".{suffix}" not in SUFFIXES:
        return None
    for directory in map(os.path.realpath, directories):
        with contextlib.suppress(OSError):
            # The directory is listed, because `my-blur.rs` also maps to `my_blur_rs`.
            for file in sorted(
                Path(directory).glob(f"*.{suffix}"), key=lambda file: (file.stem != stem, file)
            ):
                if to_module_name(file.name) == name and file.is_file():
                    return file
    return None


def _find_verified_script(spec: ModuleSpec) -> Path | None:
    """Returns the script beside the generated module `spec`, or None if `spec` is to be imported itself.

    Raises ImportError unless both are the same program. A module does not record which options were flags,
    so after any difference the script might lack a flag, and the module might be stale.
    """
    if not isinstance(spec.loader, SourceFileLoader):
        return None
    script = _find_script(spec.name.rpartition(".")[2], [os.path.dirname(spec.loader.path)])
    if script is None or _GENERATED_MARKER not in (text := spec.loader.get_source(spec.name) or ""):
        return None
    mismatch = ImportError(
        f"{spec.origin} is stale, or was compiled with flags: its source, headers or options differ from "
        f"those of {script.name} under [tool.rsfront]; move any flags to [tool.rsfront], then compile the "
        "module again or delete it",
        name=spec.name,
        path=spec.origin,
    )
    source: Source = execute_module(text)._source_
    try:
        generated, _ = get_file_module(script, resolve_options(script, Options(debug=source.options.debug)))
    except CompileError as error:
        raise mismatch from error
    if source.to_keywords() != execute_module(generated.text)._source_.to_keywords():
        raise mismatch
    return None if source.options.debug else script  # no setting reproduces `-g`


class _ScriptImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        script = _find_script(fullname.rpartition(".")[2], sys.path if path is None else path)
        if script and (spec := PathFinder.find_spec(fullname, path)):
            script = _find_verified_script(spec)
        if script is None:
            return None
        spec = ModuleSpec(fullname, self, origin=str(script))
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__file__
        script = Path(module.__file__)
        text = load_module_text(script, resolve_options(script))
        exec(compile(text, f"<module for {script}>", "exec", dont_inherit=True), vars(module))


_importer = _ScriptImporter()


def install_import_hook() -> None:
    """Makes `import blur_rs` compile a `blur.rs` on `sys.path`. `importlib.reload` picks up edits.

    A Python module of the same name takes precedence, but a generated one beside its script must match it.
    """
    if _importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer)
