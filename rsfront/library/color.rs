// Colour conversion: between floats and bytes, and from YUV.
#include "primitives.rsh"

static uchar to_byte(float channel) {
    return (uchar)__fmin(__fmax(__fma(channel, 255.0f, 0.5f), 0.0f), 255.0f);
}

uchar4 BUILTIN rsPackColorTo8888(float r, float g, float b, float a) {
    return (uchar4){to_byte(r), to_byte(g), to_byte(b), to_byte(a)};
}

uchar4 BUILTIN rsPackColorTo8888(float r, float g, float b) {
    return (uchar4){to_byte(r), to_byte(g), to_byte(b), 255};
}

uchar4 BUILTIN rsPackColorTo8888(float4 color) {
    return rsPackColorTo8888(color.r, color.g, color.b, color.a);
}

uchar4 BUILTIN rsPackColorTo8888(float3 color) {
    return rsPackColorTo8888(color.r, color.g, color.b);
}

float4 BUILTIN rsUnpackColor8888(uchar4 color) {
    return (float4){color.r, color.g, color.b, color.a} * (1.0f / 255.0f);
}

// Rounds and saturates a fixed-point value with eight fractional bits.
static uchar round_to_byte(int fixed) {
    int rounded = (fixed + 128) >> 8;
    rounded = rounded < 0 ? 0 : rounded;
    return rounded > 255 ? 255 : rounded;
}

// BT.601, with luma from 16 to 235.
uchar4 BUILTIN rsYuvToRGBA_uchar4(uchar y, uchar u, uchar v) {
    int luma = 298 * (y - 16), blue = u - 128, red = v - 128;
    return (uchar4){round_to_byte(luma + 409 * red), round_to_byte(luma - 100 * blue - 208 * red),
                    round_to_byte(luma + 516 * blue), 255};
}

static float to_unit(float channel) {
    return __fmin(__fmax(channel * (1.0f / 255.0f), 0.0f), 1.0f);
}

// As on Android, this form takes luma from 0 to 255, and returns it as alpha.
float4 BUILTIN rsYuvToRGBA_float4(uchar y, uchar u, uchar v) {
    float luma = y, blue = u - 128, red = v - 128;
    return (float4){to_unit(__fma(1.603f, red, luma)),
                    to_unit(__fma(-0.815f, red, __fma(-0.392f, blue, luma))),
                    to_unit(__fma(2.02f, blue, luma)), to_unit(luma)};
}
