// Hyperbolic functions and their inverses. With v = n ln(2) + r, the functions of n ln(2) are sums of
// powers of two, those of r are short polynomials, and the addition formulas combine them.
#include "primitives.rsh"
#include "exponential.rsh"

// From this magnitude, v^2 + 1 and v^2 - 1 round to v^2.
#define LARGE_MAGNITUDE BY_PRECISION(0x1p26f, 0x1p55)

// (sinh, cosh) of a magnitude >= 0. Computes a quarter of each, since 2^n itself may overflow.
static real2 compute_sinh_cosh(real magnitude) {
    magnitude = CLAMP_MAX(magnitude, MAX_EXP_ARGUMENT + 1.0f);
    real n = __fma(magnitude, LOG2_E, ROUND_BIAS) - ROUND_BIAS;
    real r = subtract_ln2_multiple(magnitude, n), square = r * r;
    real sinh_r = __fma(r * square, SINH_POLY(square), r);
    real cosh_r_minus_1 = square * COSH_POLY(square);
    real power = POWER_OF_TWO((EXPONENT_ROUND_BIAS - 3.0f) + n);
    real inverse_power = POWER_OF_TWO((EXPONENT_ROUND_BIAS - 3.0f) - CLAMP_MAX(n, BY_PRECISION(32.0f, 64.0)));
    real sinh_n = power - inverse_power, cosh_n = power + inverse_power;
    return 4.0f * (real2){__fma(sinh_n, cosh_r_minus_1, __fma(cosh_n, sinh_r, sinh_n)),
                           cosh_n + __fma(sinh_n, sinh_r, cosh_n * cosh_r_minus_1)};
}

real BUILTIN sinh(real v) {
    real magnitude = __fabs(v);
    return magnitude < BY_PRECISION(0x1p-12f, 0x1p-27) ? v : __copysign(compute_sinh_cosh(magnitude).x, v);
}

real BUILTIN cosh(real v) { return compute_sinh_cosh(__fabs(v)).y; }

// Here the step is ln(2) / 2, and the tanh of n steps is (2^n - 1) / (2^n + 1).
real BUILTIN tanh(real v) {
    real magnitude = __fabs(v);
    magnitude = CLAMP_MAX(magnitude, BY_PRECISION(10.0f, 20.0));
    real sum = __fma(magnitude, 2.0f * LOG2_E, EXPONENT_ROUND_BIAS);
    real r = __fma(sum - EXPONENT_ROUND_BIAS, -0.5f * LN2, magnitude), square = r * r;
    real tanh_r = __fma(r * square, TANH_POLY(square), r);
    real power = POWER_OF_TWO(sum), power_minus_1 = power - 1.0f, power_plus_1 = power + 1.0f;
    return __copysign(__fma(power_plus_1, tanh_r, power_minus_1) / __fma(power_minus_1, tanh_r, power_plus_1), v);
}

// ln(1 + excess), or its limit ln(2 magnitude) where `excess` would overflow.
static real compute_inverse_log(real magnitude, real excess) {
    bool is_large = magnitude > LARGE_MAGNITUDE;
    return log1p(is_large ? magnitude : excess) + (is_large ? LN2 : 0.0f);
}

real BUILTIN asinh(real v) {
    real magnitude = __fabs(v);
    real excess = __fma(magnitude, magnitude / (1.0f + __sqrt(__fma(v, v, 1.0f))), magnitude);
    return __copysign(compute_inverse_log(magnitude, excess), v);
}

real BUILTIN acosh(real v) {
    real excess = (v - 1.0f) + __sqrt(__fma(v, v, -1.0f));
    return v < 1.0f ? NOT_A_NUMBER : compute_inverse_log(v, excess);
}

real BUILTIN atanh(real v) {
    real magnitude = __fabs(v);
    return __copysign(0.5f * log1p((magnitude + magnitude) / (1.0f - magnitude)), v);
}
