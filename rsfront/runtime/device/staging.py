"""Double-buffered copies through pinned memory: the host copies one chunk while the GPU copies the other."""

from typing import Any

import numpy as np

CHUNK_BYTES = 4 << 20


class StagingBuffers:
    """Holds PyCUDA objects, so it belongs to a Gpu and is used only with the context pushed."""

    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self._buffers = [cuda.pagelocked_empty(CHUNK_BYTES, np.uint8) for _ in range(2)]
        self._copy_events = [cuda.Event(cuda.event_flags.DISABLE_TIMING) for _ in range(2)]

    def copy_to_device(self, address: int, view: memoryview) -> None:
        data = np.frombuffer(view, np.uint8)
        for index, start in enumerate(range(0, data.size, CHUNK_BYTES)):
            chunk, event = data[start : start + CHUNK_BYTES], self._copy_events[index % 2]
            pinned = self._buffers[index % 2][: chunk.size]
            event.synchronize()
            pinned[:] = chunk
            self._cuda.memcpy_htod_async(address + start, pinned)
            event.record()

    def copy_to_host(self, view: memoryview, address: int) -> None:
        data = np.frombuffer(view, np.uint8)
        chunks = [data[start : start + CHUNK_BYTES] for start in range(0, data.size, CHUNK_BYTES)]
        for index in range(len(chunks) + 1):
            if index < len(chunks):
                self._cuda.memcpy_dtoh_async(
                    self._buffers[index % 2][: chunks[index].size], address + index * CHUNK_BYTES
                )
                self._copy_events[index % 2].record()
            if index:
                self._copy_events[1 - index % 2].synchronize()
                chunks[index - 1][:] = self._buffers[1 - index % 2][: chunks[index - 1].size]
