"""The key that selects one compiled variant of a script's entry point."""

from typing import Literal, NamedTuple

SpecializedValues = tuple[tuple[int, int], ...]  # (offset, value) of each specialized byte of the globals


class StridedArgument(NamedTuple):
    """A launch argument whose cells are not contiguous."""

    number: int  # object number
    cell_size: int  # bytes
    has_lane_stride: bool  # the lanes of a vector cell are not contiguous either
    constant_strides: tuple[tuple[str, int], ...] = ()  # the `layouts.STRIDES` fields compiled as constants


class VariantKey(NamedTuple):
    """An entry point, with the launch properties that its code is specialized on."""

    kind: Literal["kernel", "accumulate", "combine", "finalize", "invoke", "init"]
    slot: int = 0
    linearized: bool = False  # the launch range is a single 1-D span of work items
    wide_offsets: bool = False  # offsets have 64 bits, because some object is 2 GiB or larger
    packed: tuple[int, ...] = ()  # the arguments whose 3-vectors have no fourth lane
    serial: bool = False
    aliased: bool = False  # a written object is also accessible through another name
    writes_through: bool = False  # CPU: written arrays overlap, so each store is reported to the runtime
    strided: tuple[StridedArgument, ...] = ()
    specialized_values: SpecializedValues = ()
    # CUDA
    unaligned: bool = False  # some array does not start at a multiple of 16 bytes
    max_coarsening: int = 16  # upper bound on the work items per thread

    @property
    def is_launch(self) -> bool:
        return self.kind in ("kernel", "accumulate", "combine")
