// Logarithms: the exponent, plus a polynomial in the mantissa.
#include "primitives.rsh"
#include "exponential.rsh"

static real compute_natural_log(real f, real exponent) {
    return __fma(exponent, LN2, __fma(f * f, LOG_POLY(f), f));
}

real BUILTIN log(real v) {
    real2 decomposed = decompose(v);
    return compute_natural_log(decomposed.x, decomposed.y);
}

real BUILTIN log2(real v) {
    real2 decomposed = decompose(v);
    real f = decomposed.x;
    return __fma(f, RELAXED_OR(LOG2_RELAXED_POLY(f), LOG2_POLY(f)), decomposed.y);
}

real BUILTIN log10(real v) {
    real2 decomposed = decompose(v);
    real f = decomposed.x, exponent = decomposed.y;
    return __fma(exponent, LOG10_2_1, __fma(f, LOG10_POLY(f), exponent * LOG10_2_2));
}

real BUILTIN log1p(real v) {
    real2 decomposed = decompose(1.0f + v);
    // 1 + v has lost the low bits of v, so form the mantissa again wherever they matter.
    real exponent = decomposed.y, scale = POWER_OF_TWO(EXPONENT_ROUND_BIAS - exponent);
    real f = __fabs(exponent) < BY_PRECISION(32.0f, 64.0) ? __fma(v, scale, scale - 1.0f) : decomposed.x;
    return __copysign(compute_natural_log(f, exponent), v);
}

#ifndef DOUBLE_PRECISION
float BUILTIN native_log2(float v) {
    float2 decomposed = decompose(v);
    float f = decomposed.x;
    return __fma(f, LOG2_ROUGH_POLY(f), decomposed.y);
}

float BUILTIN native_log(float v) { return native_log2(v) * LN2; }
float BUILTIN native_log10(float v) { return native_log2(v) * LOG10_2; }
#endif
