"""The names that generated modules use. They stay compatible with modules of every released format."""

from rsfront.api.annotations import (
    AnyArray,
    Array,
    Cells,
    CellsOf,
    Fields,
    GpuArray,
    Halo,
    HaloOptions,
    Handle,
    Int,
    Items,
    LaunchOptions,
    Range,
    Real,
    Shape,
    Stream,
    UserData,
    Values,
)
from rsfront.api.kernel import Kernel, Reduction
from rsfront.api.script import Constant, Launcher, Script, StructType, Variable, invoke
from rsfront.runtime.script.source import Source

__all__ = [
    "AnyArray",
    "AnyScript",
    "Array",
    "Cells",
    "CellsOf",
    "Constant",
    "Fields",
    "GpuArray",
    "Halo",
    "HaloOptions",
    "Handle",
    "Int",
    "Items",
    "Kernel",
    "LaunchOptions",
    "Launcher",
    "Range",
    "Real",
    "Reduction",
    "Script",
    "Shape",
    "Source",
    "Stream",
    "StructType",
    "UserData",
    "Values",
    "Variable",
    "invoke",
]

AnyScript = Script
