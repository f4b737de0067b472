"""The source that a generated module embeds, and the registry of generated classes."""

from __future__ import annotations

# Only a cache miss imports the compiler.
__lazy_modules__ = ["rsfront.driver.check", "rsfront.driver.lowering", "rsfront.ir.module"]

import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from rsfront.driver.check import check_bundle
from rsfront.driver.lowering import build_script_module
from rsfront.ir.module import Module
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.runtime.script.program import CompiledProgram
from rsfront.support import disk_cache
from rsfront.version import MODULE_FORMAT, VERSION

# The generated class of each RenderScript source in this process, by its program's cache key.
script_classes: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class Source:
    """A script, its includes and its compile options. Generated modules and pickles store the keywords."""

    def __init__(
        self,
        *,
        format: int,
        main: str,
        files: Mapping[str, bytes],
        target_api: int | None = None,
        include_dirs: Sequence[str] = (),
        defines: Sequence[str] = (),
        allow_rs_prefix: bool = False,
        debug: bool = False,
        **unknown_keywords: object,
    ) -> None:
        if format > MODULE_FORMAT or unknown_keywords:
            raise ImportError(
                f"the module for {main} has format {format}, and rsfront {VERSION} reads up to "
                f"{MODULE_FORMAT}; upgrade with: pip install --upgrade rsfront"
            )
        self.bundle = SourceBundle(main, dict(files), tuple(include_dirs))
        self.options = Options(
            target_api, defines=tuple(defines), silent=True, allow_rs_prefix=allow_rs_prefix, debug=debug
        )
        self.program = CompiledProgram(disk_cache.compute_key(self.bundle, self.options), self._build_module)

    def _build_module(self, clamp: bool) -> Module:
        if clamp:
            script = self.program.get_module().script
        else:
            script = check_bundle(self.bundle, self.options).require_script()
        return build_script_module(script, clamp, self.options.debug)

    def reuse_module(self, module: Module) -> None:
        """Takes the IR of the files that were bundled, to avoid a second parse. Renames them to match."""
        for file, name in zip(module.script.unit.files, self.bundle.files, strict=True):
            file.name = name
        self.program.preload_module(module)

    def to_keywords(self) -> dict[str, Any]:
        return {
            "format": MODULE_FORMAT,
            "main": self.bundle.main,
            "files": dict(self.bundle.files),
            "include_dirs": self.bundle.include_dirs,
            "target_api": self.options.target_api,
            "defines": self.options.defines,
            "allow_rs_prefix": self.options.allow_rs_prefix,
            "debug": self.options.debug,
        }


@functools.lru_cache(maxsize=64)
def execute_module(text: str) -> Any:
    """Executes the text of a generated module, and returns its `Script` class."""
    namespace: dict[str, Any] = {"__name__": "rsfront.loaded"}
    exec(compile(text, "<rsfront module>", "exec", dont_inherit=True), namespace)
    return namespace["Script"]
