"""What each image format can store, and its encoder."""

__lazy_modules__ = ["rsfront.cli.images.tiff"]

import io
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rsfront.cli.images import netpbm, png
from rsfront.cli.images.model import DecodedImage
from rsfront.cli.images.samples import FLOAT32, UINT8, UINT16, DType
from rsfront.cli.images.tiff import encode_tiff
from rsfront.runtime.memory.storage import Array

_LOSSY_QUALITY, _LOSSLESS_AVIF_QUALITY = 95, 100
_CODESTREAM_SUFFIXES = (".j2k", ".j2c", ".jpc")  # JPEG 2000 with no container
_TIFF_DTYPES = tuple(map(np.dtype, ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8")))


class ImageFormat(NamedTuple):
    name: str
    encode: Callable[[DecodedImage], bytes]
    dtypes: tuple[DType, ...] = (UINT8,)
    has_alpha: bool = True
    has_gray: bool = True  # both with and without alpha
    has_icc_profile: bool = False
    has_color_chunks: bool = False
    needs_verification: bool = False  # the encoder may quantise or resize, with no error


def is_writable(suffix: str) -> bool:
    return suffix.lower() == ".npy" or Image.registered_extensions().get(suffix.lower()) in Image.SAVE


def get_format(suffix: str, bit_depth: int) -> ImageFormat:
    """`bit_depth` is that of the input image."""
    if not is_writable(suffix):
        raise ValueError(f"{suffix or 'this format'} cannot be written; choose another with --suffix")
    name = Image.registered_extensions()[suffix]
    encode = partial(_encode_with_pillow, name)
    match name:
        case "PNG":
            return ImageFormat(
                name, _encode_png, (UINT8, UINT16), has_icc_profile=True, has_color_chunks=True
            )
        case "TIFF":
            return ImageFormat(name, encode_tiff, _TIFF_DTYPES, has_icc_profile=True)
        case "PPM":
            name, dtypes = ("PFM", (FLOAT32,)) if suffix == ".pfm" else (name, (UINT8, UINT16))
            return ImageFormat(
                name, lambda image: netpbm.encode_netpbm(image.channels), dtypes, has_alpha=False
            )
        case "JPEG2000":
            is_jp2 = suffix not in _CODESTREAM_SUFFIXES
            encode = partial(_encode_jpeg2000, "JP2" if is_jp2 else "J2K")
            return ImageFormat(name, encode, (UINT8, UINT16), has_icc_profile=is_jp2)
        case "AVIF":  # stores at most 12 bits
            avif_dtypes = (UINT8, UINT16) if 8 < bit_depth <= 12 else (UINT8,)
            return ImageFormat(name, _encode_avif, avif_dtypes, has_icc_profile=True, has_color_chunks=True)
        case "WEBP":
            return ImageFormat(name, _encode_webp, has_icc_profile=True)
        case "JPEG" | "MPO":
            return ImageFormat(
                name, partial(encode, quality=_LOSSY_QUALITY), has_alpha=False, has_icc_profile=True
            )
        case "GIF":
            return ImageFormat(name, _encode_gif, needs_verification=True)
        case "BMP" | "DIB" | "EPS" | "PCX":
            return ImageFormat(name, encode, has_alpha=False)
        case "QOI" | "SGI" | "ICNS":
            return ImageFormat(name, encode, has_gray=False, needs_verification=True)
        case "PDF":
            return ImageFormat(name, encode)
    return ImageFormat(name, encode, needs_verification=True)


def create_pillow_image(channels: Array) -> Image.Image:
    return Image.fromarray(_squeeze_gray(channels))


def _squeeze_gray(channels: Array) -> Array:
    return np.ascontiguousarray(channels[..., 0] if channels.shape[-1] == 1 else channels)


def _save_image(image: Image.Image, name: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, name, **options)
    return file.getvalue()


def _encode_with_pillow(name: str, image: DecodedImage, **options: Any) -> bytes:
    metadata = {"icc_profile": image.icc_profile, "exif": image.exif, "dpi": image.dpi}
    options |= {key: value for key, value in metadata.items() if value}
    return _save_image(create_pillow_image(image.channels), name, **options)


def _encode_png(image: DecodedImage) -> bytes:
    if image.channels.dtype == UINT8:
        return png.insert_chunks(_encode_with_pillow("PNG", image), image.color_chunks)
    import imagecodecs  # noqa: PLC0415

    # Pillow serialises the metadata, around one 8-bit pixel.
    chunks = png.read_leading_chunks(
        _encode_png(image._replace(channels=image.channels[:1, :1].astype(UINT8)))
    )
    del chunks[b"IHDR"]
    return png.insert_chunks(bytes(imagecodecs.png_encode(_squeeze_gray(image.channels))), chunks)


def _encode_webp(image: DecodedImage) -> bytes:
    if image.is_gray:  # WebP stores only RGB, to which a grey profile does not apply
        image = image._replace(icc_profile=None)
    # Without `exact`, libwebp changes the colour of transparent pixels.
    options = {"quality": _LOSSY_QUALITY} if image.is_lossy else {"lossless": True, "exact": True}
    return _encode_with_pillow("WEBP", image, **options)


def _encode_avif(image: DecodedImage) -> bytes:
    import imagecodecs  # noqa: PLC0415

    channels, bit_depth = image.channels, 8
    if channels.dtype == UINT16:
        bit_depth = 10 if image.bit_depth <= 10 else 12
        channels = ((channels.astype(np.uint32) * ((1 << bit_depth) - 1) + 32767) // 65535).astype(UINT16)
    primaries, transfer = image.color_chunks.get(b"cICP", (None, None))[:2]
    encoded = imagecodecs.avif_encode(
        _squeeze_gray(channels),
        _LOSSY_QUALITY if image.is_lossy else _LOSSLESS_AVIF_QUALITY,
        speed=6,
        bitspersample=bit_depth,
        primaries=primaries,
        transfer=transfer,
        iccprofile=image.icc_profile,
    )
    return bytes(encoded)


def _encode_jpeg2000(container: str, image: DecodedImage) -> bytes:
    import imagecodecs  # noqa: PLC0415

    encoded = imagecodecs.jpeg2k_encode(
        _squeeze_gray(image.channels),
        codecformat=container,
        planar=False,
        reversible=True,
        iccprofile=image.icc_profile,
    )
    return bytes(encoded)


def _encode_gif(image: DecodedImage) -> bytes:
    """Builds the palette here if the colours fit, since Pillow's quantiser merges RGBA colours even then."""
    rgba = create_pillow_image(image.channels).convert("RGBA")
    if rgba.getcolors(256) is None:
        return _encode_with_pillow("GIF", image)
    colors, indices = np.unique(np.asarray(rgba).view(np.uint32)[..., 0], return_inverse=True)
    palette = colors.view(np.uint8).reshape(-1, 4)
    indices = indices.astype(UINT8)
    options = {}
    if len(transparent := np.flatnonzero(palette[:, 3] == 0)):
        options["transparency"] = indices[np.isin(indices, transparent)] = int(transparent[0])
    indexed = Image.fromarray(indices)
    indexed.putpalette(palette[:, :3].tobytes())
    return _save_image(indexed, "GIF", **options)
