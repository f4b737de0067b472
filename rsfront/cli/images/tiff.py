"""TIFF files, through tifffile. Pillow reads only some sample types, and reduces others to 8 bits."""

import io
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from rsfront.cli.images.model import (
    DecodedImage,
    apply_orientation,
    require_single_frame,
    require_supported_size,
)
from rsfront.cli.images.samples import expand_samples, get_full_scale
from rsfront.runtime.memory.storage import Array

_UNITS_PER_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}
_COLOR_CHANNEL_COUNTS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


def decode_tiff(stream: BinaryIO) -> DecodedImage | None:
    """None for an 8-bit file in a colour model that Pillow converts, such as CMYK or YCbCr."""
    with tifffile.TiffFile(stream) as file:
        page: Any = file.pages.first
        require_supported_size(page.imagewidth, page.imagelength)
        if page.is_reduced:
            raise ValueError("its first image is only a preview, as in a camera's raw file")
        require_single_frame(sum(not frame.aspage().is_reduced for frame in file.pages[:2]))
        require_single_frame(page.imagedepth)
        require_single_frame(file.series[0].size // page.size)
        require_single_frame(sum(not series.keyframe.is_reduced for series in file.series))
        if page.photometric == PHOTOMETRIC.PALETTE and page.samplesperpixel == 1:
            channels = _get_palette(page.colormap)[page.asarray().astype(np.uint16)]
            bit_depth = 8 * channels.itemsize
        elif page.photometric in _COLOR_CHANNEL_COUNTS:
            channels, bit_depth = _read_channels(page), int(np.max(page.bitspersample))
        elif page.dtype.itemsize == 1:
            return None
        else:
            model = getattr(page.photometric, "name", page.photometric)
            raise ValueError(f"{page.bitspersample}-bit {model} is not supported; convert it to RGB")
        scale = _UNITS_PER_INCH.get(page.resolutionunit) if "XResolution" in page.tags else None
        return DecodedImage(
            apply_orientation(channels, page.tags.valueof("Orientation", 1)),
            bit_depth,
            is_lossy=page.compression == COMPRESSION.JPEG,
            icc_profile=page.iccprofile,
            dpi=(page.resolution[0] * scale, page.resolution[1] * scale) if scale else None,
        )


def _get_palette(colormap: Array) -> Array:
    """A colour map always has 16 bits. Writers store an 8-bit value times 256 or 257."""
    high, low = np.divmod(colormap.T, 256)
    return np.asarray(high.astype(np.uint8) if (low == 0).all() or (low == high).all() else colormap.T)


def _read_channels(page: Any) -> Array:
    color_count = _COLOR_CHANNEL_COUNTS[page.photometric]
    if page.samplesperpixel > color_count + 1 or page.dtype.kind == "c":
        raise ValueError(f"it has {page.samplesperpixel} channels of {page.dtype}; convert it to a .npy file")
    planes = page.asarray(squeeze=False)[:, 0]  # (plane, y, x, interleaved channel)
    channels: Array = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if channels.dtype.kind in "ub" and isinstance(page.bitspersample, int) and page.bitspersample <= 16:
        channels = expand_samples(channels, (1 << page.bitspersample) - 1)
    color, full_scale = channels[..., :color_count], get_full_scale(channels.dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        color[...] = full_scale - color if full_scale else ~color
    if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
        alpha = channels[..., -1:] / (full_scale or np.iinfo(channels.dtype).max)
        straight = color / np.where(alpha == 0, 1, alpha)
        is_float = channels.dtype.kind == "f"
        color[...] = straight if is_float else np.rint(straight).clip(max=np.iinfo(channels.dtype).max)
    return channels


def encode_tiff(image: DecodedImage) -> bytes:
    file, channels = io.BytesIO(), image.channels
    tifffile.imwrite(
        file,
        channels[..., 0] if channels.shape[-1] == 1 else channels,
        photometric=PHOTOMETRIC.MINISBLACK if image.is_gray else PHOTOMETRIC.RGB,
        planarconfig="contig" if channels.shape[-1] > 1 else None,
        extrasamples=[EXTRASAMPLE.UNASSALPHA] if image.has_alpha else None,
        iccprofile=image.icc_profile,
        resolution=image.dpi,
        metadata=None,
    )
    return file.getvalue()
