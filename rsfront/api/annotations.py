"""The type aliases that annotate generated modules."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypedDict

import numpy as np
from numpy.typing import NDArray

from rsfront.runtime.allocation import Allocation


class GpuArray(Protocol):
    """Another library's device array, such as a PyTorch tensor or a CuPy array."""

    @property
    def __cuda_array_interface__(self) -> Any: ...
    @property
    def shape(self) -> Any: ...


type Array[Lane: np.generic] = NDArray[Lane]
type CellsOf[Lane: np.generic] = NDArray[Lane] | Allocation | GpuArray
type AnyArray = NDArray[Any]
type Cells = NDArray[Any] | Allocation | GpuArray
type Int = SupportsIndex
type Real = SupportsFloat
type Values = Iterable[Any] | np.void
type Items = tuple[Any, ...]  # an array that contains handles
type Fields = Mapping[str, Any]  # a struct that contains handles
type Handle = object  # a handle type that has no Python class
type Range = tuple[SupportsIndex, SupportsIndex] | range | None
type Halo = SupportsIndex | Sequence[SupportsIndex] | None
type Shape = SupportsIndex | Sequence[SupportsIndex]
type UserData = object
type Stream = object

# For `.cu` files.
type Pointer[Lane: np.generic] = CellsOf[Lane] | None
type AnyPointer = Pointer[Any]
type Dimensions = SupportsIndex | tuple[SupportsIndex, ...] | None


class LaunchOptions(TypedDict, total=False):
    """The range to visit on each axis, and the CUDA stream to order the launch on."""

    x: Range
    y: Range
    z: Range
    stream: Stream


class HaloOptions(LaunchOptions, total=False):
    """Adds the number of neighboring cells that each chunk of a Dask array can read."""

    halo: Halo
