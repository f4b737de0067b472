"""A decoded image, and the checks that all decoders share."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from rsfront.runtime.memory.storage import Array

MAX_PIXEL_COUNT = 1 << 29


class DecodedImage(NamedTuple):
    channels: Array  # (y, x, channel), upright: grey or RGB, then straight alpha if the file has it
    bit_depth: int = 8  # of the file; samples of 9 to 15 bits are scaled to 16
    is_lossy: bool = False
    icc_profile: bytes | None = None
    color_chunks: Mapping[bytes, bytes] = MappingProxyType({})  # PNG's colour space chunks, by type
    exif: bytes = b""
    dpi: tuple[float, float] | None = None

    @property
    def is_gray(self) -> bool:
        return bool(self.channels.shape[-1] < 3)

    @property
    def has_alpha(self) -> bool:
        return has_alpha(self.channels)


InputData = DecodedImage | Array


class DataLossError(ValueError):
    """A loss that `--allow-loss` accepts."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}; {remedy}, or pass --allow-loss")


def has_alpha(channels: Array) -> bool:
    return bool(channels.shape[-1] % 2 == 0)


def require_supported_size(width: int, height: int) -> None:
    if not (width and height):
        raise ValueError(f"its size, {width}x{height}, is empty")
    if width * height > MAX_PIXEL_COUNT:
        raise ValueError(f"its size, {width}x{height}, exceeds the limit of {MAX_PIXEL_COUNT:,} pixels")


def require_single_frame(frame_count: int) -> None:
    if frame_count > 1:
        raise ValueError("it has several frames; save each as its own file")


def apply_orientation(channels: Array, orientation: int) -> Array:
    """A view of `channels` that undoes an EXIF `orientation`."""
    if orientation in (5, 6, 7, 8):
        channels = channels.swapaxes(0, 1)
    return channels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
