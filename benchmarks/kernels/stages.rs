// Five light stages, for benchmarks/fusion.py.
#pragma version(1)

int lift = 20, contrast = 300, ceiling = 240;

static uchar4 saturated(int3 color, uchar alpha) {
    uchar3 bytes = convert_uchar3(clamp(color, 0, 255));
    return (uchar4){bytes.r, bytes.g, bytes.b, alpha};
}

uchar4 RS_KERNEL swap(uchar4 in) { return in.bgra; }
uchar4 RS_KERNEL brighten(uchar4 in) { return saturated(convert_int3(in.rgb) + lift, in.a); }
uchar4 RS_KERNEL stretch(uchar4 in) {
    return saturated(((convert_int3(in.rgb) - 128) * contrast >> 8) + 128, in.a);
}
uchar4 RS_KERNEL limit(uchar4 in) { return saturated(min(convert_int3(in.rgb), (int3)ceiling), in.a); }
uchar4 RS_KERNEL invert(uchar4 in) { return saturated(255 - convert_int3(in.rgb), in.a); }
