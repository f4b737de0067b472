// Correlation with `SIZE` x `SIZE` weights. Channels are independent, so a cell is one channel of one pixel.
#pragma version(1)
#include "channels.rsh"

#define RADIUS (SIZE / 2)

rs_allocation image;
float weights[SIZE * SIZE];

// The taps are unrolled, so that every weight and offset is a constant.
#if SIZE == 3
#define FOR_EACH_OFFSET(step) step(-1) step(0) step(1)
#else
#define FOR_EACH_OFFSET(step) step(-2) step(-1) step(0) step(1) step(2)
#endif

static float load_tap(int x, int y, int dx, int dy, bool near_edge) {
    int first = (uint)x % CHANNELS, last = rsAllocationGetDimX(image) - CHANNELS + first;
    int column = x + dx * CHANNELS, row = clamp(y + dy, 0, (int)rsAllocationGetDimY(image) - 1);
    return GET(SCALAR)(image, near_edge ? clamp(column, first, last) : column, row);
}

static float add_row(float sum, int x, int y, int dy, bool near_edge) {
#define TAP(dx) sum = fma(load_tap(x, y, dx, dy, near_edge), weights[(dy + RADIUS) * SIZE + dx + RADIUS], sum);
    FOR_EACH_OFFSET(TAP)
    return sum;
}

static float sum_window(int x, int y, bool near_edge) {
    float sum = 0;
#define ROW(dy) sum = add_row(sum, x, y, dy, near_edge);
    FOR_EACH_OFFSET(ROW)
    return sum;
}

SCALAR RS_KERNEL convolve(int x, int y) {
    bool is_interior = x >= RADIUS * CHANNELS && x < (int)rsAllocationGetDimX(image) - RADIUS * CHANNELS;
    return TO_SCALAR(is_interior ? sum_window(x, y, false) : sum_window(x, y, true));
}
