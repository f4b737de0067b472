#pragma version(1)
#pragma rs java_package_name(org.rsfront.samples)
#pragma rs_fp_relaxed

/** 0 is grey, 1 changes nothing, and more makes colours stronger. */
float amount = 1.0f;

static const float3 LUMA = {0.299f, 0.587f, 0.114f};

/** Moves a pixel's colour toward its grey, or away from it. */
uchar4 RS_KERNEL saturate(uchar4 in) {
    float4 color = rsUnpackColor8888(in);
    float3 grey = dot(color.rgb, LUMA);
    color.rgb = mix(grey, color.rgb, amount);
    return rsPackColorTo8888(color);
}
