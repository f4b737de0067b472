// Decomposition of floating-point numbers: integer and fractional parts, mantissa and exponent.
#include "primitives.rsh"
#include "exponential.rsh"

#define MAX_INT 0x7fffffff

// A tiny negative number would otherwise round up to 1.
real BUILTIN fract(real v) {
    real fraction = v - __floor(v);
    return CLAMP_MAX(fraction, MAX_BELOW_ONE);
}

real BUILTIN rsFrac(real v) { return fract(v); }

#define DEFINE_FRACT_MODF(T)                                                     \
    T BUILTIN fract(T v, T *integral) {                                          \
        if (integral) *integral = (T)__floor((real)v);                           \
        return fract(v);                                                         \
    }                                                                            \
    T BUILTIN modf(T v, T *integral) {                                           \
        real wide = v, truncated = __trunc(wide);                                \
        *integral = (T)truncated;                                                \
        return (T)__copysign(wide == truncated ? 0.0f : wide - truncated, wide); \
    }

DEFINE_FRACT_MODF(real)

real BUILTIN frexp(real v, int *exponent) {
    real magnitude = __fabs(v);
    bool subnormal = magnitude < MIN_NORMAL;
    bool is_regular = magnitude > 0.0f && magnitude < INFINITE;  // finite and not zero
    real_bits bits = __bits(subnormal ? v * SUBNORMAL_SCALE : v);
    int biased = (bits & EXPONENT_BITS) >> MANTISSA_WIDTH;
    if (exponent) *exponent = is_regular ? biased - (EXPONENT_BIAS - 1) - (subnormal ? SUBNORMAL_SHIFT : 0) : 0;
    return is_regular ? __from_bits((bits & ~EXPONENT_BITS) | __bits((real)0.5f)) : v;
}

int BUILTIN ilogb(real v) {
    int exponent;
    frexp(v, &exponent);
    return v == 0.0f ? -MAX_INT - 1 : __fabs(v) < INFINITE ? exponent - 1 : MAX_INT;
}

real BUILTIN logb(real v) {
    return v == 0.0f ? -INFINITE : __fabs(v) < INFINITE ? (real)ilogb(v) : __fabs(v);
}

// Only the last operation is inexact, so a subnormal result is rounded once.
real BUILTIN ldexp(real mantissa, int exponent) {
#ifdef DOUBLE_PRECISION
    int input_exponent;
    double fraction = frexp(mantissa, &input_exponent);
    int total = clamp(input_exponent + clamp(exponent, -2200, 2200), -1100, 1100);
    return scale_by_power_of_two(fraction, WIDE_ROUND_BIAS + total);
#else
    ulong biased = clamp(exponent, -300, 300) + 1023;
    return (float)(mantissa * __from_bits(biased << 52));
#endif
}

// Floats of the same sign are ordered as their bit patterns are.
#define DEFINE_NEXTAFTER(T, Bits, sign_bit)                                                         \
    T BUILTIN nextafter(T v, T target) {                                                            \
        real from = v, to = target;                                                                 \
        Bits outward = __bits(v) + 1, inward = __bits(v) - 1;                                       \
        Bits min_subnormal = (__bits(target) & sign_bit) | 1;                                       \
        Bits next = from == 0.0f ? min_subnormal : (from < to) == (from > 0.0f) ? outward : inward; \
        return from < to || from > to ? __from_bits(next) : from == from ? target : v;              \
    }

DEFINE_NEXTAFTER(real, real_bits, SIGN_BIT)

#ifndef DOUBLE_PRECISION
half BUILTIN fract(half v) {
    float fraction = fract((float)v);
    return (half)CLAMP_MAX(fraction, 0x1.ffcp-1f);
}

DEFINE_FRACT_MODF(half)
DEFINE_NEXTAFTER(half, ushort, 0x8000)

float BUILTIN nan(uint unused) { return NOT_A_NUMBER; }
half BUILTIN nan_half(void) { return __from_bits((ushort)0x7e00); }
#endif
