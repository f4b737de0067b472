// The steps of argument reduction that float and double share.
#pragma once
#include "floats.rsh"

// The 64 bits that start `shift` bits into `high`, for a shift below 64.
static ulong funnel_shift_left(ulong high, ulong low, uint shift) {
    return high << shift | (low >> 1) >> (63 - shift);
}

// v minus the nearest even integer, which is exact.
static real reduce_modulo_two(real v) { return __fma(__rint(0.5f * v), -2.0f, v); }
