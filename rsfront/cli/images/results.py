"""Writes a kernel's result, with the channels, bit depth and metadata of its input images."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsfront.cli.images.cells import get_channel_count, is_opaque
from rsfront.cli.images.decoding import decode_image
from rsfront.cli.images.encoding import ImageFormat, create_pillow_image, get_format
from rsfront.cli.images.model import DataLossError, DecodedImage, has_alpha
from rsfront.cli.images.samples import (
    FLOAT32,
    UINT8,
    UINT16,
    DType,
    convert_samples,
    describe_range,
    get_full_scale,
    is_in_range,
    is_reversible,
)
from rsfront.runtime.elements import Element
from rsfront.runtime.memory.storage import Array
from rsfront.support.atomic_write import write_user_file

_PROFILE_COLOR_SPACE = slice(16, 20)
_SRGB_CICP = bytes([1, 13])
_SRGB_GAMMA_RANGE = range(43000, 48000)  # in gAMA's unit of 1e-5


class KernelOutput(NamedTuple):
    cells: Array
    element: Element
    sources: Sequence[DecodedImage]  # the first supplies the metadata
    needs_source_alpha: bool  # the kernel's input had no lane for the alpha of the first source


def write_result(path: Path, suffix: str, result: KernelOutput, allow_loss: bool) -> None:
    """`suffix` selects the format."""
    try:
        if suffix.lower() == ".npy":
            data = _encode_array(result, allow_loss)
        else:
            data = _encode_image(result, suffix.lower(), allow_loss)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_user_file(path, data)
    except (OSError, ValueError, RuntimeError) as error:  # imagecodecs raises RuntimeError
        raise ValueError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


def _encode_array(result: KernelOutput, allow_loss: bool) -> bytes:
    if result.needs_source_alpha and not allow_loss:
        channels = result.sources[0].channels
        if not is_opaque(channels, channels.dtype):
            raise DataLossError(
                "the kernel's input has no lane for the image's alpha channel",
                "use a type with 2 or 4 lanes, write an image",
            )
    file = io.BytesIO()
    np.save(file, result.cells, allow_pickle=False)
    return file.getvalue()


def _encode_image(result: KernelOutput, suffix: str, allow_loss: bool) -> bytes:
    cells, element, sources, _ = result
    channel_count, shape = get_channel_count(element), cells.shape[: cells.ndim - len(element.lanes)]
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"an image needs two axes, but the result has {shape} cells; use a .npy file")
    deepest = max(sources, key=lambda source: source.bit_depth, default=None)
    source_dtype, bit_depth = (deepest.channels.dtype, deepest.bit_depth) if deepest else (None, 8)
    format = get_format(suffix, bit_depth)

    channels = _convert_dtype(cells.reshape(*shape, channel_count), format, source_dtype, allow_loss)
    channels = _resolve_alpha(channels, result, format, allow_loss)
    if sources and sources[0].is_gray and channel_count > 2 and format.has_gray:
        channels = _collapse_gray(channels)
    image = (sources[0] if sources else DecodedImage(channels))._replace(
        channels=channels,
        bit_depth=bit_depth,
        is_lossy=allow_loss or (bool(sources) and all(source.is_lossy for source in sources)),
    )
    data = format.encode(_resolve_color_space(image, format, allow_loss))
    if format.needs_verification and not allow_loss:
        _verify_pixels(data, channels, format)
    return data


def _convert_dtype(values: Array, format: ImageFormat, source_dtype: DType | None, allow_loss: bool) -> Array:
    if get_full_scale(values.dtype):
        dtype = _choose_normalized_dtype(values, format, source_dtype)
        # Rounding is not a loss if the output is at least as precise as the input.
        if source_dtype is None:
            may_round = values.dtype.kind == "f"
        else:
            may_round = bool(get_full_scale(source_dtype)) and np.can_cast(source_dtype, dtype)
        is_kept = is_in_range(values, dtype) if may_round else is_reversible(values, dtype)
    else:
        preferred = (source_dtype or values.dtype, values.dtype, FLOAT32, UINT8)
        supported = [dtype for dtype in preferred if dtype in format.dtypes]
        exact = next((dtype for dtype in supported if is_reversible(values, dtype)), None)
        dtype, is_kept = exact or supported[0], exact is not None
    if not (is_kept or allow_loss):
        problem = f"{values.dtype} {describe_range(values)} do not fit in {dtype} samples of {format.name}"
        if get_full_scale(values.dtype) and not is_in_range(values, dtype):
            raise DataLossError(problem, "clamp them to 0..1 in the kernel, write .tif or .npy")
        raise DataLossError(problem, "write .tif or .npy")
    return convert_samples(values, dtype)


def _choose_normalized_dtype(values: Array, format: ImageFormat, source_dtype: DType | None) -> DType:
    preferred: list[DType] = [values.dtype, FLOAT32]
    if values.dtype.kind == "b":
        preferred = [UINT8, FLOAT32]
    elif values.dtype.kind == "f" and source_dtype is not None:
        if source_dtype in (UINT8, UINT16) and is_in_range(values, source_dtype):
            preferred.insert(0, source_dtype)
        if source_dtype.itemsize > 1:
            preferred.append(UINT16)
    if UINT8 in format.dtypes and values.dtype.kind != "f":
        preferred.remove(FLOAT32)
    return next((dtype for dtype in preferred if dtype in format.dtypes), UINT8)


def _resolve_alpha(channels: Array, result: KernelOutput, format: ImageFormat, allow_loss: bool) -> Array:
    """Restore the alpha that the kernel did not see, and remove one that is redundant or unsupported."""
    source = result.sources[0] if result.sources else None
    source_dtype = source.channels.dtype if source else UINT8
    color = channels[..., : channels.shape[-1] - has_alpha(channels)]
    is_result_opaque = is_opaque(channels, source_dtype)
    if source and result.needs_source_alpha:
        is_source_opaque = is_opaque(source.channels, source_dtype)
        if is_result_opaque:
            channels = np.concatenate([color, convert_samples(source.channels[..., -1:], color.dtype)], -1)
            is_result_opaque = is_source_opaque
        elif not (is_source_opaque or allow_loss):
            raise DataLossError(
                "the result's alpha would replace the image's, for which the kernel's input has no lane",
                "use a type with 2 or 4 lanes",
            )
    if not format.has_alpha:
        if not (is_result_opaque or allow_loss):
            raise DataLossError(f"{format.name} cannot store the result's transparency", "write .png or .tif")
        return color
    return color if is_result_opaque and source and not source.has_alpha else channels


def _collapse_gray(channels: Array) -> Array:
    is_gray = all(np.array_equal(channels[..., 0], channels[..., index], equal_nan=True) for index in (1, 2))
    return np.delete(channels, (1, 2), -1) if is_gray else channels


def _resolve_color_space(image: DecodedImage, format: ImageFormat, allow_loss: bool) -> DecodedImage:
    profile = image.icc_profile
    if profile and profile[_PROFILE_COLOR_SPACE] != (b"GRAY" if image.is_gray else b"RGB "):
        profile = None
    if profile:
        # An untagged file is displayed as sRGB. A profile's description is ASCII or UTF-16.
        is_kept = format.has_icc_profile or b"sRGB" in profile.replace(b"\0", b"")
    else:
        is_kept = format.has_color_chunks or _has_srgb_chunks(image)
    if not (is_kept or allow_loss):
        raise DataLossError(
            f"{format.name} cannot store the image's colour space, which is not sRGB", "write .png"
        )
    return image._replace(icc_profile=profile if format.has_icc_profile else None)


def _has_srgb_chunks(image: DecodedImage) -> bool:
    chunks = image.color_chunks
    if b"cICP" in chunks:
        return chunks[b"cICP"].startswith(_SRGB_CICP)
    return b"sRGB" in chunks or b"gAMA" not in chunks or int.from_bytes(chunks[b"gAMA"]) in _SRGB_GAMMA_RANGE


def _verify_pixels(data: bytes, channels: Array, format: ImageFormat) -> None:
    """Decode `data` and compare it with `channels`, except for the colour of fully transparent pixels."""
    expected, actual = (
        np.asarray(create_pillow_image(pixels).convert("RGBA"))
        for pixels in (channels, decode_image(io.BytesIO(data)).channels)
    )
    if expected.shape != actual.shape:
        raise DataLossError(
            f"{format.name} would resize the result to {actual.shape[1]}x{actual.shape[0]}", "write .png"
        )
    if ((expected != actual).any(-1) & ((expected[..., 3] | actual[..., 3]) != 0)).any():
        raise DataLossError(
            f"{format.name} cannot store all of the result's colours and alpha values", "write .png"
        )
