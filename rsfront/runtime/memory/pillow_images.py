"""Converts between PIL images and arrays of pixels. Pillow is imported only if an image is involved."""

from __future__ import annotations

__lazy_modules__ = ["PIL.Image", "PIL.ImageCms"]

import io
import math
import sys
from typing import NamedTuple, TypeGuard

import numpy as np
from PIL.Image import Image, fromarray
from PIL.ImageCms import ImageCmsProfile, createProfile, profileToProfile

from rsfront.runtime.conversion import convert_numbers
from rsfront.runtime.elements import PACKED_CHANNEL_BITS, Element, unpack_channels
from rsfront.runtime.memory.storage import Array

MODES_BY_CHANNEL_COUNT = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_DIRECT_MODES = MODES_BY_CHANNEL_COUNT.values()
_STRAIGHT_ALPHA_MODES = {"La": "LA", "RGBa": "RGBA"}  # by premultiplied mode
# Pillow converts these dtypes itself, but wraps or overflows.
_GRAY_DTYPES = {"int8": np.dtype(np.int32), "uint32": np.dtype(np.int32), "float64": np.dtype(np.float32)}


class Pixels(NamedTuple):
    channels: Array  # (y, x, channel): grey or RGB, then straight alpha if the image has transparency
    icc_profile: bytes | None


def is_image(value: object) -> TypeGuard[Image]:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def read_pixels(image: Image) -> Pixels:
    """Converts any mode to grey or RGB. The dtype is uint8, except for the modes I;16, I and F."""
    profile = image.info.get("icc_profile")
    if image.mode == "CMYK" and profile:
        srgb = ImageCmsProfile(createProfile("sRGB"))
        converted = profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        return Pixels(np.asarray(converted), srgb.tobytes())
    if image.mode[0] in "IF":
        return Pixels(_read_deep_gray(image), profile)
    channel_count = (1 if image.mode in ("1", "L", "LA", "La") else 3) + image.has_transparency_data
    mode = MODES_BY_CHANNEL_COUNT[channel_count]
    channels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return Pixels(channels, None if image.mode == "LAB" else profile)


def _read_deep_gray(image: Image) -> Array:
    """Pillow has no mode with alpha above 8 bits, so a transparent value is expanded here."""
    gray = np.asarray(image)
    gray = gray.astype(gray.dtype.newbyteorder("="), copy=False)
    if not image.has_transparency_data:
        return gray[..., None]
    # Only a 16-bit PNG has a transparent value, which Pillow keeps in a conversion to I or F.
    alpha = np.where(gray == image.info["transparency"], 0, 65535)
    return np.dstack([gray, alpha.astype(gray.dtype)])


def convert_to_array(image: Image, name: str, element: Element | None = None) -> Array:
    """A read-only array of the image's pixels. It gains the channels that `element` adds without loss."""
    if straight_mode := _STRAIGHT_ALPHA_MODES.get(image.mode):
        raise TypeError(
            f"{name} is a PIL image of mode {image.mode}, which has premultiplied alpha; convert it with "
            f"image.convert('{straight_mode}'), or pass np.asarray(image) for the premultiplied values"
        )
    channels = read_pixels(image).channels
    if image.mode == "1" and channels.shape[-1] == 1 and (element is None or element.dtype == bool):
        channels = channels != 0
    if element and element.dtype == channels.dtype:
        channels = _match_channels(channels, image, element, name)
    array = channels[..., 0] if channels.shape[-1] == 1 else channels
    array.flags.writeable = False
    return array


def _match_channels(channels: Array, image: Image, element: Element, name: str) -> Array:
    count, required_count = channels.shape[-1], math.prod(element.lanes)
    has_alpha = count % 2 == 0
    if element.name == "a_8" and has_alpha:
        return channels[..., -1:]
    if count == required_count or (count == 4 and element.is_padded):
        return channels
    mode = MODES_BY_CHANNEL_COUNT.get(required_count)
    if mode and count < required_count and channels.dtype == np.uint8 and has_alpha <= mode.endswith("A"):
        return np.asarray(convert_to_image(channels).convert(mode))
    # Scalar cells take each channel as a cell, unless the caller may have meant the image's one raw band.
    if (
        required_count == 1
        and not element.kind
        and count == len(image.getbands())
        and image.mode in _DIRECT_MODES
    ):
        return channels
    raise make_channel_error(image, element, name)


def make_channel_error(image: Image, element: Element, name: str) -> TypeError:
    mode = MODES_BY_CHANNEL_COUNT.get(math.prod(element.lanes))
    conversion = f"np.asarray(image.convert('{mode}')), or " if mode and element.dtype == np.uint8 else ""
    return TypeError(
        f"{name} is a PIL image of mode {image.mode}{' with transparency' * image.has_transparency_data}, "
        f"whose channels do not match cells of {element.name}; "
        f"pass {conversion}np.asarray(image) for its raw values"
    )


def convert_to_image(cells: Array, element: Element | None = None) -> Image:
    """`cells` has the axes (y, x), then any channels. `element` gives their pixel format."""
    format = element.name if element else ""
    if format in PACKED_CHANNEL_BITS:
        maxima = (1 << np.array(PACKED_CHANNEL_BITS[format])) - 1
        cells = np.rint(unpack_channels(cells, format) * 255 / maxima).astype(np.uint8)[..., ::-1]
    elif format == "a_8":
        cells = np.dstack([np.zeros_like(cells), cells])
    elif cells.ndim == 2 and (dtype := _GRAY_DTYPES.get(cells.dtype.name)):
        cells = convert_numbers(cells, dtype, "the allocation", f"a PIL image ({dtype})")
    try:
        return fromarray(cells[..., 0] if cells.shape[2:] == (1,) else cells)
    except TypeError:
        raise TypeError(f"Pillow has no kind of image for cells of {format}") from None
