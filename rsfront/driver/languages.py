"""One interface to both source languages, RenderScript and CUDA C++, selected by the file's suffix."""

from __future__ import annotations

# A `load` that hits the cache imports this module, and no part of the compiler.
__lazy_modules__ = [
    "rsfront.driver.check",
    "rsfront.driver.compile",
    "rsfront.driver.cu.check",
    "rsfront.driver.lints.pipeline",
    "rsfront.ir.module",
    "rsfront.language.cuda_toolkit",
]

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Protocol

from rsfront.driver.check import CheckResult, check_script
from rsfront.driver.compile import generate_python_module
from rsfront.driver.cu.check import check_cu_file, generate_cu_module
from rsfront.driver.lints.pipeline import run_ir_lints
from rsfront.ir.module import Module
from rsfront.language.cuda_toolkit import DEFAULT_ARCH, get_header_versions
from rsfront.language.file_names import is_cu
from rsfront.language.options import Options

type FileContents = Mapping[Path, bytes]


class SourceLanguage(Protocol):
    def check_file(
        self, path: str | PathLike[str], options: Options, contents: FileContents, arch: str | None = None
    ) -> CheckResult:
        """Returns all diagnostics. `contents` overrides files, by absolute path; `arch` is for NVRTC."""

    def generate_module(self, result: CheckResult, options: Options) -> tuple[str, Module | None]:
        """Returns the Python module's text, and the IR if there is any. Raises CompileError."""

    def get_toolchain_version(self) -> object:
        """Returns a cache key for the tools outside this package that affect the results."""


class _RenderScript(SourceLanguage):
    def check_file(
        self, path: str | PathLike[str], options: Options, contents: FileContents, arch: str | None = None
    ) -> CheckResult:
        result = check_script(path, options, contents)
        if result.script and not options.silent:
            return result.add_diagnostics(run_ir_lints(result.script), options)
        return result

    def generate_module(self, result: CheckResult, options: Options) -> tuple[str, Module]:
        return generate_python_module(result.require_script(), options)

    def get_toolchain_version(self) -> None:
        return None


class _CudaCpp(SourceLanguage):
    def check_file(
        self, path: str | PathLike[str], options: Options, contents: FileContents, arch: str | None = None
    ) -> CheckResult:
        return check_cu_file(path, options, contents, arch or DEFAULT_ARCH)

    def generate_module(self, result: CheckResult, options: Options) -> tuple[str, None]:
        return generate_cu_module(result, options), None

    def get_toolchain_version(self) -> object:
        return get_header_versions()


def select_language(path: str | PathLike[str]) -> SourceLanguage:
    return _CudaCpp() if is_cu(path) else _RenderScript()
