#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

rs_matrix4x4 matrix;

uchar4 RS_KERNEL color_matrix(uchar4 in) {
    return rsPackColorTo8888(rsMatrixMultiply(&matrix, rsUnpackColor8888(in)));
}

float2 centre;
float reach;

uchar4 RS_KERNEL vignette(uchar4 in, uint32_t x, uint32_t y) {
    float4 color = rsUnpackColor8888(in);
    float2 offset = (float2){x, y} - centre;
    float shade = 1.0f / (1.0f + exp((length(offset) / reach - 0.7f) * 12.0f));
    color.rgb *= shade;
    return rsPackColorTo8888(color);
}

uchar table[256];

uchar4 RS_KERNEL curves(uchar4 in) {
    uchar4 out = {table[in.r], table[in.g], table[in.b], in.a};
    return out;
}

uchar4 RS_KERNEL invert(uchar4 in) {
    uchar4 out = in;
    out.r = 255 - in.r;
    out.g = 255 - in.g;
    out.b = 255 - in.b;
    return out;
}

rs_allocation chroma;  // uchar2: V and U, for each two by two pixels

uchar4 RS_KERNEL from_yuv(uchar luma, uint32_t x, uint32_t y) {
    uchar2 vu = rsGetElementAt_uchar2(chroma, x / 2, y / 2);
    return rsYuvToRGBA_uchar4(luma, vu.y, vu.x);
}
