"""Finds the arguments of a fused function that it can also reach by another name.

An access through that name would bypass the placeholder, so such an argument must be treated as an untraced
array. The search follows closures, defaults, containers, and the globals and attributes that code names.
"""

import functools
import gc
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rsfront.fusion.untraced import is_array
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.memory import host_arrays, pillow_images

_MAX_OBJECTS = 2000  # beyond this, every argument is assumed to escape
_ATOMIC_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes, range, CodeType})
# Types that hold references outside their `__dict__`, even if they have one.
_CONTAINER_TYPES = (tuple, list, dict, set, deque, functools.partial, staticmethod, classmethod)
_OPAQUE_PACKAGES = sys.stdlib_module_names | {"numpy", "rsfront"}


def may_alias(lhs: Any, rhs: Any) -> bool:
    """Returns whether two arrays may share memory."""
    if isinstance(lhs, np.ndarray) and isinstance(rhs, np.ndarray):
        return lhs is rhs or np.may_share_memory(lhs, rhs)
    if storages := [array._buffer.storage for array in (lhs, rhs) if isinstance(array, Allocation)]:
        return storages[0] is storages[1] if len(storages) == 2 else storages[0].is_shared
    if pillow_images.is_image(lhs) or pillow_images.is_image(rhs):
        return False  # images are converted to copies
    try:
        lhs, rhs = (host_arrays.as_host_or_device_array(array, "an array") for array in (lhs, rhs))
    except (TypeError, ValueError, BufferError, RuntimeError):
        return True  # its owner refuses to export it
    if isinstance(lhs, np.ndarray) or isinstance(rhs, np.ndarray):
        return isinstance(lhs, np.ndarray) and isinstance(rhs, np.ndarray) and np.may_share_memory(lhs, rhs)
    lhs_bounds, rhs_bounds = lhs.bounds, rhs.bounds
    return bool(lhs_bounds[0] < rhs_bounds[1] and rhs_bounds[0] < lhs_bounds[1])


@functools.lru_cache(maxsize=1024)
def _list_names(code: CodeType) -> frozenset[str]:
    """Returns the global and attribute names in `code`, and the strings that it might pass to `getattr`."""
    strings = [constant for constant in code.co_consts if isinstance(constant, str)]
    nested = [_list_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(code.co_names).union(strings, *nested)


def _get_package(item: Any) -> str:
    name = item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", None)
    return str(name).partition(".")[0]


def _iterate_reachable(function: Any, roots: list[Any]) -> Iterator[Any]:
    """Yields each object that `function` may reach, once."""
    own_package, worklist, visited = _get_package(function), [function, *roots], {}
    names = {"__call__", "__getitem__", "__setitem__", "__wrapped__"}
    namespaces: list[Mapping[str, Any]] = []
    while worklist:
        item = worklist.pop()
        cls = type(item)
        if cls not in _ATOMIC_TYPES and id(item) not in visited:
            visited[id(item)] = item
            yield item
            if cls is FunctionType:
                worklist += item.__closure__, item.__defaults__, item.__kwdefaults__
                package = _get_package(item)
                is_library = package in _OPAQUE_PACKAGES or "-packages" in item.__code__.co_filename
                if package == own_package or not is_library:
                    function_names = _list_names(item.__code__)
                    worklist += map(item.__globals__.get, function_names)
                    names |= function_names
                    namespaces.append(vars(item))
            elif issubclass(cls, type | ModuleType):
                if _get_package(item) not in _OPAQUE_PACKAGES and "_source_" not in vars(item):
                    namespaces.append(vars(item))
                    worklist += getattr(item, "__bases__", ()) if issubclass(cls, type) else ()
            elif issubclass(cls, _CONTAINER_TYPES) or not (cls.__dictoffset__ or is_array(item)):
                worklist += [child for child in gc.get_referents(item) if type(child) not in _ATOMIC_TYPES]
            elif not is_array(item) and "_dispatcher" not in (attributes := getattr(item, "__dict__", {})):
                # Scripts and kernels are left out: the trace sees every access to their arrays.
                namespaces.append({} if "_instance_" in attributes else attributes)
                worklist.append(cls)
        if not worklist:
            members = (namespace[name] for namespace in namespaces for name in names if name in namespace)
            worklist = [m for m in members if type(m) not in _ATOMIC_TYPES and id(m) not in visited]


def find_escaping_arrays(function: Any, arrays: Sequence[Any], other_arguments: list[Any]) -> set[int]:
    """Returns the ids of the `arrays` that overlap one that is reachable without a placeholder."""
    worklist, remaining = [], {id(array): array for array in arrays}
    for count, item in enumerate(_iterate_reachable(function, other_arguments) if arrays else ()):
        if count == _MAX_OBJECTS:
            return set(remaining)
        if is_array(item):
            worklist.append(item)
    while worklist:
        reachable = worklist.pop()
        # An escaping argument gets no placeholder, so the arguments that overlap it escape too.
        worklist += [
            remaining.pop(id(array)) for array in [*remaining.values()] if may_alias(array, reachable)
        ]
    return set(map(id, arrays)) - remaining.keys()
