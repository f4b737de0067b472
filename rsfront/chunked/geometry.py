"""The position of a chunk within its array, and the layout in which compiled code reads it."""

from collections.abc import Sequence
from typing import NamedTuple

from rsfront.runtime.launch.request import Span
from rsfront.runtime.memory.buffer import Shape

# The ints of the metadata static: those of the chunk, then those of each window.
CHUNK_FIELDS = ("start_x", "start_y", "start_z", "width", "height")
WINDOW_FIELDS = ("object", "rank", "start_x", "start_y", "start_z", "size_x", "size_y", "size_z")


def to_xyz(values: Shape, default: int) -> Shape:
    """Converts from NumPy's axis order. `default` fills in the absent axes."""
    return (*reversed(values), default, default, default)[:3]


class ChunkRegion(NamedTuple):
    """All fields are in NumPy's axis order, without the lane axis."""

    array_shape: Shape
    start: Shape
    shape: Shape
    window_start: Shape  # of the chunk with its halo

    def clip_spans(self, spans: Sequence[Span], origin: Shape) -> tuple[Span, ...]:
        """Returns the intersection of the x, y and z `spans` with the chunk, relative to `origin`."""
        axes = zip(spans, to_xyz(self.start, 0), to_xyz(self.shape, 1), to_xyz(origin, 0))
        return tuple(
            (min(max(low, start), start + size) - offset, min(max(high, start), start + size) - offset)
            for (low, high), start, size, offset in axes
        )
