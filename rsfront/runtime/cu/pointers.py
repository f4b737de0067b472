"""Validates pointer arguments, and resolves them to device addresses for one launch."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rsfront.language.types import VOID, Array, Pointer, Record
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.conversion import check_plain_values
from rsfront.runtime.device import import_array
from rsfront.runtime.device.driver import Gpu
from rsfront.runtime.elements import get_dtype
from rsfront.runtime.launch.aliasing import ObjectAccess, resolve_aliasing
from rsfront.runtime.launch.arguments import check_writable
from rsfront.runtime.memory.borrowed_arrays import BorrowSet, get_name
from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.storage import HostArrayStorage, Storage
from rsfront.support.message_format import describe_type

PointerTarget = HostArrayStorage | Allocation | import_array.DeviceArray

_get_cached_dtype = functools.lru_cache(maxsize=1024)(get_dtype)


def _check_element_type(pointer: Pointer, dtype: np.dtype[Any], shape: tuple[int, ...], name: str) -> None:
    target = pointer.target
    if dtype.hasobject:
        raise TypeError(f"{name} holds Python objects, but needs numbers: its type is {pointer}")
    if target is VOID or (isinstance(target, Record) and not target.complete):
        return
    expected = _get_cached_dtype(target)
    if dtype.kind == "c" and isinstance(target, Array):
        dtype, shape = np.dtype(f"f{dtype.itemsize // 2}"), (*shape, 2)
    if dtype != expected.base and dtype.newbyteorder("=") != expected.base:
        raise TypeError(f"{name} has dtype {dtype}, but needs {expected.base}: its type is {pointer}")
    lanes = expected.shape
    is_flat = len(shape) == 1 and shape[0] % (math.prod(lanes) or 1) == 0
    if math.prod(lanes) > 1 and shape[-len(lanes) :] != lanes and not is_flat:
        requirement = f"a last axis of {lanes[0]}" if len(lanes) == 1 else f"last axes of {lanes}"
        raise ValueError(f"{name} has shape {shape}, but needs {requirement}: its type is {pointer}")


def check_pointer_argument(argument: Any, pointer: Pointer, name: str, gpu: Gpu) -> PointerTarget | None:
    """Check `argument` against the type `pointer`, without copying any data."""
    if argument is None:
        return None
    check_plain_values(argument, name, is_retained=True)
    if isinstance(argument, np.ndarray):
        _check_element_type(pointer, argument.dtype, argument.shape, name)
        if argument.flags.writeable and not pointer.const:
            check_writable(argument, name)
        return HostArrayStorage(argument.view(np.ndarray), name)
    if isinstance(argument, Allocation):
        element = argument.element
        if element.is_padded:
            raise TypeError(
                f"{name} is an Allocation of {element.name}, which is padded to four lanes, "
                f"but CUDA's is not; create it with the element '{element.name[:-1]}'"
            )
        _check_element_type(pointer, element.dtype, argument.shape + element.lanes, name)
        return argument
    array = import_array.import_device_array(argument, name)
    if array is None:
        raise TypeError(
            f"{name} is {describe_type(argument)}, but needs a NumPy array, "
            "an Allocation, a GPU array or None: "
            f"its type is {pointer}"
        )
    _check_element_type(pointer, array.dtype, array.shape, name)
    if array.size and array.gpu is not gpu:
        raise ValueError(f"{name} is on GPU {array.gpu.index}, but needs to be on GPU {gpu.index}")
    if not array.is_contiguous:
        raise ValueError(f"{name} has the strides {array.strides}, but a GPU array needs to be C-contiguous")
    if not (array.is_writable or pointer.const):
        raise ValueError(f"{name} is read-only, but needs to be writable: its type is {pointer}")
    if array.address % (align := pointer.target.align):
        raise ValueError(
            f"{name} is at {array.address:#x}, but needs a multiple of {align}: its type is {pointer}"
        )
    return array


def _describe_access(array: PointerTarget, pointer: Pointer) -> ObjectAccess:
    storage: Storage
    if isinstance(array, Allocation):
        storage = array._buffer.storage
    else:
        storage = array if isinstance(array, HostArrayStorage) else ExternalStorage(array, "a GPU array")
    # A GPU array is contiguous and used in place, so two with the same bounds are one buffer.
    identity = storage.device_bounds or storage.identity
    return ObjectAccess(0, storage, "bound", True, not pointer.const, identity)


def _check_aliasing(accesses: list[ObjectAccess]) -> None:
    """Each host array is uploaded to its own buffer, which serves as its snapshot. No other copy is made."""
    resolution = resolve_aliasing(accesses, is_pointwise=True)
    on_device = {access for access in resolution.copied if not isinstance(access.storage, HostArrayStorage)}
    if conflicts := [access for access in accesses if access in resolution.written_through | on_device]:
        *others, last = [get_name(access.storage) for access in conflicts]
        raise ValueError(
            f"{last} shares some of its memory with {others[-1] if others else 'another array'}, "
            "but needs all of it or none, since one of them may be written"
        )


class LaunchScope:
    """The context of one launch. On exit, NumPy arrays hold their results and other streams wait for it."""

    def __init__(self, gpu: Gpu, stream: Any, accesses: Sequence[ObjectAccess] = ()) -> None:
        """`accesses` are the arguments of a foreach function, which are on the GPU already."""
        self._gpu = gpu
        self._borrows = BorrowSet()
        self._accesses = list(accesses)
        self._has_host_arrays = False
        self._streams: set[int] = set()
        self._exit_stack = contextlib.ExitStack()
        self._stream = import_array.get_stream_handle(stream)

    def __enter__(self) -> "LaunchScope":
        self._order_with_stream(self._stream)
        return self

    @property
    def access_count(self) -> int:
        return len(self._accesses)

    def _order_with_stream(self, stream: int | None) -> None:
        if stream is not None and stream not in self._streams:
            self._streams.add(stream)
            self._exit_stack.enter_context(self._gpu.order_with_stream(stream))

    def get_address(self, array: PointerTarget | None, pointer: Pointer) -> int:
        if array is None:
            return 0
        is_written = not pointer.const
        self._accesses.append(_describe_access(array, pointer))
        _check_aliasing(self._accesses)
        if isinstance(array, Allocation):
            # Raise a script's deferred fault before this kernel consumes the unspecified results.
            array._buffer.storage.raise_pending_errors()
            return self._borrows.open_storage(array._buffer.storage).get_device_address(self._gpu, is_written)
        if isinstance(array, HostArrayStorage):
            self._has_host_arrays = True
            return self._borrows.open_storage(array).get_device_address(self._gpu, is_written)
        self._order_with_stream(array.current_stream)
        return array.address

    def __exit__(self, exception_type: object, *_: object) -> None:
        with self._exit_stack:
            if not exception_type and self._has_host_arrays:
                self._gpu.synchronize()
            if not exception_type:
                self._borrows.write_back()
