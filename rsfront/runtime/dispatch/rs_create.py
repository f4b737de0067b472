"""Decodes the arguments of `rsCreateElement` and `rsCreateType`. Invalid arguments produce None."""

from rsfront.language.types import SCALARS, Record, Vector
from rsfront.runtime.elements import ENUMS, PIXEL_FORMATS, Element, get_element
from rsfront.runtime.memory.buffer import AllocationType

SUPPORTED_USAGES = ENUMS["RS_ALLOCATION_USAGE_SCRIPT"] | ENUMS["RS_ALLOCATION_USAGE_GRAPHICS_TEXTURE"]
_YUV_FORMATS = {
    0: "",
    ENUMS["RS_YUV_NV21"]: "nv21",
    ENUMS["RS_YUV_YV12"]: "yv12",
    ENUMS["RS_YUV_420_888"]: "i420",
}
_NON_NUMERIC_TYPES = [
    *(f"rs_matrix{side}x{side}" for side in (2, 3, 4)),
    *(Record(f"rs_{kind}", layout=(32, 8)) for kind in ("element", "type", "allocation", "script")),
]


def decode_element(data_type: int, kind: int, width: int) -> Element | None:
    """`kind` is -1 except for a pixel element, and `width` is -1 except for a vector."""
    choices: list[object] = []
    if kind >= 0:
        choices += PIXEL_FORMATS
    elif width < 0:
        choices += [*SCALARS, *_NON_NUMERIC_TYPES]
    elif 2 <= width <= 4:
        choices += [Vector(scalar, width) for scalar in SCALARS.values()]
    elements = map(get_element, choices)
    return next((e for e in elements if e.data_type == data_type and kind in (-1, e.kind)), None)


def decode_type(
    element: Element, x: int, y: int, z: int, mipmaps: int, faces: int, yuv: int
) -> AllocationType | None:
    is_2d = bool(y and not z)
    if (y and not x) or (z and not y) or ((mipmaps or faces or yuv) and not is_2d):
        return None
    if yuv not in _YUV_FORMATS or (yuv and (mipmaps or faces)):
        return None
    shape = (*(size for size in (z, y) if size), x)
    return AllocationType(element, shape, bool(mipmaps), bool(faces), _YUV_FORMATS[yuv])
