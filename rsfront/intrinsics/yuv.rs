// 4:2:0 to RGBA. Each plane is a 1D array of bytes, and chroma samples are STEP bytes apart.
#pragma version(1)

rs_allocation y_plane, u_plane, v_plane;
int y_start, u_start, v_start;
int y_pitch, u_pitch, v_pitch;

static uchar4 convert_sample(uchar luma, int column, int y) {
    uchar u = rsGetElementAt_uchar(u_plane, u_start + (y >> 1) * u_pitch + column * STEP);
    uchar v = rsGetElementAt_uchar(v_plane, v_start + (y >> 1) * v_pitch + column * STEP);
    return rsYuvToRGBA_uchar4(luma, u, v);
}

uchar4 RS_KERNEL convert_pixel(int x, int y) {
    return convert_sample(rsGetElementAt_uchar(y_plane, y_start + y * y_pitch + x), x >> 1, y);
}

static uint pack_rgba(uchar4 c) { return c.r | c.g << 8 | c.b << 16 | (uint)c.a << 24; }

// Converts the two pixels that share a chroma sample, so that consecutive work items read consecutive samples.
uint2 RS_KERNEL convert_pair(int x, int y) {
    uchar2 luma = rsAllocationVLoadX_uchar2(y_plane, y_start + y * y_pitch + 2 * x);
    return (uint2){pack_rgba(convert_sample(luma.x, x, y)), pack_rgba(convert_sample(luma.y, x, y))};
}
