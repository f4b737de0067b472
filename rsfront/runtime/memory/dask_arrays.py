"""Detects and binds Dask arrays without importing Dask."""

from typing import Any, NoReturn

import numpy as np

from rsfront.runtime.conversion import check_plain_values
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.storage import Array, Storage


def is_dask_array(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "chunks")


def make_placeholder(array: Any, name: str) -> Array:
    """Returns a broadcast array with the same shape and dtype, which uses no memory."""
    check_plain_values(getattr(array, "_meta", None), f"each chunk of {name}", is_retained=True)
    if not all(isinstance(size, int | np.integer) for size in array.shape):
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes() first")
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


class DaskStorage(Storage):
    """The storage of a bound Dask array. A script can query its shape, but any access raises TypeError."""

    def __init__(self, name: str) -> None:
        super().__init__(0)
        self._name = name

    def get_host_bytes(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            f"{self._name} is a Dask array, which only kernels and reductions that Python calls can read; "
            "for anything else, compute() it first"
        )

    get_device_address = get_host_bytes


def make_placeholder_buffer(layout: AllocationType, name: str) -> Buffer:
    return Buffer(layout, DaskStorage(name))
