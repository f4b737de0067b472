// Range reduction and scaling, shared by exponentials, logarithms and powers.
#pragma once
#include "floats.rsh"

// Rounding bias for exponents n up to twice EXPONENT_BIAS in magnitude, held as `n + WIDE_ROUND_BIAS`.
#define WIDE_ROUND_BIAS (ROUND_BIAS + 2 * EXPONENT_BIAS)

// The arguments of exp that give the lowest such exponent, and that just overflow.
#define MIN_EXP_ARGUMENT BY_PRECISION(-176.0f, -1418.0)
#define MAX_EXP_ARGUMENT BY_PRECISION(89.0f, 710.0)

// v * 2^n, for sum = n + WIDE_ROUND_BIAS. Two factors cover subnormals and infinity without a branch. At the
// lowest n both are zero, so callers clamp there: underflow is slow on some processors, and zero is not.
static inline real scale_by_power_of_two(real v, real sum) {
    real_bits first = (__bits(sum) << (MANTISSA_WIDTH - 1)) & EXPONENT_BITS;
    return v * __from_bits(first) * __from_bits((__bits(sum) << MANTISSA_WIDTH) - first);
}

// v - n ln(2)
static inline real subtract_ln2_multiple(real v, real n) {
    return __fma(n, -LN2_2, __fma(n, -LN2_1, v));
}

// (f, e) such that v = (1 + f) 2^e, with 1 + f between sqrt(1/2) and sqrt(2). Any bits give a finite f.
static inline real2 decompose_normal(real v) {
    signed_bits offset = __bits(v) - __bits(SQRT_HALF);
    real mantissa = __from_bits((offset & MANTISSA_BITS) + __bits(SQRT_HALF));
    return (real2){mantissa - 1.0f, (real)(int)(offset >> MANTISSA_WIDTH)};
}

// `decompose_normal` for any v. Where the logarithm is infinite or NaN, so is e.
static inline real2 decompose(real v) {
    real2 decomposed = decompose_normal(v);
    if (BELOW_OR_NOT_FINITE(v, MIN_NORMAL)) {
        decomposed = decompose_normal(v * SUBNORMAL_SCALE);
        real exponent = v < INFINITE ? decomposed.y - SUBNORMAL_SHIFT : v;
        decomposed.y = v == 0.0f ? -INFINITE : v < 0.0f ? NOT_A_NUMBER : exponent;
    }
    return decomposed;
}
