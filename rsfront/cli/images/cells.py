"""Converts a decoded image to the cells of a kernel."""

import numpy as np

from rsfront.cli.images.encoding import create_pillow_image
from rsfront.cli.images.model import DataLossError, DecodedImage, InputData, has_alpha
from rsfront.cli.images.samples import (
    UINT8,
    DType,
    convert_samples,
    describe_range,
    get_opaque_alpha,
    is_reversible,
)
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.memory.pillow_images import MODES_BY_CHANNEL_COUNT
from rsfront.runtime.memory.storage import Array

DEFAULT_ELEMENT = get_element("uchar4")
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])  # BT.601, as in Pillow


def get_channel_count(element: Element) -> int:
    count = element.lanes[0] if element.lanes else 1
    if element.dtype.names or element.name.startswith("rs_") or count not in MODES_BY_CHANNEL_COUNT:
        raise ValueError(f"cells of {element.name} are not pixels; use a .npy file")
    return int(count)


def is_opaque(channels: Array, source_dtype: DType) -> bool:
    if not has_alpha(channels):
        return True
    return bool((channels[..., -1] == get_opaque_alpha(channels.dtype, source_dtype)).all())


def convert_to_cells(
    data: InputData, element: Element | None, label: str, *, allow_loss: bool, may_omit_alpha: bool
) -> Array:
    """An array is returned unchanged. `label` names the parameter or global in an error message."""
    if not isinstance(data, DecodedImage):
        return data
    element = element or DEFAULT_ELEMENT
    channels, channel_count = data.channels, get_channel_count(element)
    source_dtype = channels.dtype
    if not allow_loss:
        if channel_count % 2 and not (may_omit_alpha or is_opaque(channels, source_dtype)):
            raise DataLossError(
                f"{label} has type {element.name}, which has no lane for the image's alpha channel",
                "use a type with 2 or 4 lanes",
            )
        if not is_reversible(channels, element.dtype):
            raise DataLossError(
                f"{label} has type {element.name}, which cannot represent the image's "
                f"{source_dtype} {describe_range(channels)}",
                "use a wider type",
            )
    if source_dtype == UINT8 and channel_count != channels.shape[-1]:
        image = create_pillow_image(channels).convert(MODES_BY_CHANNEL_COUNT[channel_count])
        channels = np.atleast_3d(np.asarray(image))
    channels = _convert_channels(convert_samples(channels, element.dtype), channel_count, source_dtype)
    return np.ascontiguousarray(channels).reshape(channels.shape[:2] + element.lanes)


def _convert_channels(channels: Array, channel_count: int, source_dtype: DType) -> Array:
    if channel_count == channels.shape[-1]:
        return channels
    result = np.empty((*channels.shape[:2], channel_count), channels.dtype)
    color = channels[..., : channels.shape[-1] - has_alpha(channels)]
    if channel_count < 3 and color.shape[-1] == 3:
        luma = (color @ _LUMA_WEIGHTS)[..., None]
        color = luma if channels.dtype.kind == "f" else np.rint(luma)
    result[..., : channel_count - has_alpha(result)] = color
    if has_alpha(result):
        opaque_alpha = get_opaque_alpha(result.dtype, source_dtype)
        result[..., -1] = channels[..., -1] if has_alpha(channels) else opaque_alpha
    return result
