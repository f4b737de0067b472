// Double-double arithmetic, for the functions that amplify the rounding error of an intermediate value.
// A double2 represents x + y, where y is a small correction to x.
#pragma once
#include "exponential.rsh"

static inline double2 add_exactly(double a, double b) {
    double sum = a + b, from_b = sum - a;
    return (double2){sum, (a - (sum - from_b)) + (b - from_b)};
}

// Fast2Sum: add_exactly in fewer operations, for a = 0 or |a| >= |b|.
static inline double2 add_ordered(double a, double b) {
    double sum = a + b;
    return (double2){sum, b - (sum - a)};
}

static inline double2 multiply_exactly(double a, double b) {
    double product = a * b;
    return (double2){product, __fma(a, b, -product)};
}

static inline double2 add_extended(double2 a, double2 b) {
    double2 sum = add_exactly(a.x, b.x);
    return (double2){sum.x, sum.y + (a.y + b.y)};
}

static inline double2 multiply_extended(double2 a, double2 b) {
    double2 product = multiply_exactly(a.x, b.x);
    return (double2){product.x, __fma(a.x, b.y, __fma(a.y, b.x, product.y))};
}

// ln(v) to about 64 bits, by the series of 2 atanh(s) in s = f / (2 + f), where 1 + f is the mantissa.
// If the first term of the result is not finite, the second is NaN.
static inline double2 compute_extended_log(double v) {
    double2 decomposed = decompose(v);
    double f = decomposed.x, exponent = decomposed.y;
    double inverse = 1.0 / (2.0 + f);
    double2 s = f * inverse;
    s.y = __fma(-s.x, f, __fma(-2.0, s.x, f)) * inverse;
    double2 square = multiply_extended(s, s);
    double2 factor = add_ordered(TWO_THIRDS_1, square.x * LOG_RATIO_POLY(square.x));
    factor.y += TWO_THIRDS_2;
    double2 cubic = multiply_extended(multiply_extended(square, s), factor);
    double2 series = add_ordered(2.0 * s.x, cubic.x);
    series.y += __fma(2.0, s.y, cubic.y);
    double2 sum = add_extended(multiply_extended((double2){exponent, 0.0}, (double2){LN2_1, LN2_2}), series);
    return (double2){__fabs(exponent) < INFINITE ? sum.x : exponent, sum.y};
}

// e^v, within a quarter of an ULP before the last rounding, so a representable result is exact.
static inline double compute_extended_exp(double2 v) {
    double tail = __fabs(v.x) < -MIN_EXP_ARGUMENT ? v.y : 0.0;
    double head = CLAMP_MIN(v.x, MIN_EXP_ARGUMENT);
    head = CLAMP_MAX(head, MAX_EXP_ARGUMENT);
    double sum = __fma(head, LOG2_E, WIDE_ROUND_BIAS), n = sum - WIDE_ROUND_BIAS;
    double2 r = add_exactly(__fma(n, -LN2_1, head), __fma(n, -LN2_2, tail));
    double2 linear = add_ordered(1.0, r.x);
    double correction = __fma(r.x * r.x, EXPM1_POLY(r.x), __fma(r.y, linear.x, linear.y));
    return scale_by_power_of_two(linear.x + correction, sum);
}
