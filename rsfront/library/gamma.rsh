// The poles and the sign of the gamma function.
#pragma once
#include "floats.rsh"

static bool is_pole(real v) { return v <= 0.0f && v == __rint(v); }

// Gamma is negative at -0, and between each odd negative number and the even one above it.
static bool is_gamma_negative(real v) {
    real halved = 0.5f * __floor(v);
    return v == 0.0f ? HAS_SIGN_BIT(v) : v < 0.0f && !is_pole(v) && halved != __rint(halved);
}
