"""Chooses the grid and block dimensions of a script's launch."""

import math
from collections.abc import Iterator
from itertools import product

from rsfront.abi.compiled_code import CudaCode
from rsfront.runtime.device.driver import Gpu
from rsfront.runtime.launch.request import LaunchRequest, Span

Dimensions = tuple[int, ...]

_WARP_SIZE = 32
_MAX_GRID_YZ = 65535
_MAX_SCRATCH_BYTES = 256 << 20  # for the stacks and partial results of all threads together
_PARTIALS_PER_THREAD = 64


def _count_threads(code: CudaCode, request: LaunchRequest) -> list[int]:
    """The threads needed along each axis, after thread coarsening and without a grid-stride loop."""
    (start, end), *others = request.iteration_spans
    x_count = (end - 1) // code.lanes - start // code.lanes + 1
    if request.key.kind == "combine" and code.partial_scope != "block":
        x_count = -(-x_count // _PARTIALS_PER_THREAD)
    return [x_count, *(end - start for start, end in others)]


def _choose_block(code: CudaCode, request: LaunchRequest, thread_counts: list[int]) -> list[int]:
    if code.block_size:
        return [code.max_threads, 1, 1] if request.key.linearized else [*code.block_size, 1]
    # A warp along each row coalesces accesses, and several rows let a stencil reuse cached inputs.
    rows = 1 << (thread_counts[1] - 1).bit_length()
    width = min(1 << (thread_counts[0] - 1).bit_length(), max(_WARP_SIZE, code.max_threads // rows))
    return [width, min(rows, code.max_threads // width), 1]


def choose_grid(code: CudaCode, request: LaunchRequest, gpu: Gpu) -> tuple[Dimensions, Dimensions]:
    """The grid and the block. The grid may not cover the launch: see `split_launch` and grid-stride loops."""
    thread_counts = _count_threads(code, request)
    block = _choose_block(code, request, thread_counts)
    grid = [-(-count // size) for count, size in zip(thread_counts, block)]
    grid[1:] = (min(count, _MAX_GRID_YZ) for count in grid[1:])
    if code.is_grid_stride:
        bytes_per_thread = code.stack_size + request.state_size * (code.partial_scope == "thread")
        threads = min(gpu.max_resident_threads, _MAX_SCRATCH_BYTES // (bytes_per_thread or 1)) or 1
        while math.prod(block) > threads:
            longer_axis = block[1] > block[0]
            block[longer_axis] = (block[longer_axis] + 1) // 2
        blocks = threads // math.prod(block)
        for axis in range(3):
            grid[axis] = min(grid[axis], blocks)
            blocks //= grid[axis]
    return tuple(grid), tuple(block)


def count_partials(code: CudaCode, grid: Dimensions, block: Dimensions) -> int:
    threads = math.prod(block)
    return (
        math.prod(grid)
        * {"thread": threads, "warp": -(-threads // _WARP_SIZE), "block": 1}[code.partial_scope]
    )


def split_launch(
    code: CudaCode, request: LaunchRequest, grid: Dimensions, block: Dimensions
) -> Iterator[tuple[Span, ...]]:
    """The (x, y, z) ranges to launch the grid on. There are several only if the grid's y or z was clamped."""
    x, *others = request.iteration_spans
    steps = [1 << 31 if code.is_grid_stride else grid[axis] * block[axis] for axis in (1, 2)]
    ranges = [
        [(offset, min(offset + step, end)) for offset in range(start, end, step)]
        for (start, end), step in zip(others, steps)
    ]
    return product([x], *ranges)
