"""Handles in-place changes to a bound array's shape, strides, dtype, address or writability."""

from rsfront.runtime.memory import host_arrays
from rsfront.runtime.memory.borrowed_arrays import get_name
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.object_table import ObjectTable


def rebind_changed_arrays(table: ObjectTable) -> None:
    """Raises TypeError or ValueError, as an assignment would, if an array no longer fits its element."""
    for number in table.find_changed_arrays():
        value, old, _ = table.entries[number]
        assert old
        name = get_name(old.storage)
        array = host_arrays.as_host_or_device_array(value, name)
        # A pointer to scalars takes any number of axes.
        is_flat = len(old.shape) == 1 and not old.element.lanes
        if is_flat and array.ndim > 3 and array.dtype == old.element.dtype:
            buffer = Buffer(
                AllocationType(old.element, (array.size,)), host_arrays.borrow_storage(array, name)
            )
        else:
            buffer = host_arrays.borrow_buffer(array, old.element, name)
        table.replace_buffer(number, buffer)


def check_arrays_unchanged(table: ObjectTable) -> None:
    """Raises ValueError for a changed array, since a running script may hold its old size in registers."""
    for number in table.find_changed_arrays():
        storage = table.entries[number].storage
        assert storage
        raise ValueError(
            f"the shape, dtype, address or writability of {get_name(storage)} changed "
            "while the script was running"
        )
