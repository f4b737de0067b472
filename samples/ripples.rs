#pragma version(1)
#pragma rs java_package_name(org.rsfront.samples)

/** Waves from the middle of the volume to the middle of a side. */
float waves = 6.0f;

/** Spherical waves that fade with their distance from the middle of the launch. */
float RS_KERNEL ripples(rs_kernel_context context, uint32_t x, uint32_t y, uint32_t z) {
    float3 size = fmax((float3){rsGetDimX(context), rsGetDimY(context), rsGetDimZ(context)}, 1.0f);
    float radius = length(((float3){x, y, z} + 0.5f) / size * 2 - 1);
    return cos(2 * M_PI * waves * radius) * exp(-2 * radius);
}
