"""Kernel fusion: traces a Python function of kernel calls, and runs them as the fewest equivalent kernels."""

from rsfront.fusion.chain import FusedFunction, fuse

__all__ = ["FusedFunction", "fuse"]
