"""Arrays that a fused function reaches with no placeholder: through a closure, a module or a script's global.

The function may read or modify those at any time, while the steps that use them are still pending.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rsfront.errors import TraceError
from rsfront.fusion.proxies import map_leaves
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.memory import host_arrays

_ARRAY_PROTOCOLS = ("__dlpack__", "__array_interface__", "__cuda_array_interface__")


@functools.lru_cache(maxsize=256)
def _is_array_class(cls: Any) -> bool:
    return not issubclass(cls, np.generic) and any(hasattr(cls, name) for name in _ARRAY_PROTOCOLS)


def is_array(item: Any) -> bool:
    """Returns whether `item` exports its memory through one of the array protocols."""
    cls: Any = type(item)
    if _is_array_class(cls):
        return True
    has_attributes = cls.__dictoffset__ and not issubclass(cls, type)
    return bool(has_attributes) and not vars(item).keys().isdisjoint(_ARRAY_PROTOCOLS)


def list_leaves(tree: Any) -> list[Any]:
    """Flattens nested tuples, lists and dicts."""
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def find_untraced_arrays(tree: Any) -> list[Any]:
    return [leaf for leaf in list_leaves(tree) if is_array(leaf)]


def _create_probe(source: Any) -> Callable[[], object] | None:
    """Returns a function whose result changes with the array, or None if that needs a GPU synchronization."""
    if isinstance(source, Allocation):
        storage = source._buffer.storage
        return None if storage.is_shared else lambda: storage.write_count
    if not isinstance(host_arrays.as_host_or_device_array(source, "an array"), np.ndarray):
        return None
    return lambda: ((array := host_arrays.as_array(source, "an array")).shape, array.dtype, array.tobytes())


class PendingReads:
    """Detects a modification of an array that a pending step will read."""

    def __init__(self) -> None:
        self._probes: dict[int, tuple[str, Callable[[], object], object]] = {}

    def add_array(self, array: Any, step_name: str) -> bool:
        """Returns whether a modification of `array` will be detected."""
        if id(array) in self._probes:
            self._check_array(id(array))
        elif probe := _create_probe(array):
            self._probes[id(array)] = step_name, probe, probe()
        return id(array) in self._probes

    def _check_array(self, key: int) -> None:
        step_name, probe, expected = self._probes[key]
        if probe() != expected:
            raise TraceError(
                f"a fused function cannot modify an array after {step_name} has been called with it, because "
                "that call runs only after the function returns; modify a copy, or do it outside the function"
            )

    def check_and_clear(self) -> None:
        for key in self._probes:
            self._check_array(key)
        self._probes.clear()
