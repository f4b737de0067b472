"""Converts Python objects to and from a script's handles and bound pointers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.interface import ScriptInterface
from rsfront.language.types import Pointer, Record, Scalar, Type
from rsfront.runtime import sampler
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.conversion import check_plain_values
from rsfront.runtime.device.import_array import DeviceArray
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.memory import dask_arrays, host_arrays, pillow_images
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.object_table import ObjectEntry, ObjectTable, split_pointer
from rsfront.runtime.memory.storage import get_address
from rsfront.runtime.sampler import Sampler
from rsfront.support.message_format import describe_type

_EXPECTED_VALUES = {
    "rs_script": "a Script",
    "rs_type": "an Allocation",
    "rs_element": "an Element",
    "rs_sampler": "a Sampler",
}


def _can_read_as(allocation: Allocation, cell: Element, is_pointer: bool) -> bool:
    """Whether cells of `cell` have the same values in the allocation's memory as in its `numpy()`."""
    element = allocation.element
    if element.dtype != cell.dtype:
        return False
    if is_pointer and not element.is_padded:  # a pointer does not distinguish lanes from axes
        return not cell.lanes or (allocation.shape + element.lanes)[-len(cell.lanes) :] == cell.stored_lanes
    return element.lanes in (cell.lanes, cell.stored_lanes)


def check_inferred_element(
    allocation: Allocation, read_as: Sequence[Type], name: str, is_pointer: bool
) -> None:
    """Raises TypeError if the script reads the allocation, but never as its inferred element."""
    if not allocation._is_element_inferred:
        return
    cells = [get_element(cell) for cell in read_as if cell.size]
    if cells and not any(_can_read_as(allocation, cell, is_pointer) for cell in cells):
        inferred = allocation.element.name
        raise TypeError(
            f"{name} is an Allocation whose element was inferred as {inferred}, but the script reads "
            f"{' and '.join(cell.name for cell in cells)}; create it with that element, as in "
            f"Allocation(data, {cells[0].name!r}), or name {inferred!r} to reinterpret its bytes"
        )


class HandleBinder:
    def __init__(self, table: ObjectTable, interface: ScriptInterface, instance_type: type) -> None:
        self._table = table
        self._instance_type = instance_type
        self.has_dask_arrays = False  # a Dask array has been bound
        cells = [parameter.type for kernel in interface.kernels for parameter in kernel.inputs]
        self._kernel_cells = cells + [kernel.output for kernel in interface.kernels if kernel.output]

    def get_object(self, word: int) -> Any:
        entry = self._table.entries.get(split_pointer(word)[0])
        return entry.value if entry else None

    def bind_object(self, value: Any, type: Type, name: str, read_as: Sequence[Type] = ()) -> int:
        """Adds `value` to the object table, and returns the word of a handle or pointer to it."""
        return 0 if value is None else self._add_object(value, type, name, read_as) << layouts.OFFSET_BITS

    def _add_object(self, value: Any, type: Type, name: str, read_as: Sequence[Type]) -> int:
        kind = type.name if isinstance(type, Record) else "rs_allocation"
        if kind == "rs_allocation" and not isinstance(value, Allocation):
            return self._borrow_array(value, type, name, read_as)
        if kind == "rs_allocation":
            is_pointer = isinstance(type, Pointer)
            check_inferred_element(
                value, [type.target] if isinstance(type, Pointer) else read_as, name, is_pointer
            )
        if kind == "rs_type" and isinstance(value, Allocation):
            value = value._buffer.layout
        if kind == "rs_element" and isinstance(value, str):
            value = get_element(value)
        is_script = isinstance(getattr(value, "_instance_", None), self._instance_type)
        classes = {
            "rs_allocation": Allocation,
            "rs_type": AllocationType,
            "rs_element": Element,
            "rs_sampler": Sampler,
        }
        if is_script if kind == "rs_script" else isinstance(value, classes.get(kind, ())):
            return self.add_entry(ObjectEntry(value, value._buffer if kind == "rs_allocation" else None))
        raise TypeError(
            f"{name} is {describe_type(value)}, but an {kind} needs {_EXPECTED_VALUES.get(kind, 'None')}"
        )

    def add_entry(self, entry: ObjectEntry) -> int:
        """Returns the object number for `entry`, which may come from another instance's table."""
        table, value = self._table, entry.value
        self.has_dask_arrays |= dask_arrays.is_dask_array(value)
        if isinstance(value, Element):
            return table.add_element(value)
        if isinstance(value, Sampler):
            return table.add_descriptor(value, sampler.pack_descriptor(value))
        return table.add_entry(
            entry, value if isinstance(value, AllocationType) else id(entry.buffer or value)
        )

    def _borrow_array(self, value: Any, type: Type, name: str, read_as: Sequence[Type]) -> int:
        is_dask = dask_arrays.is_dask_array(value) and not isinstance(type, Pointer)
        check_plain_values(value, name, is_retained=True)
        cells = [get_element(type.target)] if isinstance(type, Pointer) else list(map(get_element, read_as))
        only_cell = cells[0] if len(cells) == 1 else None
        array = (
            dask_arrays.make_placeholder(value, name)
            if is_dask
            else host_arrays.as_host_or_device_array(value, name, only_cell)
        )
        if isinstance(type, Pointer):
            element = cells[0]
        else:
            hints = [get_element(cell) for cell in self._kernel_cells if cell.size]
            element = host_arrays.deduce_element(array, cells, hints, name)
            # An image's channels must not become the x axis, nor its x axis a vector's lanes.
            if pillow_images.is_image(value) and len(host_arrays.get_cell_shape(array, element, name)) != 2:
                if cells:
                    raise pillow_images.make_channel_error(value, element, name)
                element = host_arrays.infer_element(array)
        if is_dask:
            layout = AllocationType(element, host_arrays.get_cell_shape(array, element, name))
            return self.add_entry(ObjectEntry(value, dask_arrays.make_placeholder_buffer(layout, name)))
        if isinstance(type, Pointer) and isinstance(type.target, Scalar) and array.ndim > 3:
            host_arrays.get_cell_shape(np.empty(0, array.dtype), element, name)
            buffer = Buffer(AllocationType(element, (array.size,)), host_arrays.borrow_storage(array, name))
        else:
            buffer = host_arrays.borrow_buffer(array, element, name)
        # Binding the same array again reuses its entry, so cached plans stay valid.
        identity = (
            id(value),
            array if isinstance(array, DeviceArray) else (get_address(array), array.flags.writeable),
            array.shape,
            array.strides,
            array.dtype,
            element,
        )
        return self._table.add_entry(ObjectEntry(value, buffer), identity)
