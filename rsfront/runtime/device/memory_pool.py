"""A caching allocator for device memory, with one free list for each exact size.

All work is queued on the default stream, so a released block can be reused at once. The exception is a block
that was exported to another library, which may still be using it on any stream.
"""

from collections import deque
from typing import Any

# Above either limit, the next allocation from the driver first frees every idle block.
_MAX_IDLE_BLOCKS = 1024
_MAX_IDLE_FRACTION = 0.25  # of the GPU's memory


class MemoryPool:
    """Owns every PyCUDA allocation of one GPU.

    Any thread may append to `released`. The methods require the Gpu's lock and, except for
    `pop_idle_block`, its context.
    """

    def __init__(self, cuda: Any, total_memory: int) -> None:
        self.released: deque[tuple[int, int, bool]] = deque()  # address, size, is_exported
        self._cuda = cuda
        self._max_idle_bytes = _MAX_IDLE_FRACTION * total_memory
        self._blocks: dict[int, Any] = {}  # in use or idle, by address
        self._idle: dict[int, list[int]] = {}  # addresses, by size
        self._idle_exported: dict[int, list[int]] = {}  # likewise, but reusable only after synchronizing
        self._idle_count = 0
        self._idle_bytes = 0

    def pop_idle_block(self, size: int) -> int:
        """The address of a block of `size` bytes that is reusable without a driver call, or 0."""
        self._collect_released()
        if self._idle.get(size):
            self._idle_count -= 1
            self._idle_bytes -= size
            return self._idle[size].pop()
        return 0

    def allocate_block(self, size: int) -> int:
        """The address of a reclaimed exported block, or else of a new one."""
        if size in self._idle_exported:
            self._reclaim_exported()
            return self.pop_idle_block(size)
        if self._idle_count > _MAX_IDLE_BLOCKS or self._idle_bytes > self._max_idle_bytes:
            self.free_idle_blocks()
        # Sizes are not rounded up, so that a memory checker detects every overrun.
        block = self._cuda.mem_alloc(max(size, 1))
        self._blocks[int(block)] = block
        return int(block)

    def free_idle_blocks(self) -> None:
        self._collect_released()
        # Synchronizing also raises an earlier fault, which `free` would only print.
        self._reclaim_exported()
        idle, self._idle, self._idle_count, self._idle_bytes = self._idle, {}, 0, 0
        for addresses in idle.values():
            for address in addresses:
                self._blocks.pop(address).free()

    def _collect_released(self) -> None:
        while self.released:
            address, size, is_exported = self.released.popleft()
            (self._idle_exported if is_exported else self._idle).setdefault(size, []).append(address)
            self._idle_count += 1
            self._idle_bytes += size

    def _reclaim_exported(self) -> None:
        """Wait for every stream, after which no work uses an idle block."""
        self._cuda.Context.synchronize()
        while self._idle_exported:
            size, addresses = self._idle_exported.popitem()
            self._idle.setdefault(size, []).extend(addresses)
