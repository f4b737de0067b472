"""Validates the Python arguments of a kernel or reduction, and builds the launch request."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.abi.kernel_signature import Signature
from rsfront.language.types import Type
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.conversion import check_plain_values
from rsfront.runtime.device.import_array import DeviceArray
from rsfront.runtime.elements import Element, get_dtype, get_element
from rsfront.runtime.launch.request import LaunchRequest, Span, make_request
from rsfront.runtime.memory import host_arrays, pillow_images
from rsfront.runtime.memory.buffer import AllocationType, Buffer, Shape, as_shape
from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.overlap import has_internal_overlap
from rsfront.runtime.memory.storage import HostArrayStorage, make_array_allocator
from rsfront.runtime.script.handles import check_inferred_element
from rsfront.runtime.script.state import ScriptState
from rsfront.support.message_format import describe_type


def _get_required_element(cell: Type | None) -> Element | None:
    """Returns None for an old-style kernel's `void *`, which accepts any element."""
    return get_element(cell) if cell and cell.size else None


def _parse_range(axis: str, value: Any) -> Span:
    try:
        if isinstance(value, range) and value.step != 1:
            raise ValueError
        start, end = (value.start, value.stop) if isinstance(value, range) else value
        return operator.index(start), operator.index(end)
    except (TypeError, ValueError):
        raise TypeError(f"{axis} is {value!r}, but needs to be two integers: (start, end)") from None


def parse_spans(ranges: Sequence[Any], shape: Shape) -> tuple[Span, ...]:
    spans = []
    for axis, value, size in zip("xyz", ranges, (*reversed(shape), 1, 1, 1)):
        start, end = (0, size) if value is None else _parse_range(axis, value)
        if not 0 <= start <= end <= size:
            raise ValueError(
                f"{axis} is {value!r}, but needs 0 <= start <= end <= {size} for the shape {shape}"
            )
        spans.append((start, end))
    return tuple(spans)


def _infer_shape(name: str, ranges: Sequence[Any]) -> Shape:
    ends = [_parse_range(axis, span)[1] for axis, span in zip("xyz", ranges) if span is not None]
    if not ends or any(span is None for span in ranges[: len(ends)]):
        raise TypeError(f"{name} has no input, so it needs shape=, in NumPy's order: (z, y, x)")
    return as_shape(ends[::-1])


class RequestBuilder:
    def __init__(self, instance: ScriptState, launch: ExportedKernel | ExportedReduction) -> None:
        self._instance = instance
        self._launch = launch
        self._inputs = [
            (f"argument '{parameter.name}'", _get_required_element(parameter.type))
            for parameter in launch.inputs
        ]
        self._by_value = isinstance(launch, ExportedReduction) or bool(launch.signature & Signature.KERNEL)

    def convert_images(self, inputs: Sequence[Any]) -> list[Any]:
        """Replaces each PIL image with the array that a launch would read."""
        return [
            host_arrays.as_array(value, name, element) if pillow_images.is_image(value) else value
            for (name, element), value in zip(self._inputs, inputs)
        ]

    def _to_buffer(self, value: Any, element: Element | None, name: str) -> Buffer:
        if isinstance(value, Allocation):
            if element and not element.has_same_layout(value.element):
                raise TypeError(f"{name} is an Allocation of {value.element.name}, but needs {element.name}")
            return value._buffer
        array = host_arrays.as_host_or_device_array(value, name, element)
        return host_arrays.borrow_buffer(
            array, element or host_arrays.infer_element(array, name), name, self._by_value
        )

    def _convert_inputs(self, inputs: Sequence[Any]) -> dict[int, Buffer]:
        buffers = {}
        for number, ((name, element), value) in enumerate(zip(self._inputs, inputs), layouts.FIRST_INPUT):
            buffers[number] = buffer = self._to_buffer(value, element, name)
            _check_same_shape(name, buffer.shape, self._inputs[0][0], buffers[layouts.FIRST_INPUT].shape)
        return buffers

    def _make_request(
        self, buffers: dict[int, Buffer], dims: tuple[int, ...], spans: tuple[Span, ...]
    ) -> LaunchRequest:
        request = make_request(self._launch, buffers, dims, spans)
        request.allows_strides = self._by_value
        return request

    def build_reduction(self, inputs: Sequence[Any], ranges: Sequence[Any]) -> LaunchRequest:
        buffers = self._convert_inputs(inputs)
        first = buffers[layouts.FIRST_INPUT]
        return self._make_request(buffers, first.dims, parse_spans(ranges, first.shape))

    def build_kernel(
        self, inputs: Sequence[Any], out: Any, ranges: Sequence[Any], shape: Any, user_data: Any
    ) -> tuple[LaunchRequest, Any, Callable[[], Any] | None]:
        """Returns the request, the output, and the function that allocated the output if `out` is None."""
        kernel = self._launch
        assert isinstance(kernel, ExportedKernel)
        buffers, element = self._convert_inputs(inputs), _get_required_element(kernel.output)
        make_output: Callable[[], Any] | None = None
        first = buffers.get(layouts.FIRST_INPUT)
        cell_shape = first.shape if first else None if shape is None else as_shape(shape)
        if out is not None:
            buffers[layouts.OUTPUT] = output = self._to_buffer(out, element, "out")
            if isinstance(output.storage, (HostArrayStorage, ExternalStorage)):
                check_writable(output.storage.array)
            if cell_shape is not None:
                _check_same_shape(
                    "out", output.shape, self._inputs[0][0] if first else "the launch", cell_shape
                )
            cell_shape = output.shape
        elif cell_shape is None:
            cell_shape = _infer_shape(kernel.name, ranges)
        spans = parse_spans(ranges, cell_shape)
        if out is None and kernel.output:
            if not (element := element or (first.element if first else None)):
                raise TypeError(f"{kernel.name} writes through a void pointer, so it needs out=")
            is_filled = self._by_value and all(item is None for item in ranges)
            if any(not isinstance(item.storage, HostArrayStorage) for item in buffers.values()):
                make_output = functools.partial(
                    Allocation._create_output, AllocationType(element, cell_shape), is_filled
                )
            else:
                make_output = make_array_allocator(
                    cell_shape + element.lanes, element.dtype, zeroed=not is_filled
                )
            buffers[layouts.OUTPUT] = self._to_buffer(out := make_output(), element, "out")
        dims = (
            next(iter(buffers.values())).dims
            if buffers
            else Buffer(AllocationType(get_element("bool"), cell_shape)).dims
        )
        request = self._make_request(buffers, dims, spans)
        request.output_is_new = make_output is not None
        if user_data is not None and kernel.user_data:
            buffers[layouts.USER_DATA] = self._convert_user_data(kernel.user_data, user_data)
        return request, out, make_output

    def _convert_user_data(self, type: Type, value: Any) -> Buffer:
        if isinstance(value, Allocation):
            check_inferred_element(value, [type], "user_data", is_pointer=True)
            return value._buffer
        check_plain_values(value, "user_data")
        if isinstance(value, np.ndarray | np.generic) and not (
            type.size and value.dtype != get_dtype(type).base
        ):
            array = np.asarray(value).view()
            if array.dtype.hasobject:
                raise TypeError(f"user_data has dtype {array.dtype}, but needs plain numbers")
            pad = bool(type.size) and get_element(type).is_padded and array.shape[-1:] == (3,)
            return Buffer.from_bytes(array, HostArrayStorage(array, "user_data", pad))
        if not isinstance(value, bytes | bytearray | memoryview):
            if not type.size:
                raise TypeError(
                    f"user_data is {describe_type(value)}, but needs to be bytes or a NumPy array"
                )
            value = self._instance.encode_value(type, value, "user_data")
        return Buffer.from_bytes(np.frombuffer(bytearray(value), np.uint8))


def _check_same_shape(name: str, shape: Shape, first_name: str, first: Shape) -> None:
    if shape != first:
        raise ValueError(f"{name} has {shape} cells, but needs {first}, as {first_name} has")


def check_writable(array: Any, name: str = "out") -> None:
    if not (array.is_writable if isinstance(array, DeviceArray) else array.flags.writeable):
        raise ValueError(f"{name} is read-only, but needs to be writable")
    if has_internal_overlap(array):
        raise ValueError(
            f"{name} repeats cells (its strides are {array.strides}), but each needs its own memory"
        )
