"""Reads image and `.npy` files at their full bit depth. Pillow decodes the formats that it reads exactly."""

__lazy_modules__ = ["rsfront.cli.images.tiff"]

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from rsfront.cli.images import netpbm, png
from rsfront.cli.images.model import (
    MAX_PIXEL_COUNT,
    DecodedImage,
    InputData,
    apply_orientation,
    require_single_frame,
    require_supported_size,
)
from rsfront.cli.images.samples import expand_samples
from rsfront.cli.images.tiff import decode_tiff
from rsfront.runtime.memory.pillow_images import read_pixels
from rsfront.runtime.memory.storage import Array

Image.MAX_IMAGE_PIXELS = MAX_PIXEL_COUNT

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOSSLESS_AVIF_MATRICES = (0, 16, 17)  # identity, and the reversible forms of YCgCo
_SRGB_PRIMARIES, _SRGB_TRANSFERS = (1, 2), (1, 2, 6, 13)  # code points of H.273; 2 is unspecified


def is_readable(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".npy", ".mpo") or Image.registered_extensions().get(suffix) in Image.OPEN


def read_file(path: Path) -> InputData:
    try:
        with path.open("rb") as stream:
            file = stream if stream.seekable() else io.BytesIO(stream.read())
            if path.suffix.lower() == ".npy":
                return np.lib.format.read_array(file, allow_pickle=False)
            return decode_image(file)
    except UnidentifiedImageError:
        reason = "it is not an image in a supported format"
    except Image.DecompressionBombError:
        reason = f"its size exceeds the limit of {MAX_PIXEL_COUNT:,} pixels"
    except Exception as error:  # decoders raise many types for a corrupt file
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    raise ValueError(f"cannot read {path}: {reason}")


def decode_image(file: BinaryIO) -> DecodedImage:
    """Checks the size in the header before it reads the pixels."""
    signature = file.read(4)
    file.seek(0)
    if netpbm.SIGNATURE.match(signature):
        return netpbm.decode_netpbm(file)
    if signature in _TIFF_SIGNATURES and (decoded := decode_tiff(file)):
        return decoded
    with Image.open(file) as image:
        require_supported_size(*image.size)
        # Further frames of a camera's JPEG, or of a TIFF that was checked above, are previews.
        if image.format not in ("MPO", "TIFF"):
            require_single_frame(getattr(image, "n_frames", 1))
        if decode := _DECODERS.get(image.format or ""):
            file.seek(0)
            decoded = decode(image, file.read())
        else:
            decoded = _decode_with_pillow(image)
        # Pillow has applied a TIFF's orientation, and removed the tag.
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        dpi = image.info.get("dpi")
        return decoded._replace(
            channels=apply_orientation(decoded.channels, orientation),
            exif=_serialize_exif(image),
            dpi=(float(dpi[0]), float(dpi[1])) if dpi and all(0 < value < 65536 for value in dpi) else None,
        )


def _serialize_exif(image: Image.Image) -> bytes:
    """Without the orientation, the pixel dimensions and the thumbnail, which would not match the result."""
    if "exif" in image.info:
        with suppress(ValueError, TypeError, struct.error):  # malformed tags do not make the pixels unusable
            exif = image.getexif()
            exif.pop(ExifTags.Base.Orientation, None)
            for tag in ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight:
                exif.get_ifd(ExifTags.IFD.Exif).pop(tag, None)
            return exif.tobytes() if exif else b""
    return b""


def _decode_with_pillow(image: Image.Image) -> DecodedImage:
    is_deep = re.search(r";16[BLN]|SGI16|BC6H", str(getattr(image, "tile", "")))
    if is_deep and not image.mode.startswith("I"):
        raise ValueError(f"{image.format} with 16 bits a channel is not supported; convert it to PNG or TIFF")
    channels, icc_profile = read_pixels(image)
    return DecodedImage(channels, 8 * channels.itemsize, image.format in ("JPEG", "MPO"), icc_profile)


def _expand_channels(values: Array, bit_depth: int) -> Array:
    values = np.atleast_3d(values)
    return expand_samples(values, (1 << bit_depth) - 1) if values.dtype == np.uint16 else values


def _decode_png(image: Image.Image, data: bytes) -> DecodedImage:
    chunks = png.read_leading_chunks(data)
    bit_depth = chunks[b"IHDR"][8]
    # Pillow does not scale the transparent value of 2-bit and 4-bit grey.
    if bit_depth == 16 or (bit_depth < 8 and image.mode == "L" and b"tRNS" in chunks):
        import imagecodecs  # noqa: PLC0415

        channels = np.atleast_3d(imagecodecs.png_decode(data))
        decoded = DecodedImage(channels, 8 * channels.itemsize, icc_profile=image.info.get("icc_profile"))
    else:
        decoded = _decode_with_pillow(image)
    return decoded._replace(color_chunks={key: chunks[key] for key in png.COLOR_CHUNK_TYPES if key in chunks})


def _decode_webp(image: Image.Image, data: bytes) -> DecodedImage:
    offset = 12  # past the RIFF header
    while offset < len(data) and not data.startswith(b"VP8 ", offset):
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + size + size % 2
    return _decode_with_pillow(image)._replace(is_lossy=offset < len(data))


def _decode_avif(image: Image.Image, data: bytes) -> DecodedImage:
    import imagecodecs  # noqa: PLC0415

    info = imagecodecs.avif_info(data)
    if (bit_depth := info["bitspersample"]) > 8:
        channels = _expand_channels(imagecodecs.avif_decode(data), bit_depth)
        decoded = DecodedImage(channels, bit_depth, icc_profile=info["iccprofile"])
    else:
        decoded = _decode_with_pillow(image)
    is_color = info["pixelformat"] != imagecodecs.AVIF.PIXEL_FORMAT.YUV400
    is_srgb = info["primaries"] in _SRGB_PRIMARIES and info["transfer"] in _SRGB_TRANSFERS
    return decoded._replace(
        is_lossy=is_color and info["matrix"] not in _LOSSLESS_AVIF_MATRICES,
        color_chunks={} if is_srgb else {b"cICP": bytes([info["primaries"], info["transfer"], 0, 1])},
    )


def _decode_jpeg2000(image: Image.Image, data: bytes) -> DecodedImage:
    import imagecodecs  # noqa: PLC0415

    info = imagecodecs.jpeg2k_info(data)
    if info["dtype"] == np.uint8:
        decoded = _decode_with_pillow(image)
        return decoded if image.mode == "CMYK" else decoded._replace(icc_profile=info["iccprofile"])
    if image.mode == "CMYK":
        raise ValueError(f"{info['bitspersample']}-bit CMYK is not supported; convert it to RGB")
    values = imagecodecs.jpeg2k_decode(data, planar=False, applyicc=False)
    bit_depth = info["bitspersample"]
    return DecodedImage(_expand_channels(values, bit_depth), bit_depth, icc_profile=info["iccprofile"])


_DECODERS = {"PNG": _decode_png, "WEBP": _decode_webp, "AVIF": _decode_avif, "JPEG2000": _decode_jpeg2000}
