"""PNG chunks, for the metadata that neither Pillow nor imagecodecs carries at every bit depth."""

import struct
import zlib
from collections.abc import Mapping

COLOR_CHUNK_TYPES = (b"cICP", b"gAMA", b"cHRM", b"sRGB")
_SIGNATURE_SIZE, _HEADER_END = 8, 33


def read_leading_chunks(data: bytes) -> dict[bytes, bytes]:
    """The chunks before the pixels, by type."""
    chunks: dict[bytes, bytes] = {}
    offset = _SIGNATURE_SIZE
    while True:
        size, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type == b"IDAT":
            return chunks
        chunks[chunk_type] = data[offset + 8 : offset + 8 + size]
        offset += 12 + size


def insert_chunks(data: bytes, chunks: Mapping[bytes, bytes]) -> bytes:
    framed = (
        struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))
        for chunk_type, body in chunks.items()
    )
    return b"".join([data[:_HEADER_END], *framed, data[_HEADER_END:]])
