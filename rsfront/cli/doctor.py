"""`rsfront doctor`: reports the installed packages and the default device, and tests each device."""

# Imported on first use, so that a broken library fails only the checks that need it.
__lazy_modules__ = [
    "numpy",
    "rsfront.api.loader",
    "rsfront.backends.cpu",
    "rsfront.runtime.cpu",
    "rsfront.runtime.device",
]

import argparse
import importlib.metadata
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rsfront.api.loader import load
from rsfront.backends.cpu import target
from rsfront.diagnostics.render_text import escape_unprintable
from rsfront.runtime.cpu import thread_pool
from rsfront.runtime.device import device_selection, driver
from rsfront.support import disk_cache
from rsfront.version import VERSION

_PACKAGES = (
    "libclang",
    "llvmlite",
    "numpy",
    "Jinja2",
    "Pillow",
    "imagecodecs",
    "tifffile",
    "platformdirs",
    "pygls",
)
_GPU_PACKAGES = ("pycuda", "cuda-bindings", "nvidia-cuda-nvrtc")
_TEST_SCRIPT = "#pragma version(1)\nint RS_KERNEL square(int in, uint32_t x) { return in * in + x; }\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run_command(args: argparse.Namespace) -> int:
    """A missing GPU is a failure only if RSFRONT_DEVICE requires one."""
    _print_row("rsfront", f"{VERSION} in {Path(__file__).parents[1]}")
    _print_row("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in (*_PACKAGES, *_GPU_PACKAGES):
        _print_row(package, _get_package_version(package) or "not installed")
    for name in sorted(name for name in os.environ if name.startswith("RSFRONT_")):
        _print_row("environment", f"{name}={os.environ[name]}")
    checks = {
        "cache": _check_cache,
        "cpu": _check_cpu,
        "cuda": _check_cuda,
        "device": _describe_default_device,
    }
    failed = [name for name, check in checks.items() if not _run_check(name, check)]
    return int(bool(failed))


def _print_row(name: str, text: str) -> None:
    print(f"{name:<19}{escape_unprintable(text)}", flush=True)


def _run_check(name: str, check: Callable[[], str]) -> bool:
    try:
        _print_row(name, check())
    except Exception as error:  # a broken installation can raise anything, and the other checks still run
        _print_row(name, f"FAILED: {' '.join(str(error).split()) or type(error).__name__}")
        return False
    return True


def _get_package_version(package: str) -> str | None:
    return next(
        (distribution.version for distribution in importlib.metadata.distributions(name=package)), None
    )


def _run_test_kernel(device: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "square.rs")
        path.write_text(_TEST_SCRIPT)
        values = np.arange(100, dtype=np.int32)
        if not np.array_equal(load(path, device).square(values), values * values + values):
            raise RuntimeError(f"the test kernel gave a wrong result on {device}; please report this")


def _check_cache() -> str:
    name, token = disk_cache.compute_key("doctor"), os.urandom(8)
    disk_cache.write_entry(name, token)
    is_writable = disk_cache.read_entry(name) == token
    advice = "" if is_writable else " cannot be written, so every run compiles; set RSFRONT_CACHE_DIR"
    return f"{disk_cache.get_directory()}{advice}"


def _check_cpu() -> str:
    cpu_target = target.select_target()
    _run_test_kernel("cpu")
    lane_count = cpu_target.width if cpu_target.is_optimized else 1
    return (
        f"{cpu_target.cpu}, lanes: {lane_count}, threads: {thread_pool.get_thread_count()}; a test kernel ran"
    )


def _check_cuda() -> str:
    if reason := driver.get_unavailable_reason():
        return f"not available: {reason}"
    gpu = driver.open_gpu(0)
    _run_test_kernel("cuda")
    return f"{gpu.name}, {gpu.arch}, {gpu.total_memory / (1 << 30):.1f} GiB; a test kernel ran"


def _describe_default_device() -> str:
    gpu = device_selection.select_device(None)
    return f"cuda:{gpu.index}" if gpu else "cpu"
