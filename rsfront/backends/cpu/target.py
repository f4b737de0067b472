"""Describes the target processor, and selects it from the host and RSFRONT_CPU."""

__lazy_modules__ = ["llvmlite.binding"]

import functools
import os
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from rsfront.errors import DeviceError


class TargetError(DeviceError, ValueError):
    """RSFRONT_CPU has a value that this processor cannot run."""


@dataclass(frozen=True)
class CpuTarget:
    """An LLVM triple, CPU name and feature string."""

    triple: str
    cpu: str
    features: str
    is_optimized: bool = True  # False: one lane, and no optional passes

    def has_feature(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @functools.cached_property
    def has_masks(self) -> bool:
        """Whether the target has masked stores of all sizes, and 32-bit scatters."""
        return self.has_feature("avx512bw")

    @functools.cached_property
    def has_gather(self) -> bool:
        return self.has_feature("avx2")

    @property
    def width(self) -> int:
        """32-bit lanes in a register."""
        return 16 if self.has_masks else 8 if self.has_gather else 4

    @property
    def preserving_convention(self) -> tuple[str, str]:
        """The convention and the attribute of a call in which the callee saves the vector registers."""
        return (
            ("", '"no_caller_saved_registers"') if self.triple.startswith("x86") else ("preserve_allcc", "")
        )

    @property
    def shuffle_bytes(self) -> int:
        """The register size for x86 shuffle and pack intrinsics; 0 if they are not used."""
        return 64 if self.has_feature("avx512bw") else 32 if self.has_feature("avx2") else 0

    @property
    def register_count(self) -> int:
        return 32 if self.has_masks or not self.triple.startswith("x86") else 16


# What RSFRONT_CPU may name, if this processor supports it, and `inspect --cpu` on any processor.
_AVX2 = "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt"
NAMED_TARGETS = {
    "sse4": CpuTarget("x86_64-unknown-linux-gnu", "x86-64-v2", "+sse4.2,+popcnt"),
    "avx2": CpuTarget("x86_64-unknown-linux-gnu", "x86-64-v3", _AVX2),
    "avx512": CpuTarget(
        "x86_64-unknown-linux-gnu", "x86-64-v4", f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"
    ),
    "neon": CpuTarget("aarch64-unknown-linux-gnu", "generic", "+neon"),
}


@functools.cache
def get_host_target() -> CpuTarget:
    return CpuTarget(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


def select_target() -> CpuTarget:
    """The host, or the subset of its features that RSFRONT_CPU names."""
    name = os.environ.get("RSFRONT_CPU")
    if not name:
        return get_host_target()
    if name == "scalar":
        return replace(get_host_target(), is_optimized=False)
    supported = [key for key, target in NAMED_TARGETS.items() if _can_run_on_host(target)]
    if name not in supported:
        problem = (
            f"cannot run on this processor ({get_host_target().cpu})"
            if name in NAMED_TARGETS
            else "is not a known target"
        )
        choices = ", ".join(["scalar", *supported])
        raise TargetError(f"RSFRONT_CPU={name!r} {problem}; unset it, or choose one of {choices}")
    return CpuTarget(get_host_target().triple, NAMED_TARGETS[name].cpu, NAMED_TARGETS[name].features)


def _can_run_on_host(target: CpuTarget) -> bool:
    is_same_architecture = target.triple[:3] == get_host_target().triple[:3].replace("arm", "aar")
    return is_same_architecture and all(
        get_host_target().has_feature(flag[1:]) for flag in target.features.split(",") if flag
    )
