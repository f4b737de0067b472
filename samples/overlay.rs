#pragma version(1)
#pragma rs java_package_name(org.rsfront.samples)
#pragma rs_fp_relaxed

float opacity = 1.0f;

static float blend(float below, float above) {
    return below < 0.5f ? 2 * below * above : 1 - 2 * (1 - below) * (1 - above);
}

/** Lays one picture over another: it darkens the darks and lightens the lights. */
uchar4 RS_KERNEL overlay(uchar4 base, uchar4 layer) {
    float4 a = rsUnpackColor8888(base), b = rsUnpackColor8888(layer);
    float3 blended = {blend(a.r, b.r), blend(a.g, b.g), blend(a.b, b.b)};
    a.rgb = mix(a.rgb, blended, b.a * opacity);
    return rsPackColorTo8888(a);
}
