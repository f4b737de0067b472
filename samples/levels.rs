#pragma version(1)
#pragma rs java_package_name(org.rsfront.samples)
#pragma rs_fp_relaxed

static float black = 0.0f, scale = 1.0f / 255, exponent = 1.0f;

/** Stretches `low` to `high` over the whole range, and then applies `gamma`. */
void setLevels(float low, float high, float gamma) {
    black = low;
    scale = 1.0f / (high - low);
    exponent = 1.0f / gamma;
}

/** An old-style kernel, which takes pointers to its cells. */
void root(const uchar4 *in, uchar4 *out) {
    float3 color = clamp((convert_float3(in->rgb) - black) * scale, 0.0f, 1.0f);
    color = pow(color, (float3)exponent);
    out->rgb = convert_uchar3(color * 255.0f + 0.5f);
    out->a = in->a;
}
