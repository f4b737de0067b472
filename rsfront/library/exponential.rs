// Exponentials: range reduction by an integer power of two, then a polynomial in the remainder.
#include "primitives.rsh"
#include "exponential.rsh"

real BUILTIN exp(real v) {
    v = CLAMP_MIN(v, MIN_EXP_ARGUMENT);
    v = CLAMP_MAX(v, MAX_EXP_ARGUMENT);
    real sum = __fma(v, LOG2_E, WIDE_ROUND_BIAS), n = sum - WIDE_ROUND_BIAS;
    real r = RELAXED_OR(__fma(n, -LN2, v), subtract_ln2_multiple(v, n));
    return scale_by_power_of_two(__fma(EXP_POLY(r), r, 1.0f), sum);
}

real BUILTIN exp2(real v) {
    v = CLAMP_MIN(v, -2.0f * EXPONENT_BIAS);
    v = CLAMP_MAX(v, EXPONENT_BIAS + 2.0f);
    real sum = v + WIDE_ROUND_BIAS;
    real r = v - (sum - WIDE_ROUND_BIAS);
    return scale_by_power_of_two(__fma(EXP2_POLY(r), r, 1.0f), sum);
}

real BUILTIN exp10(real v) {
    v = CLAMP_MIN(v, BY_PRECISION(-76.4f, -615.85));
    v = CLAMP_MAX(v, BY_PRECISION(39.0f, 309.0));
    real sum = __fma(v, LOG2_10, WIDE_ROUND_BIAS), n = sum - WIDE_ROUND_BIAS;
    real r = __fma(n, -LOG10_2_2, __fma(n, -LOG10_2_1, v));
    return scale_by_power_of_two(__fma(EXP10_POLY(r), r, 1.0f), sum);
}

real BUILTIN expm1(real v) {
    real x = CLAMP_MIN(v, BY_PRECISION(-20.0f, -40.0));
    x = CLAMP_MAX(x, MAX_EXP_ARGUMENT);
    // Work with half the result, since 2^n itself may overflow.
    real sum = __fma(x, LOG2_E, EXPONENT_ROUND_BIAS - 1.0f);
    real r = subtract_ln2_multiple(x, sum - (EXPONENT_ROUND_BIAS - 1.0f));
    real power = POWER_OF_TWO(sum);
    real halved = __fma(power, __fma(r * r, EXPM1_POLY(r), r), power - 0.5f);
    return __fabs(v) < BY_PRECISION(0x1p-25f, 0x1p-54) ? v : halved + halved;
}

#ifndef DOUBLE_PRECISION
// Returns 0 for v <= -126.5 and infinity for v >= 127.5.
float BUILTIN native_exp2(float v) {
    v = CLAMP_MIN(v, -127.0f);
    v = CLAMP_MAX(v, 128.0f);
    float sum = v + EXPONENT_ROUND_BIAS;
    float r = v - (sum - EXPONENT_ROUND_BIAS);
    return __fma(EXP2_ROUGH_POLY(r), r, 1.0f) * POWER_OF_TWO(sum);
}

float BUILTIN native_exp(float v) { return native_exp2(v * LOG2_E); }
float BUILTIN native_exp10(float v) { return native_exp2(v * LOG2_10); }
#endif
