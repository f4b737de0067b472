"""Android's image intrinsics. Each accepts the same arrays, `out=`, ranges and `device=` as a kernel."""

from rsfront.intrinsics.colors import BLEND_MODES, COLOR_MATRICES, blend, color_matrix, lut, lut3d
from rsfront.intrinsics.counting import histogram, histogram_dot
from rsfront.intrinsics.filters import blur, convolve
from rsfront.intrinsics.resampling import resize
from rsfront.intrinsics.yuv import yuv_to_rgb

__all__ = [
    "BLEND_MODES",
    "COLOR_MATRICES",
    "blend",
    "blur",
    "color_matrix",
    "convolve",
    "histogram",
    "histogram_dot",
    "lut",
    "lut3d",
    "resize",
    "yuv_to_rgb",
]
