#pragma version(1)
#pragma rs java_package_name(org.rsfront.samples)
#pragma rs_fp_relaxed

/** The picture to read. */
rs_allocation image;

/** How much of a pixel's difference from its surroundings to add to it. */
float strength = 1.0f;

static float4 pixel(int x, int y) {
    x = clamp(x, 0, (int)rsAllocationGetDimX(image) - 1);
    y = clamp(y, 0, (int)rsAllocationGetDimY(image) - 1);
    return convert_float4(rsGetElementAt_uchar4(image, x, y));
}

/** An unsharp mask over three by three pixels, with the edges repeated. */
uchar4 RS_KERNEL sharpen(int x, int y) {
    float4 sum = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) sum += pixel(x + dx, y + dy);
    }
    float4 centre = pixel(x, y);
    float4 sharp = centre + (centre - sum * (1.0f / 9)) * strength;
    return convert_uchar4(clamp(sharp + 0.5f, 0.0f, 255.0f));
}
