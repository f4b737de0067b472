// A separable Gaussian blur. Channels are independent, so a cell is one channel of one pixel.
#pragma version(1)
#include "channels.rsh"

rs_allocation image;
// Rows of the image after `filter_columns`, padded on both sides with copies of the edge pixels.
rs_allocation band;
int first_row;  // the image's row at which the band starts
int margin;     // in cells
int radius;     // in pixels

#if FIXED_POINT
// Sums have 7 fractional bits and weights 16, so that everything fits in 16-bit lanes.
#define SUM ushort
ushort weights[26];

static ushort widen_value(int value) { return value << 7; }

static ushort add_tap(ushort sum, ushort value, int tap) {
    return sum + (ushort)((uint)value * weights[tap] >> 16);
}

// Each product was truncated. Adding the maximum truncation error keeps constant regions unchanged.
static uchar finalize_sum(ushort sum) { return (ushort)(sum + 2 * (radius + 1)) >> 7; }
#else
#define SUM float
const float *weights;
float truncation_bias;  // keeps an integer result from being truncated to the one below

static float widen_value(float value) { return value; }
static float add_tap(float sum, float value, int tap) { return fma(value, weights[tap], sum); }
static SCALAR finalize_sum(float sum) { return sum + truncation_bias; }
#endif

SUM RS_KERNEL filter_columns(int x, int y) {
    int column = x - margin, row = y + first_row, last = rsAllocationGetDimY(image) - 1;
    SUM sum = add_tap(0, widen_value(GET(SCALAR)(image, column, row)), 0);
    for (int tap = 1; tap <= radius; tap++) {
        SCALAR above = GET(SCALAR)(image, column, max(row - tap, 0));
        SCALAR below = GET(SCALAR)(image, column, min(row + tap, last));
        sum = add_tap(sum, widen_value(above + below), tap);
    }
    // Replicating the edges here avoids a clamp at every tap of `filter_rows`.
    if (column < CHANNELS) {
        for (int tap = 1; tap <= radius; tap++) SET(SUM)(band, sum, x - tap * CHANNELS, y);
    }
    if (column >= (int)rsAllocationGetDimX(image) - CHANNELS) {
        for (int tap = 1; tap <= radius; tap++) SET(SUM)(band, sum, x + tap * CHANNELS, y);
    }
    return sum;
}

SCALAR RS_KERNEL filter_rows(int x, int y) {
    int column = x + margin, row = y - first_row;
    SUM sum = add_tap(0, GET(SUM)(band, column, row), 0);
    for (int tap = 1; tap <= radius; tap++) {
        SUM left = GET(SUM)(band, column - tap * CHANNELS, row);
        SUM right = GET(SUM)(band, column + tap * CHANNELS, row);
        sum = add_tap(sum, left + right, tap);
    }
    return finalize_sum(sum);
}
