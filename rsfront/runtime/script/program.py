"""The compiled variants of an IR module, cached in memory and on disk. A script's instances share them."""

from __future__ import annotations

# Only a cache miss imports the compiler.
__lazy_modules__ = ["rsfront.backends.cuda", "rsfront.driver", "rsfront.ir.module"]

import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import cast

from rsfront.abi import serialization
from rsfront.abi.compiled_code import AccessOrder, CpuCode, CudaCode, KernelInfo
from rsfront.abi.interface import ScriptInterface
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu import jit
from rsfront.backends.cpu.target import CpuTarget
from rsfront.backends.cuda import nvrtc
from rsfront.driver import codegen
from rsfront.ir.module import Module
from rsfront.runtime.device.driver import CudaFunction, Gpu
from rsfront.runtime.script.specialization_policy import LaunchProfile
from rsfront.support import disk_cache
from rsfront.support.fork_safety import compiler_lock
from rsfront.support.recursion_limit import allow_deep_recursion


class LoadedCpuCode:
    """Object code that has been linked into this process."""

    def __init__(self, code: CpuCode, target: CpuTarget) -> None:
        self.code = code
        self._library = jit.JitLibrary(code.binary, target)
        self.entry = self._library.get_function_address("entry")


class LoadedCudaCode:
    """A cubin that has been loaded on one GPU. `function` is None if the launch must run on the host."""

    def __init__(self, code: CudaCode, gpu: Gpu) -> None:
        self.code = code
        self.function: CudaFunction | None = (
            gpu.load_module(code.binary).get_function(code.symbol) if code.binary else None
        )


class CompiledProgram:
    def __init__(
        self,
        cache_key: str,
        build_module: Callable[[bool], Module],
        interface: ScriptInterface | None = None,
        load_cuda_code: Callable[[VariantKey, Gpu], LoadedCudaCode] | None = None,
    ) -> None:
        """`build_module(clamp)` runs only on a cache miss, and `cache_key` must determine its result.

        `interface` and `load_cuda_code`, if provided, replace what the module would be compiled to.
        """
        self.cache_key = cache_key
        self.compile_seconds = 0.0  # including disk cache reads
        self.launch_profiles: dict[VariantKey, LaunchProfile] = defaultdict(LaunchProfile)
        self._build_module, self._load_cuda_code = build_module, load_cuda_code
        self._modules: dict[bool, Module] = {}
        self._effects: dict[VariantKey, KernelInfo] = {}
        self._access_orders: dict[int, AccessOrder] = {}
        self._racing_globals: dict[int, list[tuple[int, int]]] = {}
        self._cpu_code: dict[tuple[VariantKey, bool, CpuTarget], LoadedCpuCode] = {}
        self._cuda_code: dict[tuple[VariantKey, bool, Gpu], LoadedCudaCode] = {}
        if interface:
            self.interface = interface

    def get_module(self, clamp: bool = False) -> Module:
        if clamp not in self._modules:
            self._modules[clamp] = self._build_module(clamp)
        return self._modules[clamp]

    def preload_module(self, module: Module) -> None:
        """Supplies a module that is equivalent to what `build_module` would return."""
        self._modules.setdefault(module.clamp, module)

    def _get_cached[T](self, compute: Callable[[], T], *key_parts: object) -> T:
        start, key = time.perf_counter(), disk_cache.compute_key(self.cache_key, *key_parts)
        if not (data := disk_cache.read_entry(key)):
            with compiler_lock, allow_deep_recursion():
                try:
                    # Another thread may have written the entry while this one waited for the lock.
                    data = disk_cache.get_or_create(key, lambda: serialization.to_bytes(compute()))
                except BaseException:
                    self._modules.clear()  # they memoize functions that may now be incomplete
                    raise
        self.compile_seconds += time.perf_counter() - start
        return cast(T, serialization.from_bytes(data))

    @cached_property
    def interface(self) -> ScriptInterface:
        return self._get_cached(lambda: self.get_module().build_interface())

    def get_effects(self, key: VariantKey) -> KernelInfo:
        if key not in self._effects:
            self._effects[key] = self._get_cached(
                lambda: codegen.analyze_effects(self.get_module(), key), "effects", key
            )
        return self._effects[key]

    def get_access_order(self, slot: int) -> AccessOrder:
        if slot not in self._access_orders:
            key, output = VariantKey("kernel", slot), self.interface.get_kernel(slot).output
            self._access_orders[slot] = self._get_cached(
                lambda: codegen.analyze_access_order(self.get_module(), key, output.size if output else 0),
                "access order",
                slot,
            )
        return self._access_orders[slot]

    def get_racing_globals(self, slot: int) -> list[tuple[int, int]]:
        if slot not in self._racing_globals:
            self._racing_globals[slot] = self._get_cached(
                lambda: codegen.analyze_alias_races(self.get_module(), VariantKey("kernel", slot)),
                "races",
                slot,
            )
        return self._racing_globals[slot]

    def load_for_cpu(self, key: VariantKey, clamp: bool, target: CpuTarget) -> LoadedCpuCode:
        """Returns a variant's loaded code, and compiles it if it is not cached."""
        variant = key, clamp, target
        if variant not in self._cpu_code:
            code = self._get_cached(
                lambda: codegen.compile_for_cpu(self.get_module(clamp), key, target),
                variant,
                jit.get_llvmlite_version(),
            )
            self._cpu_code.setdefault(variant, LoadedCpuCode(code, target))
        return self._cpu_code[variant]

    def load_for_cuda(self, key: VariantKey, clamp: bool, gpu: Gpu) -> LoadedCudaCode:
        """Returns a variant's loaded code, and compiles it if it is not cached."""
        variant = key, clamp, gpu
        if variant not in self._cuda_code:
            if self._load_cuda_code:
                loaded = self._load_cuda_code(key, gpu)
            else:
                code = self._get_cached(
                    lambda: codegen.compile_for_cuda(self.get_module(clamp), key, gpu.arch),
                    (key, clamp, gpu.arch, nvrtc.get_version()),
                )
                loaded = LoadedCudaCode(code, gpu)
            self._cuda_code.setdefault(variant, loaded)
        return self._cuda_code[variant]
