// The first `MAPPED_CHANNELS` channels each have a lookup table, and the rest pass through.
#pragma version(1)
#include "channels.rsh"

uchar tables[MAPPED_CHANNELS * 256];

CELL_OF(uchar) RS_KERNEL lut(CELL_OF(uchar) image) {
    for (int c = 0; c < MAPPED_CHANNELS; c++) CHANNEL(image, c) = tables[256 * c + CHANNEL(image, c)];
    return image;
}
