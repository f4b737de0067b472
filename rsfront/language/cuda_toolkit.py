"""CUDA settings that clang and NVRTC share: NVIDIA's header directories and the default architecture."""

import functools
import importlib.util
from pathlib import Path

DEFAULT_ARCH = "sm_90"  # for checking a file without a GPU


@functools.cache
def find_nvidia_include_dirs() -> list[str]:
    """Return the include directories of NVIDIA's installed wheels."""
    package = importlib.util.find_spec("nvidia")
    roots = [Path(root, "cu13", "include") for root in (package and package.submodule_search_locations) or ()]
    return [str(path) for root in roots for path in (root, root / "cccl") if path.is_dir()]


def get_header_versions() -> list[tuple[str, int]]:
    """Return a cache key that changes when a wheel of NVIDIA's headers is installed or removed."""
    return [(directory, Path(directory).stat().st_mtime_ns) for directory in find_nvidia_include_dirs()]
