"""The additional names that modules generated from `.cu` files use. They stay compatible too."""

from rsfront.api.annotations import AnyPointer, Dimensions, Pointer
from rsfront.api.cu_script import CuScript as Script
from rsfront.api.cu_script import CuStructType as StructType
from rsfront.api.cu_script import Foreach, Global, Overloaded, Template

__all__ = [
    "AnyPointer",
    "Dimensions",
    "Foreach",
    "Global",
    "Overloaded",
    "Pointer",
    "Script",
    "StructType",
    "Template",
]
