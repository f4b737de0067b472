// Access to the planes of a YUV allocation. Each chroma sample covers 2x2 pixels.
#include "runtime.rsh"

uchar BUILTIN rsGetElementAtYuv_uchar_Y(rs_allocation a, uint32_t x, uint32_t y) {
    // An allocation that is not YUV is accepted as the luma plane, but a 1D one has only the row y = 0.
    __expect("yuv", (FIELD(a, "y") != 0) | (y == 0) | (__field("chroma_step", a) != 0));
    return rsGetElementAt_uchar(a, x, y);
}

static uchar read_chroma(rs_allocation a, uint32_t x, uint32_t y, int plane_offset) {
    int step = FIELD(a, "chroma_step"), pitch = __field("chroma_pitch", a);
    __expect("yuv", step);
    rsGetElementAt_uchar(a, x, y);  // only for its range check
    int column = clamp((int)x, 0, (int)__field("x", a) - 1), row = clamp((int)y, 0, (int)__field("y", a) - 1);
    return rsGetElementAt_uchar(a, plane_offset + (row >> 1) * pitch + (column >> 1) * __likely(step, 2));
}

uchar BUILTIN rsGetElementAtYuv_uchar_U(rs_allocation a, uint32_t x, uint32_t y) {
    return read_chroma(a, x, y, __field("u_offset", a));
}

uchar BUILTIN rsGetElementAtYuv_uchar_V(rs_allocation a, uint32_t x, uint32_t y) {
    return read_chroma(a, x, y, __field("v_offset", a));
}
