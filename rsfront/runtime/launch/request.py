"""The device-independent description of a launch, and the fault record that a launch may produce."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CompiledCode
from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.abi.kernel_signature import Signature
from rsfront.abi.variant_key import VariantKey
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.launch.write_through import WriteThrough
from rsfront.runtime.memory.buffer import MAX_AXIS_LENGTH, AllocationType, Buffer

Span = tuple[int, int]  # half-open: (start, end)

# Plain ints, since an operator on a Flag takes microseconds.
_COORDINATES, _RETURNS_OUTPUT = int(Signature.X | Signature.Y | Signature.Z), int(Signature.KERNEL)
_MIN_ROW_WIDTH = 48  # narrower rows would leave most SIMD lanes idle


@functools.cache
def _get_accumulator_element(size: int) -> Element:
    return get_element(np.dtype([("state", np.uint8, size)]))


def compute_strides(array: Any, rank: int, origin: int) -> tuple[int, ...]:
    """Returns the `layouts.STRIDES` of a host or GPU array whose first `rank` axes index cells."""
    x, y, z = (*reversed(array.strides[:rank]), 0, 0, 0)[:3]
    return origin, x, y, z, array.strides[rank] if array.ndim > rank else array.itemsize


@dataclass
class LaunchRequest:
    """An entry point with validated arguments. The dispatcher refines `key` before it runs."""

    key: VariantKey
    arguments: dict[int, Buffer] = field(default_factory=dict)  # by object number
    dims: tuple[int, ...] = (0, 0, 0)  # x, y and z; 0 for an absent axis
    spans: tuple[Span, ...] = ((0, 1), (0, 1), (0, 1))  # the launch range on each axis
    is_full_range: bool = False  # the launch range covers every cell
    # The code accesses its arguments only by value, with their own types, at its own coordinates.
    allows_strides: bool = False
    returns_output: bool = False  # the output cell is the kernel's return value
    fills_output: bool = False  # every byte of the output is written
    output_is_new: bool = False
    is_profiled: bool = False  # launches like it are being timed, so it must not be cached
    snapshots: dict[int, Buffer] = field(default_factory=dict)  # snapshots, by object number
    write_through: dict[int, WriteThrough] = field(default_factory=dict)  # for the copies that are written
    has_redirected_globals: bool = False  # a global referred to a snapshot during the launch
    is_pointwise: bool = False  # the output may alias an input without a copy
    # The object numbers of an invokable's handle arguments, by parameter offset.
    parameters: dict[int, int] = field(default_factory=dict)
    strides: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of the CPU's strided arguments
    state_size: int = 0  # of a reduction's accumulator; the executor allocates one per thread

    @property
    def work_item_count(self) -> int:
        return (self.spans[0][1] - self.spans[0][0]) * self.row_count

    @property
    def row_count(self) -> int:
        _, y, z = self.spans
        return (y[1] - y[0]) * (z[1] - z[0])

    @property
    def uses_copies(self) -> bool:
        return bool(self.snapshots) or self.has_redirected_globals

    @property
    def iteration_spans(self) -> tuple[Span, ...]:
        """The ranges that the code iterates over, which are linearized for a flat variant."""
        return ((0, self.work_item_count), (0, 1), (0, 1)) if self.key.linearized else self.spans

    def can_discard(self, number: int, code: CompiledCode) -> bool:
        """Whether an object's old contents are dead. They are not if a fault could leave some visible."""
        return number == layouts.OUTPUT and self.fills_output and (self.output_is_new or not code.fault_sites)

    def allocate_partials(self, count: int) -> bool:
        """Allocates `count` partial results if this is a reduction, and returns whether it is."""
        if self.state_size:
            self.arguments[layouts.OUTPUT] = Buffer(
                AllocationType(_get_accumulator_element(self.state_size), (count,))
            )
        return bool(self.state_size)

    def pack_header(self, tile_count: int, seed: int) -> bytes:
        """Returns the part of the CPU state between `layouts.HOST` and the object table."""
        x, y, z = self.iteration_spans
        parts = [layouts.STRIDES.packer.pack(*strides) for strides in self.strides.values()]
        launch = layouts.LAUNCH.packer.pack(*x, *y, *z, *self.dims, tile_count, seed)
        return launch + b"".join(parts).ljust(layouts.TABLE_START - layouts.STRIDES_START, b"\0")


def get_full_spans(dims: Sequence[int]) -> tuple[Span, ...]:
    return tuple((0, max(size, 1)) for size in dims)


def has_narrow_rows(request: LaunchRequest) -> bool:
    return request.dims[0] < _MIN_ROW_WIDTH and request.row_count > 1


def make_request(
    launch: ExportedKernel | ExportedReduction,
    arguments: dict[int, Buffer],
    dims: tuple[int, ...],
    spans: tuple[Span, ...],
) -> LaunchRequest:
    """Describes a launch over `spans`. Rows are linearized if they are narrow or no coordinate is used."""
    request = LaunchRequest(VariantKey("kernel"), arguments, dims, spans)
    request.is_full_range = spans == get_full_spans(dims)
    flat = (
        request.is_full_range
        and request.work_item_count <= MAX_AXIS_LENGTH
        and (has_narrow_rows(request) or not launch.signature & _COORDINATES)
    )
    packed = tuple(number for number, buffer in arguments.items() if buffer.cell_size != buffer.element.size)
    if isinstance(launch, ExportedReduction):
        request.key, request.state_size = (
            VariantKey("accumulate", launch.slot, flat, packed=packed),
            launch.state_size,
        )
    else:
        request.key = VariantKey("kernel", launch.slot, flat, packed=packed)
        output = arguments.get(layouts.OUTPUT)
        request.returns_output = output is not None and bool(launch.signature & _RETURNS_OUTPUT)
        request.fills_output = bool(
            output
            and request.returns_output
            and request.is_full_range
            and output.size == request.work_item_count * output.cell_size
        )
    return request


class FaultRecord(NamedTuple):
    """A decoded `layouts.FAULT`, and the call sites that follow it."""

    work_item: int
    index: int  # type: ignore[assignment]
    limit: int
    site: int
    object: int
    depth: int
    calls: tuple[int, ...]

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        work_item, index, limit, site, number, depth = layouts.FAULT.packer.unpack_from(record)
        calls = memoryview(record)[layouts.FAULT.size :].cast("i")
        call_count = max(min(depth, layouts.MAX_FAULT_CALLS), 0)
        return cls(work_item, index, limit, site, number, depth, tuple(calls[:call_count]))
