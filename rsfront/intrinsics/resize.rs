// Catmull-Rom resampling in two passes.
#pragma version(1)
#include "channels.rsh"

rs_allocation image;  // one channel per cell
rs_allocation band;   // source rows, resampled to the output width
int first_row;        // the index in `rows` at which the band starts

const int *rows;               // the source rows that any output row reads
rs_allocation columns;         // for each output column, the first cell of its four source pixels
rs_allocation column_weights;  // a row for each tap
const int4 *row_taps;          // for each output row, four indices in `rows`
const float4 *row_weights;

#if FIXED_POINT
// Column weights have six fractional bits, which leaves headroom for overshoot at both ends.
#define INTERMEDIATE short
// A sum with this initial value has no fractional bits, so its low bits are the rounded result.
#define ROUND_BIAS 0x1.8p23f
#define TO_INTERMEDIATE(value) ((union { float real; int bits; }){value}).bits
#else
#define INTERMEDIATE float
#define ROUND_BIAS 0
#define TO_INTERMEDIATE(value) (value)
#endif

// A row of 3-vectors may have no padding, so it is stored one channel per cell.
#if CHANNELS == 3
#define STORE_PIXEL(cell, x, y) CONCAT(rsAllocationVStoreX_, CELL_OF(INTERMEDIATE))(band, cell, 3 * (x), y)
#else
#define STORE_PIXEL(cell, x, y) SET(CELL_OF(INTERMEDIATE))(band, cell, x, y)
#endif

// Loads the channels of four consecutive pixels, with as few loads as possible.
static void load_pixels(float *values, int first, int row) {
#if NARROW
    int last = rsAllocationGetDimX(image) - 1;
    for (int i = 0; i < 4 * CHANNELS; i++) values[i] = GET(SCALAR)(image, min(i, last), row);
#elif FIXED_POINT && CHANNELS > 1
    CELL_OF(uint) words = CONCAT(rsAllocationVLoadX_, CELL_OF(uint))(image, first, row);
    for (int i = 0; i < 4 * CHANNELS; i++) values[i] = words[i / 4] >> i % 4 * 8 & 255;
#else
    for (int i = 0; i < 4 * CHANNELS; i += 4) {
        CONCAT(SCALAR, 4) vector = CONCAT(rsAllocationVLoadX_, CONCAT(SCALAR, 4))(image, first + i, row);
        for (int j = 0; j < 4; j++) values[i + j] = vector[j];
    }
#endif
}

// A cell is a pixel.
void RS_KERNEL filter_rows(int x, int y) {
    float values[4 * CHANNELS];
    load_pixels(values, rsGetElementAt_int(columns, x), rows[y + first_row]);
    CELL_OF(float) sum = ROUND_BIAS;
    for (int tap = 0; tap < 4; tap++) {
        float weight = rsGetElementAt_float(column_weights, x, tap);
        for (int c = 0; c < CHANNELS; c++) CHANNEL(sum, c) = fma(values[tap * CHANNELS + c], weight, CHANNEL(sum, c));
    }
    CELL_OF(INTERMEDIATE) cell;
    for (int c = 0; c < CHANNELS; c++) CHANNEL(cell, c) = TO_INTERMEDIATE(CHANNEL(sum, c));
    STORE_PIXEL(cell, x, y);
}

#if FIXED_POINT
// A weight has 14 fractional bits, so the high half of a product has 4, and all fits in 16-bit lanes.
static short weigh_tap(int x, int row, float weight) {
    return GET(short)(band, x, row) * (short)rint(weight * 16384) >> 16;
}
// Adds 0.5 for rounding, plus the mean truncation error of four products.
#define FINALIZE_SUM(sum) clamp((short)(sum + 10) >> 4, 0, 255)
#else
static float weigh_tap(int x, int row, float weight) { return GET(float)(band, x, row) * weight; }
#define FINALIZE_SUM(sum) (sum)
#endif

// A cell is one channel of a pixel.
SCALAR RS_KERNEL filter_columns(int x, int y) {
    int4 taps = row_taps[y] - first_row;
    float4 weights = row_weights[y];
    return FINALIZE_SUM(weigh_tap(x, taps.x, weights.x) + weigh_tap(x, taps.y, weights.y) +
                    weigh_tap(x, taps.z, weights.z) + weigh_tap(x, taps.w, weights.w));
}
