"""Detects whether CUDA is usable: the NVIDIA driver, PyCUDA, NVRTC and a visible GPU."""

__lazy_modules__ = ["rsfront.backends.cuda"]

import ctypes
import functools
import sys
from typing import Any

from rsfront.backends.cuda import nvrtc
from rsfront.errors import DeviceError

FORK_ERROR_MESSAGE = (
    "CUDA cannot be used in a process that was forked after CUDA started; "
    "start workers with multiprocessing's 'spawn' method, or pass device='cpu'"
)

_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_MIN_CUDA_VERSION = 13000
_ERROR_NOT_INITIALIZED = 3  # from `cuInit` after a fork, whichever library initialized CUDA in the parent
_ERROR_NO_DEVICE = 100
_INSTALL_HINT = "install version 580 or later from https://www.nvidia.com/drivers"

is_initialized = False  # whether `probe_cuda` has called `cuInit` successfully


@functools.cache
def import_bindings() -> Any:
    """NVIDIA's driver bindings, for the calls that PyCUDA lacks. Each call returns (status, *results)."""
    from cuda.bindings import driver  # noqa: PLC0415

    return driver


@functools.cache
def probe_cuda() -> str | None:
    """Initialize the driver and return None, or return the reason that CUDA is unavailable.

    Uses ctypes, because the bindings are optional, slow to import, and unusable with an old or stub driver.
    """
    global is_initialized
    try:
        library = ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return f"the NVIDIA driver is missing ({_DRIVER_LIBRARY} did not load); {_INSTALL_HINT}"
    version = ctypes.c_int()
    if library.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value < _MIN_CUDA_VERSION:
        return f"the NVIDIA driver is too old (it supports CUDA {version.value // 1000}); {_INSTALL_HINT}"

    # Check the packages first: `cuInit` is slow, and disables CUDA in every child forked afterwards.
    try:
        import pycuda.driver  # noqa: F401, PLC0415
    except ImportError as error:
        return (
            f"PyCUDA is missing ({error}); with g++ and the CUDA toolkit on PATH, "
            "get it with: pip install 'rsfront[cuda]'"
        )
    try:
        nvrtc.get_version()
    except DeviceError as error:
        return str(error)

    # PyCUDA's `init` crashes if the library is the toolkit's link-time stub.
    status = library.cuInit(0)
    if status == _ERROR_NOT_INITIALIZED:
        return FORK_ERROR_MESSAGE
    if status == _ERROR_NO_DEVICE:
        return "no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if status:
        name = next((error.name for error in import_bindings().CUresult if error == status), status)
        return f"the NVIDIA driver did not start (cuInit returned {name}); check nvidia-smi"
    is_initialized = True
    return None
