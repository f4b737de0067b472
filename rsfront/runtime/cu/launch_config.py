"""Validates or chooses the grid, block and dynamic shared memory of a `__global__` launch."""

import math
import operator
from dataclasses import dataclass
from typing import Any

from rsfront.backends.cuda.cu_compiler import CompiledKernel
from rsfront.runtime.device.driver import CudaFunction, Gpu

Dimensions = tuple[int, ...]
LaunchConfig = tuple[Dimensions, Dimensions, int]  # the grid, the block and the dynamic shared memory

_WARP_SIZE = 32
_PREFERRED_BLOCK_SIZES = (256, 128, 512, 64, 1024, 32)  # the first wins among those of equal occupancy
_REGISTER_UNIT = 8  # a thread's register count is rounded up to a multiple of this


def normalize_sizes(sizes: Any) -> int | Dimensions | None:
    """Converts to plain integers, or raises TypeError. Only these may be cache keys, because 1.0 == 1."""
    if isinstance(sizes, (tuple, list)):
        return tuple(map(operator.index, sizes))
    return None if sizes is None else operator.index(sizes)


def _parse_dimensions(argument: Any, name: str, minimum: int) -> Dimensions:
    try:
        sizes = tuple(map(operator.index, argument if isinstance(argument, tuple | list) else (argument,)))
    except TypeError:
        raise TypeError(
            f"{name} is {argument!r}, but needs to be an integer or a tuple of them: (x, y, z)"
        ) from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < minimum:
        raise ValueError(f"{name} is {argument!r}, but needs one to three sizes, each {minimum} or more")
    return (*sizes, 1, 1)[:3]


@dataclass
class LaunchConfigResolver:
    """Applies the limits of one kernel and its GPU to launch options."""

    name: str
    entry: CompiledKernel
    function: CudaFunction
    gpu: Gpu

    def resolve_config(self, grid: Any, block: Any, threads: Any, shared: Any) -> LaunchConfig:
        if (grid is None) == (threads is None) or (grid is not None and block is None):
            raise TypeError(f"{self.name} needs either threads=, or grid= and block=")
        shared = self._check_shared_size(shared)
        total = None if threads is None else _parse_dimensions(threads, "threads", 0)
        block_shape = (
            self._choose_block(total, shared)
            if total and block is None
            else _parse_dimensions(block, "block", 1)
        )
        self._check_block(block_shape)
        blocks = (
            tuple(-(-n // size) for n, size in zip(total, block_shape))
            if total
            else _parse_dimensions(grid, "grid", 0)
        )
        self._check_axes(blocks, "grid")
        return blocks, block_shape, shared

    def _check_shared_size(self, argument: Any) -> int:
        if not hasattr(argument, "__index__"):
            raise TypeError(f"shared is {argument!r}, but needs to be a number of bytes")
        static_size = self.entry.resources.shared
        limit = self.gpu.get_attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - static_size
        if not 0 <= (size := operator.index(argument)) <= limit:
            suffix = f", in addition to the {static_size:,} that {self.name} declares" * bool(static_size)
            raise ValueError(
                f"shared is {size:,}, but a block on this GPU can have 0 to {limit:,} bytes{suffix}"
            )
        return size

    def _check_axes(self, sizes: Dimensions, option: str) -> None:
        for axis, size in zip("XYZ", sizes):
            if size > (limit := self.gpu.get_attribute(f"MAX_{option.upper()}_DIM_{axis}")):
                raise ValueError(f"{option} is {sizes}, but this GPU limits its {axis.lower()} to {limit:,}")

    def _check_block(self, block_shape: Dimensions) -> None:
        limits = (
            (self.entry.launch_bound, f"the __launch_bounds__ of {self.name} allow"),
            (self.gpu.get_attribute("MAX_THREADS_PER_BLOCK"), "this GPU allows"),
            (self.function.get_max_threads(), f"{self.entry.resources.registers} registers per thread allow"),
        )
        for limit, cause in limits:
            if limit and math.prod(block_shape) > limit:
                raise ValueError(
                    f"block is {block_shape}, which is {math.prod(block_shape):,} threads, "
                    f"but {cause} {limit:,}"
                )
        self._check_axes(block_shape, "block")

    def _choose_block(self, total: Dimensions, shared: int) -> Dimensions:
        limit = self.function.get_max_threads()
        bound = self.entry.launch_bound
        count = (
            min(bound, limit)
            if bound
            else max(
                (size for size in _PREFERRED_BLOCK_SIZES if size <= limit),
                key=lambda size: self._estimate_occupancy(size, shared),
            )
        )
        if total[1] == total[2] == 1:
            return count, 1, 1
        # A launch bound that is a perfect square most likely describes a square tile.
        width = (
            math.isqrt(count) if bound and math.isqrt(count) ** 2 == count else math.gcd(count, _WARP_SIZE)
        )
        return width, count // width, 1

    def _estimate_occupancy(self, block_size: int, shared: int) -> int:
        """The occupancy of a multiprocessor, in threads, with blocks of `block_size` threads."""
        get_attribute, resources = self.gpu.get_attribute, self.entry.resources
        registers = block_size * max(resources.registers + -resources.registers % _REGISTER_UNIT, 1)
        memory = resources.shared + shared + get_attribute("RESERVED_SHARED_MEMORY_PER_BLOCK")
        return block_size * min(
            get_attribute("MAX_BLOCKS_PER_MULTIPROCESSOR"),
            get_attribute("MAX_THREADS_PER_MULTIPROCESSOR") // block_size,
            get_attribute("MAX_REGISTERS_PER_MULTIPROCESSOR") // registers,
            get_attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR") // max(memory, 1),
        )
