"""Validates the image arguments of intrinsics, and views their rows as 1D arrays of channel values."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsfront.runtime.allocation import Allocation
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.launch.arguments import check_writable, parse_spans
from rsfront.runtime.launch.request import Span
from rsfront.runtime.memory import host_arrays, pillow_images
from rsfront.runtime.memory.buffer import AllocationType, Buffer, Shape
from rsfront.runtime.memory.dask_arrays import is_dask_array, make_placeholder
from rsfront.runtime.memory.overlap import has_overlap
from rsfront.runtime.memory.storage import Storage, make_array_allocator

_DTYPES = {"uchar": "uint8", "float": "float32"}


class ImageArgument(NamedTuple):
    array: Any  # an array, Allocation or placeholder that a kernel accepts
    element: Element
    shape: Shape

    @property
    def scalar_type(self) -> str:
        """The RenderScript type of one channel."""
        return get_element(self.element.dtype).name

    @property
    def channels(self) -> int:
        return math.prod(self.element.lanes)

    @property
    def is_allocation(self) -> bool:
        return isinstance(self.array, Allocation)

    @property
    def is_on_host(self) -> bool:
        return isinstance(self.array, np.ndarray)

    def get_storage(self, pad: bool = False) -> Storage:
        """Returns contiguous storage. `pad` adds a fourth channel to three, as in an Allocation."""
        if isinstance(self.array, Allocation):
            return self.array._buffer.storage
        return host_arrays.borrow_storage(self.array, "an image", pad)


def validate_image(
    argument: Any, name: str, scalar_types: Sequence[str] = ("uchar", "float"), rank: int | None = None
) -> ImageArgument:
    """Validates the argument `name` as an image of 1 to 4 channels, and infers its element and shape."""
    if hasattr(argument, "__rsfront_like__"):  # a proxy in a fused function
        return validate_image(argument.__rsfront_like__(), name, scalar_types, rank)._replace(array=argument)
    if is_dask_array(argument):
        return validate_image(make_placeholder(argument, name), name, scalar_types, rank)._replace(
            array=argument
        )
    if isinstance(argument, Allocation):
        image = ImageArgument(argument, argument.element, argument.shape)
    else:
        is_bilevel = pillow_images.is_image(argument) and argument.mode == "1"
        array = host_arrays.as_host_or_device_array(argument.convert("L") if is_bilevel else argument, name)
        element = host_arrays.infer_element(array, name)
        image = ImageArgument(array, element, host_arrays.get_cell_shape(array, element, name))
    if image.scalar_type not in scalar_types or image.channels > 4:
        dtypes = " or ".join(_DTYPES[scalar_type] for scalar_type in scalar_types)
        raise TypeError(f"{name} has cells of {image.element.name}, but needs 1 to 4 channels of {dtypes}")
    if rank and len(image.shape) != rank:
        raise ValueError(f"{name} has {image.shape} cells, but needs {rank} axes before any 2 to 4 channels")
    return image


def read_numbers(argument: Any, name: str) -> NDArray[np.float64]:
    array = host_arrays.read_values(argument, name)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} has dtype {array.dtype}, but needs to hold numbers")
    return array.astype(np.float64)


def _make_row_buffer(image: ImageArgument, storage: Storage, channels: int, element_name: str) -> Buffer:
    element, (height, width) = get_element(element_name), image.shape
    row_bytes = width * channels * image.element.dtype.itemsize
    return Buffer(AllocationType(element, (height, row_bytes // element.size)), storage)


class OutputImage:
    """The validated destination of a multipass intrinsic. `result` is the value to return to the caller."""

    def __init__(self, out: Any, like: ImageArgument, x: Any, y: Any) -> None:
        element, shape = like.element, like.shape
        self.x, self.y, _ = parse_spans((x, y, None), shape)
        self.is_empty = self.x[0] == self.x[1] or self.y[0] == self.y[1]
        if out is None:
            is_filled = x is None and y is None
            if like.is_on_host:
                out = make_array_allocator(shape + element.lanes, element.dtype, not is_filled)()
            else:
                out = Allocation._create_output(AllocationType(element, shape), is_filled)
        self.result, image = out, validate_image(out, "out")
        if not image.element.has_same_layout(element):
            raise TypeError(f"out has cells of {image.element.name}, but needs {element.name}")
        if image.shape != shape:
            raise ValueError(f"out has {image.shape} cells, but needs {shape}")
        if not image.is_allocation:
            check_writable(image.array)
        self._pad = element.is_padded and (image.is_allocation or like.is_allocation)
        self.channels = like.channels + self._pad  # including padding, in both source and destination
        self._image, self._storage = image, image.get_storage(self._pad)

    def view_rows(self, element_name: str) -> Buffer:
        return _make_row_buffer(self._image, self._storage, self.channels, element_name)

    def copy_if_overlapping(self, source: Storage) -> Storage:
        """Returns `source`, or a copy of it if it overlaps the destination."""
        return source.copy() if has_overlap(source, self._storage) else source

    def view_source_rows(self, source: ImageArgument, element_name: str) -> Buffer:
        return _make_row_buffer(
            source, self.copy_if_overlapping(source.get_storage(self._pad)), self.channels, element_name
        )


def scale_span(span: Span, factor: int) -> Span:
    return span[0] * factor, span[1] * factor
