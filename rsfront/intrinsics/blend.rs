// Android's blend modes. A product is scaled by 256, not 255, and every sum or difference saturates.
#pragma version(1)

#define DEFINE_MODE(name, result)                          \
    uchar4 RS_KERNEL name(uchar4 src, uchar4 dst) {        \
        int4 s = convert_int4(src), d = convert_int4(dst); \
        return convert_uchar4(result);                     \
    }

static int4 replace_alpha(int4 color, int alpha) { return (int4){color.r, color.g, color.b, alpha}; }
static int4 saturate(int4 sum) { return min(sum, (int4)255); }

DEFINE_MODE(clear, (int4)0)
DEFINE_MODE(src, s)
DEFINE_MODE(dst, d)
DEFINE_MODE(src_over, saturate(s + (d * (255 - s.a) >> 8)))
DEFINE_MODE(dst_over, saturate(d + (s * (255 - d.a) >> 8)))
DEFINE_MODE(src_in, s * d.a >> 8)
DEFINE_MODE(dst_in, d * s.a >> 8)
DEFINE_MODE(src_out, s * (255 - d.a) >> 8)
DEFINE_MODE(dst_out, d * (255 - s.a) >> 8)
DEFINE_MODE(src_atop, replace_alpha(saturate((s * d.a + d * (255 - s.a)) >> 8), d.a))
DEFINE_MODE(dst_atop, replace_alpha(saturate((d * s.a + s * (255 - d.a)) >> 8), s.a))
DEFINE_MODE(xor, s ^ d)
DEFINE_MODE(multiply, s * d >> 8)
DEFINE_MODE(add, saturate(s + d))
DEFINE_MODE(subtract, max(d - s, (int4)0))
