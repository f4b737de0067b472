"""Write one C function per element, and call it from Python."""

# These are imported on first use, so that `rsfront check` does not wait for NumPy.
__lazy_modules__ = [
    "rsfront",
    "rsfront.api.import_hook",
    "rsfront.api.ipython",
    "rsfront.api.loader",
    "rsfront.diagnostics.errors",
    "rsfront.errors",
    "rsfront.fusion",
    "rsfront.runtime.allocation",
    "rsfront.runtime.elements",
    "rsfront.runtime.sampler",
]

from rsfront import intrinsics
from rsfront.api.import_hook import install_import_hook
from rsfront.api.ipython import load_ipython_extension
from rsfront.api.loader import load
from rsfront.diagnostics.errors import CompileError, ScriptWarning
from rsfront.errors import DeviceError, KernelError, SettingsError, TraceError
from rsfront.fusion import fuse
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.elements import Element
from rsfront.runtime.sampler import Sampler
from rsfront.version import VERSION

__version__ = VERSION
__all__ = [
    "Allocation",
    "CompileError",
    "DeviceError",
    "Element",
    "KernelError",
    "Sampler",
    "ScriptWarning",
    "SettingsError",
    "TraceError",
    "fuse",
    "install_import_hook",
    "intrinsics",
    "load",
    "load_ipython_extension",
]


def __dir__() -> list[str]:
    return __all__
