#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

uchar4 RS_KERNEL brighten(uchar4 in) {
    return (uchar4){min(in.r + 20, 255), min(in.g + 20, 255), min(in.b + 20, 255), in.a};
}

uchar4 RS_KERNEL negate(uchar4 in) { return (uchar4){255 - in.r, 255 - in.g, 255 - in.b, in.a}; }
uchar4 RS_KERNEL tint(uchar4 in) { return (uchar4){in.r, in.g * 230 >> 8, in.b * 200 >> 8, in.a}; }
uchar4 RS_KERNEL posterize(uchar4 in) { return (uchar4){in.r & 240, in.g & 240, in.b & 240, in.a}; }
uchar4 RS_KERNEL swap(uchar4 in) { return in.bgra; }

#pragma rs reduce(total) accumulator(add)
static void add(float *sum, float v) { *sum += v; }
