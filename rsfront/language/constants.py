"""The builtin constants, and the type names that only some API levels have."""

import math
from typing import NamedTuple

from rsfront.language.api_levels import DEVELOPMENT, FIRST

LAST_GRAPHICS_LEVEL = 22

FLOATS = {
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_2_PIl": 2 / math.pi,
    "M_2_SQRTPI": 2 / math.sqrt(math.pi),
    "M_E": math.e,
    "M_LN10": math.log(10),
    "M_LN2": math.log(2),
    "M_LOG10E": math.log10(math.e),
    "M_LOG2E": math.log2(math.e),
    "M_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_SQRT1_2": math.sqrt(0.5),
    "M_SQRT2": math.sqrt(2),
}


class BuiltinEnum(NamedTuple):
    name: str
    prefix: str
    members: str  # as in C, without the prefix or commas
    first: int = FIRST
    last: int = DEVELOPMENT

    def parse_members(self) -> dict[str, int]:
        values, value = {}, -1
        for member in self.members.split():
            name, _, literal = member.partition("=")
            values[self.prefix + name] = value = int(literal, 0) if literal else value + 1
        return values


ENUMERATIONS = (
    BuiltinEnum(
        "rs_for_each_strategy_t",
        "RS_FOR_EACH_STRATEGY_",
        "SERIAL DONT_CARE DST_LINEAR TILE_SMALL TILE_MEDIUM TILE_LARGE",
    ),
    BuiltinEnum(
        "rs_allocation_cubemap_face",
        "RS_ALLOCATION_CUBEMAP_FACE_",
        "POSITIVE_X NEGATIVE_X POSITIVE_Y NEGATIVE_Y POSITIVE_Z NEGATIVE_Z",
        14,
    ),
    BuiltinEnum(
        "rs_allocation_usage_type",
        "RS_ALLOCATION_USAGE_",
        """SCRIPT=1 GRAPHICS_TEXTURE=2 GRAPHICS_VERTEX=4 GRAPHICS_CONSTANTS=8 GRAPHICS_RENDER_TARGET=16
        IO_INPUT=32 IO_OUTPUT=64 SHARED=128""",
        14,
    ),
    BuiltinEnum(
        "rs_data_type",
        "RS_TYPE_",
        """NONE FLOAT_16 FLOAT_32 FLOAT_64 SIGNED_8 SIGNED_16 SIGNED_32 SIGNED_64
        UNSIGNED_8 UNSIGNED_16 UNSIGNED_32 UNSIGNED_64 BOOLEAN
        UNSIGNED_5_6_5 UNSIGNED_5_5_5_1 UNSIGNED_4_4_4_4 MATRIX_4X4 MATRIX_3X3 MATRIX_2X2
        ELEMENT=1000 TYPE ALLOCATION SAMPLER SCRIPT MESH
        PROGRAM_FRAGMENT PROGRAM_VERTEX PROGRAM_RASTER PROGRAM_STORE FONT INVALID=10000""",
        16,
    ),
    BuiltinEnum(
        "rs_data_kind",
        "RS_KIND_",
        "USER PIXEL_L=7 PIXEL_A PIXEL_LA PIXEL_RGB PIXEL_RGBA PIXEL_DEPTH PIXEL_YUV INVALID=100",
        16,
    ),
    BuiltinEnum(
        "rs_sampler_value",
        "RS_SAMPLER_",
        "NEAREST LINEAR LINEAR_MIP_LINEAR WRAP CLAMP LINEAR_MIP_NEAREST MIRRORED_REPEAT INVALID=100",
        16,
    ),
    BuiltinEnum("rs_yuv_format", "RS_YUV_", "NONE YV12=0x32315659 NV21=0x11 420_888=0x23", 24),
)

GRAPHICS_ENUMERATIONS = tuple(
    BuiltinEnum(name, prefix, f"{members} INVALID=100", 16, LAST_GRAPHICS_LEVEL)
    for name, prefix, members in (
        (
            "rs_blend_src_func",
            "RS_BLEND_SRC_",
            """ZERO ONE DST_COLOR ONE_MINUS_DST_COLOR SRC_ALPHA ONE_MINUS_SRC_ALPHA
            DST_ALPHA ONE_MINUS_DST_ALPHA SRC_ALPHA_SATURATE""",
        ),
        (
            "rs_blend_dst_func",
            "RS_BLEND_DST_",
            """ZERO ONE SRC_COLOR ONE_MINUS_SRC_COLOR SRC_ALPHA ONE_MINUS_SRC_ALPHA
            DST_ALPHA ONE_MINUS_DST_ALPHA""",
        ),
        ("rs_cull_mode", "RS_CULL_", "BACK FRONT NONE"),
        ("rs_depth_func", "RS_DEPTH_FUNC_", "ALWAYS LESS LEQUAL GREATER GEQUAL EQUAL NOTEQUAL"),
        ("rs_primitive", "RS_PRIMITIVE_", "POINT LINE LINE_STRIP TRIANGLE TRIANGLE_STRIP TRIANGLE_FAN"),
    )
)

GRAPHICS_HANDLES = (
    "rs_font",
    "rs_mesh",
    "rs_program_fragment",
    "rs_program_raster",
    "rs_program_store",
    "rs_program_vertex",
)

# The first level of each type that was added after level 11, other than the enumerations.
TYPE_LEVELS = {"half": 23, "half2": 23, "half3": 23, "half4": 23, "rs_kernel_context": 23, "rs_kernel": 24}
