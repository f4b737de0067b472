"""Imports and exports DLPack capsules."""

import contextlib
import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from typing import Any, NamedTuple

import numpy as np

from rsfront.language.types import BFLOAT16
from rsfront.runtime.elements import get_dtype

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
NO_ORDERING = -1  # as the `stream` argument of `__dlpack__`
BFLOAT_TYPESTR = "<V2"  # the convention of ml_dtypes, PyTorch and CuPy; two raw bytes are "|V2"
_BFLOAT_CODE = 4
_TYPE_CODE_NAMES = {0: "int", 1: "uint", 2: "float", _BFLOAT_CODE: "bfloat", 5: "complex", 6: "bool"}
_NUMERIC_DTYPE_NAMES = {np.dtype(letter).name for letter in "bhiqBHIQefdFD"}
_VERSION = (1, 0)
_VERSIONED_CAPSULE_NAME = b"dltensor_versioned"
_READ_ONLY, _IS_COPIED = 1, 2

_get_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_get_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_uint64), ("device_type", c_int32), ("device", c_int32), ("ndim", c_int32)),
        *(("kind", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        *(("version", c_int32 * 2), ("manager", c_void_p), ("deleter", c_void_p)),
        *(("flags", c_uint64), ("tensor", _DLTensor)),
    )


class ImportedTensor(NamedTuple):
    device: int | None  # None for managed memory, whose DLPack device ID is always 0
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes
    dtype: np.dtype[Any]
    is_writable: bool
    capsule: object  # never marked as consumed, so its destructor calls the producer's deleter


def _read_capsule(capsule: object) -> tuple[_DLTensor, _DLManagedTensorVersioned | None]:
    """The capsule's DLTensor, not copied, and its DLManagedTensorVersioned from DLPack 1.0 on."""
    if _get_capsule_name(capsule) != _VERSIONED_CAPSULE_NAME:
        return _DLTensor.from_address(_get_capsule_pointer(capsule, b"dltensor")), None
    versioned = _DLManagedTensorVersioned.from_address(_get_capsule_pointer(capsule, _VERSIONED_CAPSULE_NAME))
    return versioned.tensor, versioned


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)


def import_host_array(array: Any, name: str) -> np.ndarray | None:
    """A view of a host tensor, or None. `np.from_dlpack` would make every pre-1.0 tensor read-only."""
    if not (hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in (CPU, CUDA_HOST)):
        return None
    tensor = import_tensor(array, name, None)
    if not tensor.address:
        return np.empty(tensor.shape, tensor.dtype)
    is_read_only = not tensor.is_writable
    # A pre-1.0 capsule has no read-only flag, which JAX's arrays need, but the buffer protocol has one.
    with contextlib.suppress(TypeError, ValueError, BufferError):
        is_read_only |= memoryview(array).readonly
    layout = {"shape": tensor.shape, "strides": tensor.strides, "typestr": tensor.dtype.str, "version": 3}
    wrapper = _ArrayInterfaceWrapper(layout | {"data": (tensor.address, is_read_only)}, tensor.capsule)
    return np.asarray(wrapper).view(tensor.dtype)


def import_tensor(array: Any, name: str, stream: int | None) -> ImportedTensor:
    """Import `array`. Its producer makes `stream` wait for the pending work on it."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # a pre-1.0 producer has no `max_version` parameter
        capsule = array.__dlpack__(stream=stream)
    tensor, versioned = _read_capsule(capsule)
    if versioned and (major := versioned.version[0]) != _VERSION[0]:
        raise BufferError(f"{name} uses DLPack version {major}, but only version {_VERSION[0]} is supported")
    dtype, axes = _get_dtype(tensor, name), range(tensor.ndim)
    shape = tuple(tensor.shape[axis] for axis in axes)
    strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in axes) if tensor.strides else None
    device = None if tensor.device_type == CUDA_MANAGED else tensor.device
    # Writes to a copy would not reach the original array.
    is_writable = not (versioned and versioned.flags & (_READ_ONLY | _IS_COPIED))
    return ImportedTensor(device, tensor.data + tensor.offset, shape, strides, dtype, is_writable, capsule)


def _get_dtype(tensor: _DLTensor, name: str) -> np.dtype[Any]:
    type_name = f"{_TYPE_CODE_NAMES.get(tensor.kind, 'unknown')}{tensor.bits}" + f"x{tensor.lanes}" * (
        tensor.lanes != 1
    )
    if type_name == "bfloat16":
        return get_dtype(BFLOAT16)
    if type_name not in _NUMERIC_DTYPE_NAMES and type_name != "bool8":
        raise TypeError(f"{name} has dtype {type_name}, which is not a supported element type")
    return np.dtype("bool" if type_name == "bool8" else type_name)


class _ArrayInterfaceWrapper:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def export_capsule(
    interface: dict[str, Any],
    device: int | None,
    owner: object,
    max_version: tuple[int, int] | None,
    is_copy: bool = False,
) -> Any:
    """A capsule for an array interface, on GPU `device` or the host (None). It keeps `owner` alive.

    NumPy creates it, from an array that is never read, because a deleter must work on any thread and at exit.
    """
    is_bfloat = interface["typestr"] == BFLOAT_TYPESTR
    if is_bfloat:  # which NumPy does not export
        interface = interface | {"typestr": "<u2", "descr": [("", "<u2")]}
    array = np.asarray(_ArrayInterfaceWrapper(interface, owner))
    capsule = array.__dlpack__(max_version=max_version)
    tensor, versioned = _read_capsule(capsule)
    if device is not None:
        tensor.device_type, tensor.device = CUDA, device
    if is_bfloat:
        tensor.kind = _BFLOAT_CODE
    if not array.size:
        tensor.data = 0
    if versioned and is_copy:
        versioned.flags |= _IS_COPIED
    return capsule
