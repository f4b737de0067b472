// Trilinear interpolation in a table of colours, which red, green and blue index as x, y and z.
#pragma version(1)
#include "channels.rsh"

rs_allocation table;

static float3 interpolate(float3 low, float3 high, float t) { return fma(high - low, (float3)t, low); }

static float3 load_entry(int x, int y, int z) { return convert_float3(rsGetElementAt_uchar3(table, x, y, z)); }

CELL_OF(uchar) RS_KERNEL lut3d(CELL_OF(uchar) image) {
    int3 last = (int3){rsAllocationGetDimX(table), rsAllocationGetDimY(table), rsAllocationGetDimZ(table)} - 1;
    float3 position = convert_float3(image.rgb) * (convert_float3(last) / 255);
    int3 low = convert_int3(position), high = min(low + 1, last);
    float3 fraction = position - convert_float3(low);
#define EDGE(y, z) interpolate(load_entry(low.x, y, z), load_entry(high.x, y, z), fraction.x)
#define FACE(z) interpolate(EDGE(low.y, z), EDGE(high.y, z), fraction.y)
    image.rgb = convert_uchar3(convert_int3(interpolate(FACE(low.z), FACE(high.z), fraction.z) + 0.5f));
    return image;
}
