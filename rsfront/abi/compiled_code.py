"""The result of compiling one entry point: analysis results and machine code."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class AccessSet:
    """The objects that some code reads, or those that it writes."""

    objects: list[int] = field(default_factory=list)  # the object numbers of arguments and statics
    via_statics: list[int] = field(default_factory=list)  # the statics whose handle or pointer is followed
    may_access_any: bool = False  # any allocation, or any static whose address is taken
    # Refines `may_access_any`: the user-data offsets of the handles followed, and whether there are others.
    parameter_offsets: list[int] = field(default_factory=list)
    beyond_parameters: bool = False


@dataclass(frozen=True)
class AccessOrder:
    """The aliasing that the order of a kernel's loads and stores permits."""

    is_pointwise: bool  # its output may be one of its inputs
    stencil_sources: list[int]  # see `passes.analysis.access_order.find_stencil_sources`


@dataclass(frozen=True, kw_only=True)
class KernelInfo:
    """The target-independent analysis results for one entry point."""

    name: str
    reads: AccessSet
    writes: AccessSet
    stack_size: int  # bytes per thread
    serial: bool  # work items run in order, on the host
    serial_across_rows: bool  # serial unless the launch has a single row
    uses_host_callbacks: bool
    uses_random: bool
    specializable_offsets: list[int]  # the bytes of the globals that are worth specializing on
    may_leave_cell: bool = False  # an old-style kernel may follow its pointers out of its own cells


@dataclass(frozen=True, kw_only=True)
class CompiledCode(KernelInfo):
    """Machine code, with the metadata that the runtime needs to launch it."""

    fault_sites: list[dict[str, Any]] = field(default_factory=list)
    lanes: int = 1  # the vector width, or the CUDA coarsening factor
    binary: bytes = field(default=b"", repr=False)


@dataclass(frozen=True, kw_only=True)
class CpuCode(CompiledCode):
    uses_column_tiles: bool  # it accesses an image by column, so tall tiles use whole cache lines
    has_loops: bool  # if so, `cost` is unreliable
    cost: int  # estimated operations per work item


@dataclass(frozen=True, kw_only=True)
class CudaCode(CompiledCode):
    """The defaults describe a serial launch, which runs on the host and has no device code."""

    symbol: str = ""
    block_size: list[int] = field(default_factory=list)  # threads in x and y, if a pragma sets them
    max_threads: int = 0  # per block
    partial_scope: Literal["thread", "warp", "block"] = "thread"  # the scope of one partial result
    is_grid_stride: bool = False  # launch a small grid, to amortize a fixed cost per thread or block
    table_rows: list[list[int]] = field(default_factory=list)  # [object number, is indirect via that static]
    invariant_ranges: list[list[int]] = field(
        default_factory=list
    )  # [start, end] of the globals passed by value
    needs_table: bool = False
    is_recursive: bool = False
    call_stack_size: int = 0  # bytes to reserve per thread, if `is_recursive`
