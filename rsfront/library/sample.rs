// rsSample: filtered texture reads at normalised coordinates.
#include "runtime.rsh"

// Texture formats, numbered as in runtime/elements.py.
enum { ALPHA = 1, LUMA, LUMA_ALPHA, RGB, RGBA, RGB_565, RGBA_5551, RGBA_4444 };

typedef struct {
    int first, width, height;  // in cells
} Level;

static Level get_level(rs_allocation a, int level_index) {
    Level level = {0, __field("x", a), max((int)__field("y", a), 1)};
    for (int i = 0; i < level_index; i++) {
        level.first += level.width * level.height;
        level.width = max(level.width >> 1, 1);
        level.height = max(level.height >> 1, 1);
    }
    return level;
}

static float4 unpack_pixel(int pixel, int4 shifts, int4 masks) {
    return convert_float4((int4)pixel >> shifts & masks) / convert_float4(masks);
}

static float4 read_texel(rs_allocation a, int index) {
    int format = __field("texture", a);
    if (format >= RGB_565) {
        int pixel = rsGetElementAt_ushort(a, index);
        if (format == RGB_565) return unpack_pixel(pixel | 1 << 16, (int4){11, 5, 0, 16}, (int4){31, 63, 31, 1});
        if (format == RGBA_5551) return unpack_pixel(pixel, (int4){11, 6, 1, 0}, (int4){31, 31, 31, 1});
        return unpack_pixel(pixel, (int4){12, 8, 4, 0}, 15);
    }
    uchar4 bytes = {0, 0, 0, 255};
    if (format >= RGB) {
        bytes = rsGetElementAt_uchar4(a, index);
        if (format == RGB) bytes.a = 255;
    } else if (format == LUMA_ALPHA) {
        bytes = rsGetElementAt_uchar2(a, index).xxxy;
    } else if (format == LUMA) {
        bytes.rgb = rsGetElementAt_uchar(a, index);
    } else {
        bytes.a = rsGetElementAt_uchar(a, index);
    }
    return rsUnpackColor8888(bytes);
}

static int wrap_index(int index, int size, int mode) {
    if (mode == RS_SAMPLER_CLAMP) return clamp(index, 0, size - 1);
    int period = mode == RS_SAMPLER_WRAP ? size : 2 * size;
    index %= period;
    index += index < 0 ? period : 0;
    return index < size ? index : period - 1 - index;
}

static float4 sample_level(rs_allocation a, const Sampler *s, float2 location, int level_index, bool linear) {
    Level level = get_level(a, level_index);
    location = location * (float2){level.width, level.height} - (linear ? 0.5f : 0.0f);
    float2 corner = floor(location), fraction = location - corner;
    int tap_count = linear ? 2 : 1;
    float4 sum = 0;
    for (int i = 0; i < tap_count * tap_count; i++) {
        int x = wrap_index((int)corner.x + (i & 1), level.width, s->wrap_s);
        int y = wrap_index((int)corner.y + (i >> 1), level.height, s->wrap_t);
        float weight = (i & 1 ? fraction.x : 1 - fraction.x) * (i >> 1 ? fraction.y : 1 - fraction.y);
        sum += read_texel(a, level.first + y * level.width + x) * (linear ? weight : 1.0f);
    }
    return sum;
}

float4 BUILTIN rsSample(rs_allocation a, rs_sampler sampler, float2 location, float lod) {
    __expect("texture", FIELD(a, "texture"));
    __expect("null", __object(sampler));
    const Sampler *s = __object(sampler);
    int filter = lod > 0 ? s->minification : s->magnification;
    bool mipmapped = filter == RS_SAMPLER_LINEAR_MIP_LINEAR || filter == RS_SAMPLER_LINEAR_MIP_NEAREST;
    lod = mipmapped ? fmin(lod, (float)__field("levels", a) - 1) : 0.0f;
    if (filter == RS_SAMPLER_LINEAR_MIP_NEAREST) lod = round(lod);
    float4 color = 0;
    for (int level = lod; level <= ceil(lod); level++) {
        color += sample_level(a, s, location, level, filter != RS_SAMPLER_NEAREST) * (1 - fabs(lod - level));
    }
    return color;
}

float4 BUILTIN rsSample(rs_allocation a, rs_sampler s, float2 location) { return rsSample(a, s, location, 0.0f); }

// Samples the centre of the first row, so that other rows have zero weight.
float4 BUILTIN rsSample(rs_allocation a, rs_sampler s, float location, float lod) {
    return rsSample(a, s, (float2){location, 0.5f / max((int)__field("y", a), 1)}, lod);
}

float4 BUILTIN rsSample(rs_allocation a, rs_sampler s, float location) { return rsSample(a, s, location, 0.0f); }
