// Histograms of the first `COUNTED_CHANNELS` channels, or of a weighted sum of all. COUNTER is uint or ulong.
#pragma version(1)
#include "channels.rsh"

COUNTER counts[COUNTED_CHANNELS * 256];
int weights[4];  // in 256ths

void RS_KERNEL count_channels(CELL_OF(uchar) image) {
    for (int c = 0; c < COUNTED_CHANNELS; c++) rsAtomicInc(&counts[256 * c + CHANNEL(image, c)]);
}

void RS_KERNEL count_weighted_sum(CELL_OF(uchar) image) {
    int sum = 127;
    for (int c = 0; c < CHANNELS; c++) sum += weights[c] * CHANNEL(image, c);
    // Weights that were each rounded up can add up to more than 256.
    rsAtomicInc(&counts[clamp(sum >> 8, 0, 255)]);
}
