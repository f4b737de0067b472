"""PGM, PPM and PFM files. Pillow reduces 16-bit colour to 8 bits, and has no colour PFM."""

import math
import re
from typing import BinaryIO

import numpy as np

from rsfront.cli.images.model import DecodedImage, require_single_frame, require_supported_size
from rsfront.cli.images.samples import expand_samples
from rsfront.runtime.memory.storage import Array

SIGNATURE = re.compile(rb"P[2356fF][\s#]")
_MAX_HEADER_SIZE = 1 << 16
_FIELD = rb"(?:\s|#[^\r\n]*+)++([^\s#]{1,32}+)"
_HEADER = re.compile(rb"P(.)" + 3 * _FIELD + rb"(?:#[^\r\n]*+)?\s")


def decode_netpbm(file: BinaryIO) -> DecodedImage:
    header = _HEADER.match(file.read(_MAX_HEADER_SIZE))
    if not (header and header[2].isdigit() and header[3].isdigit()):
        raise ValueError("its header is malformed")
    kind, width, height = header[1], int(header[2]), int(header[3])
    require_supported_size(width, height)
    shape = height, width, 3 if kind in b"36F" else 1
    file.seek(header.end())
    raster = memoryview(file.read())
    if kind in b"fF":
        values = _read_binary(raster, "<f4" if float(header[4]) < 0 else ">f4", shape)
        return DecodedImage(values[::-1].astype(np.float32), 32)
    max_value = int(header[4])
    if not 0 < max_value < 65536:
        raise ValueError(f"its maximum value, {max_value}, is not from 1 to 65535")
    if kind in b"23":
        values = np.array(re.sub(rb"#[^\r\n]*", b"", raster).split(), np.uint32).reshape(shape)
    else:
        values = _read_binary(raster, "u1" if max_value < 256 else ">u2", shape)
    if values.max() > max_value:
        raise ValueError(f"it has a sample of {values.max()}, above its maximum value of {max_value}")
    return DecodedImage(expand_samples(values, max_value), max_value.bit_length())


def _read_binary(raster: memoryview, dtype: str, shape: tuple[int, ...]) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if len(raster) < size:
        raise ValueError(f"it is truncated: {len(raster)} bytes of pixels, but {size} expected")
    if excess := bytes(raster[size:]):
        require_single_frame(1 + bool(SIGNATURE.match(excess.lstrip())))
        if excess.strip():  # a header with CRLF line endings would shift every sample by one byte
            raise ValueError(f"it has {len(raster)} bytes of pixels, but {size} expected")
    return np.frombuffer(raster[:size], dtype).reshape(shape)


def encode_netpbm(channels: Array) -> bytes:
    height, width, channel_count = channels.shape
    if channels.dtype.kind == "f":
        kind, scale, raster = "fF", "-1.0", channels[::-1].astype("<f4")
    else:
        kind, scale = "56", str(np.iinfo(channels.dtype).max)
        raster = channels.astype(channels.dtype.newbyteorder(">"))
    return f"P{kind[channel_count == 3]}\n{width} {height}\n{scale}\n".encode() + raster.tobytes()
