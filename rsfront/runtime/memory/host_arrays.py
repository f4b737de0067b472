"""Converts array-like arguments to buffers, checking their dtype and shape against an element."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from rsfront.runtime.conversion import check_plain_values, convert_numbers, describe_conversion
from rsfront.runtime.device import dlpack
from rsfront.runtime.device.import_array import DeviceArray, import_device_array
from rsfront.runtime.elements import PACKED_CHANNEL_BITS, Element, get_element, get_vector_element
from rsfront.runtime.memory import pillow_images
from rsfront.runtime.memory.buffer import AllocationType, Buffer, Shape
from rsfront.runtime.memory.dask_arrays import is_dask_array
from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.storage import Array, HostArrayStorage
from rsfront.support.message_format import describe_type


def as_array(value: Any, name: str, element: Element | None = None) -> Array:
    """Returns a new view, which the caller cannot reshape. A PIL image is converted for `element`."""
    if type(value) is np.ndarray:
        return value.view()
    check_plain_values(value, name)
    if isinstance(value, np.ndarray):
        return value.view(np.ndarray)
    if pillow_images.is_image(value):
        return pillow_images.convert_to_array(value, name, element)
    if interface := getattr(value, "__array_interface__", None):
        if interface.get("mask") is not None:
            raise TypeError(f"{name} is a masked array, but needs a value in every cell")
        return np.asarray(value)
    if (tensor := dlpack.import_host_array(value, name)) is not None:
        return tensor
    raise TypeError(f"{name} is {describe_type(value)}, but needs to be a NumPy array or an Allocation")


def as_host_or_device_array(value: Any, name: str, element: Element | None = None) -> Array | DeviceArray:
    if not isinstance(value, np.ndarray):
        check_plain_values(value, name)
    return import_device_array(value, name) or as_array(value, name, element)


def read_values(value: Any, name: str, element: Element | None = None) -> Array:
    """Reads anything array-like on the host. Values that have no dtype are converted to that of `element`."""
    values = _read_nested(value, name, element)
    if element and not isinstance(values, np.ndarray):
        return convert_numbers(values, element.dtype, name, element.name)
    return np.asarray(values)


def _read_nested(value: Any, name: str, element: Element | None) -> Any:
    """Replaces each array within nested sequences, since `np.asarray` would drop its metadata."""
    if isinstance(value, numbers.Number | np.generic | range):
        return value
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= {bool, int, float}:
            return value
        items = [_read_nested(item, name, element) for item in value]
        return tuple(items) if isinstance(value, tuple) else items  # to NumPy, a tuple can be a record
    if hasattr(value, "__rsfront_values__"):
        return value.__rsfront_values__()
    if is_dask_array(value):
        value = value.compute()
    check_plain_values(value, name)
    if gpu_array := import_device_array(value, name):
        return (
            ExternalStorage(gpu_array, name)
            .copy()
            .get_host_bytes()
            .view(gpu_array.dtype)
            .reshape(gpu_array.shape)
        )
    if not (hasattr(value, "__dlpack__") or hasattr(value, "__array_interface__")):
        value = np.asanyarray(value)
    return as_array(value, name, element)


def borrow_storage(
    array: Array | DeviceArray, name: str, pad: bool = False
) -> HostArrayStorage | ExternalStorage:
    return (
        ExternalStorage(array, name, pad)
        if isinstance(array, DeviceArray)
        else HostArrayStorage(array, name, pad)
    )


def _has_dtype(array: Array | DeviceArray, element: Element) -> bool:
    return bool(array.dtype == element.dtype or array.dtype.newbyteorder("=") == element.dtype)


def _match_cell_shape(array: Array | DeviceArray, element: Element) -> Shape | None:
    rank = array.ndim - len(element.lanes)
    matches = 0 <= rank <= 3 and array.shape[rank:] in (element.lanes, element.stored_lanes)
    return array.shape[:rank] if matches else None


def check_dtype(array: Array | DeviceArray, element: Element, name: str) -> None:
    if not _has_dtype(array, element):
        # Results would go to the converted copy of an output.
        advice = "" if name == "out" else describe_conversion(array.dtype, element.dtype)
        if element.name in PACKED_CHANNEL_BITS:
            advice = "; pack the channels of each pixel into one value"
        raise TypeError(
            f"{name} has dtype {array.dtype}, but needs {element.dtype} for cells of {element.name}{advice}"
        )


def get_cell_shape(array: Array | DeviceArray, element: Element, name: str) -> Shape:
    check_dtype(array, element, name)
    shape = _match_cell_shape(array, element)
    if shape is None:
        lanes = " or ".join(
            dict.fromkeys(str(option[-1]) for option in (element.lanes, element.stored_lanes) if option)
        )
        expected = f"one to three axes and then a last axis of {lanes}" if lanes else "one to three axes"
        raise ValueError(f"{name} has shape {array.shape}, but needs {expected} for cells of {element.name}")
    return shape


def _find_lane_element(dtype: np.dtype[Any], name: str) -> Element:
    try:
        return get_element(dtype)
    except TypeError as error:
        advice = describe_conversion(dtype, np.dtype(np.float32))
        raise TypeError(f"{name} is unsupported: {error}{advice}") from None


def infer_element(array: Array | DeviceArray, name: str = "the array") -> Element:
    """Infers an element from the array alone: a last axis of 2 to 4 image channels is a vector."""
    lane = _find_lane_element(array.dtype, name)
    if array.ndim >= 3 and 2 <= array.shape[-1] <= 4 and array.dtype.kind in "iuf":
        return get_vector_element(array.dtype, array.shape[-1])
    return lane


def deduce_element(
    array: Array | DeviceArray, read_as: Sequence[Element], hints: Sequence[Element], name: str
) -> Element:
    """Selects an element from the script's accessor types, or else from `hints`, its kernels' cell types."""
    choices = dict.fromkeys(read_as or hints)
    matches = [
        element
        for element in choices
        if _has_dtype(array, element) and _match_cell_shape(array, element) is not None
    ]
    if len(matches) == 1:
        return matches[0]
    names = " and ".join(element.name for element in matches or read_as)
    advice = "say which with rsfront.Allocation(array, element)"
    if matches:
        raise ValueError(f"{name} could hold cells of {names}; {advice}")
    if len(read_as) == 1:
        return read_as[0]  # `get_cell_shape` reports the mismatch
    if read_as:
        error = ValueError if any(_has_dtype(array, element) for element in read_as) else TypeError
        raise error(f"{name} has dtype {array.dtype} and shape {array.shape}, but the script reads {names}")
    if array.ndim > 1 and 2 <= array.shape[-1] <= 4 and array.dtype.kind in "iuf":
        raise ValueError(f"the last axis of {name} could be cells or the lanes of a vector; {advice}")
    return _find_lane_element(array.dtype, name)


def borrow_buffer(array: Array | DeviceArray, element: Element, name: str, may_pack: bool = False) -> Buffer:
    """`may_pack` says that the code can be compiled for 3-vectors without a padding lane."""
    layout = AllocationType(element, get_cell_shape(array, element, name))
    if not (element.is_padded and array.shape[-1] == 3):
        return Buffer(layout, borrow_storage(array, name))
    return Buffer(layout, borrow_storage(array, name, pad=not may_pack), 3 * array.itemsize * may_pack)
