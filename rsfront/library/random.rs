// rsRand is a counter-based generator: a hash of the launch's seed, the work item's index and its draw count.
// Work items share no state, so a seed gives the same numbers on any device with any number of threads.
#include "runtime.rsh"

// The 32-bit finaliser of MurmurHash3.
static uint mix_bits(uint v) {
    v = (v ^ v >> 16) * 0x85ebca6bu;
    v = (v ^ v >> 13) * 0xc2b2ae35u;
    return v ^ v >> 16;
}

static uint generate_bits(void) {
    ulong seed = __launch("seed"), work_item = __thread_word("cell"), draw_count = __thread_word("random");
    __set_thread_word("random", draw_count + 1);
    uint draw = mix_bits((uint)draw_count * 0x9e3779b9u + mix_bits((uint)(seed >> 32)));
    return mix_bits(mix_bits((uint)work_item + mix_bits((uint)seed)) ^ (draw + (uint)(work_item >> 32)));
}

float BUILTIN rsRand(float low, float high) {
    return low + (high - low) * ((int)(generate_bits() >> 8) * 0x1p-24f);
}
float BUILTIN rsRand(float high) { return rsRand(0.0f, high); }

double BUILTIN rsRand(double low, double high) {
    long bits = (long)generate_bits() << 21;
    bits |= generate_bits() >> 11;
    return low + (high - low) * (bits * 0x1p-53);
}
double BUILTIN rsRand(double high) { return rsRand(0.0, high); }

// In the half-open range [low, high).
int BUILTIN rsRand(int low, int high) {
    long span = (long)high - low, step = (ulong)generate_bits() * (span < 0 ? -span : span) >> 32;
    return low + (span < 0 ? -step : step);
}
int BUILTIN rsRand(int high) { return rsRand(0, high); }
