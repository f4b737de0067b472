"""Validates the arguments that describe a 4:2:0 frame, and locates the planes of a packed one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rsfront.runtime.memory.buffer import YUV_FORMATS, AllocationType, Shape, compute_yuv_layout
from rsfront.runtime.memory.storage import Array


def check_yuv_format(format: str) -> None:
    if format not in YUV_FORMATS:
        raise ValueError(f"format is {format!r}, but needs to be one of {', '.join(YUV_FORMATS)}")


def label_planes(planes: Sequence[Any], name: str) -> list[tuple[Any, str]]:
    """Pairs each plane with its name in error messages."""
    if len(planes) != 3:
        raise ValueError(f"{name} has {len(planes)} planes, but needs three: Y, U and V")
    return [(plane, f"plane {letter}") for plane, letter in zip(planes, "YUV")]


def check_plane_shapes(plane_shapes: Sequence[Shape], frame_shape: Shape) -> None:
    chroma_shape = tuple((size + 1) // 2 for size in frame_shape)
    for letter, shape, expected in zip("YUV", plane_shapes, (frame_shape, chroma_shape, chroma_shape)):
        if shape != expected:
            raise ValueError(f"plane {letter} has shape {shape}, but needs {expected}")


def view_planes(frame: Array, layout: AllocationType) -> list[Array]:
    """The Y, U and V planes within the bytes of a packed frame."""
    height, width = layout.shape
    _, (u_offset, v_offset, pitch, step) = compute_yuv_layout(width, height, *YUV_FORMATS[layout.yuv])
    chroma_shape = (height + 1) // 2, (width + 1) // 2
    chroma = [
        np.lib.stride_tricks.as_strided(frame[offset:], chroma_shape, (pitch, step))
        for offset in (u_offset, v_offset)
    ]
    return [frame[: height * width].reshape(height, width), *chroma]
