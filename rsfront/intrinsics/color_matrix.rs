// The host folds scaling and rounding into the coefficients, and defines `RESULT` and RESULT_CHANNELS.
#pragma version(1)
#include "channels.rsh"

float matrix[16];  // a row for each channel of the result
float add[4];

#define SATURATE_uchar(value) (uchar) clamp(value, 0.0f, 255.0f)
#define SATURATE_float(value) (value)

static RESULT multiply_row(CELL_OF(SCALAR) in, int row) {
    float sum = add[row];
    for (int c = 0; c < CHANNELS; c++) sum = fma((float)CHANNEL(in, c), matrix[4 * row + c], sum);
    return CONCAT(SATURATE_, RESULT)(sum);
}

#if RESULT_CHANNELS == 1
RESULT RS_KERNEL color_matrix(CELL_OF(SCALAR) image) { return multiply_row(image, 0); }
#else
CONCAT(RESULT, RESULT_CHANNELS) RS_KERNEL color_matrix(CELL_OF(SCALAR) image) {
    CONCAT(RESULT, RESULT_CHANNELS) out;
    for (int row = 0; row < RESULT_CHANNELS; row++) {
        // The host sets KEEPS_ALPHA if the alpha row is that of the identity.
        out[row] = KEEPS_ALPHA && row == 3 ? CHANNEL(image, CHANNELS - 1) : multiply_row(image, row);
    }
    return out;
}
#endif
