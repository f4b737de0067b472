"""The compiled code of one `.cu` file, cached in memory and on disk. The file's instances share it."""

# Only a cache miss imports the compiler.
__lazy_modules__ = ["rsfront.driver.cu"]

from collections.abc import Callable
from typing import Any, cast

from rsfront.abi import cu_interface, serialization
from rsfront.abi.compiled_code import CudaCode
from rsfront.abi.interface import ScriptInterface
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cuda import cu_compiler
from rsfront.driver.cu import codegen
from rsfront.language.cuda_toolkit import DEFAULT_ARCH, get_header_versions
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.support import disk_cache
from rsfront.support.fork_safety import compiler_lock
from rsfront.support.recursion_limit import allow_deep_recursion


class CuProgram:
    def __init__(self, bundle: SourceBundle, options: Options) -> None:
        self.bundle = bundle
        self.options = options
        self.cache_key = disk_cache.compute_key(bundle, options)
        self._results: dict[tuple[object, ...], Any] = {}

    def _get_cached[T](self, compute: Callable[[], T], *key_parts: object, uses_nvrtc: bool = True) -> T:
        def serialize_result() -> bytes:
            with compiler_lock, allow_deep_recursion():
                return serialization.to_bytes(compute())

        if key_parts not in self._results:
            toolchain = cu_compiler.get_toolchain_versions() if uses_nvrtc else get_header_versions()
            data = disk_cache.get_or_create(
                disk_cache.compute_key(self.cache_key, key_parts, toolchain), serialize_result
            )
            self._results.setdefault(key_parts, serialization.from_bytes(data))
        return cast(T, self._results[key_parts])

    @property
    def exports(self) -> cu_interface.CuExports:
        """The exports for the default architecture, which the generated module describes."""
        return self._get_cached(
            lambda: codegen.parse_bundle(self.bundle, self.options, DEFAULT_ARCH).exports,
            "exports",
            uses_nvrtc=False,
        )

    def get_image(self, arch: str, instantiation: str = "") -> cu_compiler.CuImage:
        """Returns the code of the whole file, or of one template instantiation."""
        return self._get_cached(
            lambda: codegen.compile_image(self.bundle, self.options, arch, instantiation),
            "image",
            arch,
            instantiation,
        )

    def get_foreach_interface(self, arch: str) -> ScriptInterface:
        return self._get_cached(
            lambda: codegen.build_foreach_interface(self.bundle, self.options, arch), "interface", arch
        )

    def get_foreach_code(self, arch: str, key: VariantKey) -> tuple[CudaCode, dict[str, str]]:
        """Returns a foreach function's wrapper kernel, and the symbols of the variables in its module."""
        return self._get_cached(
            lambda: codegen.compile_foreach(self.bundle, self.options, arch, key), "foreach", arch, key
        )
