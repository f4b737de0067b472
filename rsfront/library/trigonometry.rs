// Sine, cosine and tangent, of radians and of half turns.
#include "primitives.rsh"
#include "trigonometry.rsh"

// From this magnitude, Cody-Waite reduction with three floats of pi is too inaccurate.
#define HUGE_ANGLE 0x1p18f

// Payne-Hanek reduction: v 2^doublings / pi, modulo 2, with 63 fractional bits. Of the bits of 1 / pi,
// those before a window of 96 add only whole turns, and those after it are negligible.
static ulong reduce_huge_angle(float v, int doublings) {
    uint shift = ((__bits(v) & EXPONENT_BITS) >> 23) + doublings - 143;
    bool in_first_word = shift < 64;
    ulong first = in_first_word ? INVERSE_PI_BITS_0 : INVERSE_PI_BITS_1;
    ulong second = in_first_word ? INVERSE_PI_BITS_1 : INVERSE_PI_BITS_2;
    ulong third = in_first_word ? INVERSE_PI_BITS_2 : INVERSE_PI_BITS_3;
    ulong mantissa = (__bits(v) & MANTISSA_BITS) | 0x800000u;
    ulong low = mantissa * (funnel_shift_left(second, third, shift & 63) >> 32);
    ulong turns = mantissa * funnel_shift_left(first, second, shift & 63) + (low >> 32);
    return v < 0.0f ? -turns : turns;
}

// Subtracts the nearest integer number n of periods from v, or from v + period / 2 if `shifted`. The period
// is pi / 2^doublings. Returns the remainder, and a float whose lowest bit is that of n.
static float2 reduce_radians(float v, int doublings, bool shifted) {
    float per_half_turn = 1 << doublings;
    float rate = per_half_turn * INVERSE_PI;
    float sum = shifted ? __fma(v, rate, 0.5f) + ROUND_BIAS : __fma(v, rate, ROUND_BIAS);
    float n = shifted ? (sum - ROUND_BIAS) - 0.5f : sum - ROUND_BIAS;
    float r = __fma(n, -PI_1 / per_half_turn, v);
    r = __fma(n, -PI_2 / per_half_turn, r);
    r = __fma(n, -PI_3 / per_half_turn, r);
    if (__rarely(__fabs(v) >= HUGE_ANGLE)) {
        ulong periods = reduce_huge_angle(v, doublings) + (shifted ? 1ul << 62 : 0ul);
        double residue = (double)(long)(periods << 1) * (PI_DOUBLE * 0x1p-64 / per_half_turn);
        r = (float)residue + (v - v);  // NaN for an infinite v.
        sum = __from_bits(__bits(ROUND_BIAS) | (uint)((periods + (1ul << 62)) >> 63));
    }
    return (float2){r, sum};
}

// For |r| up to pi / 2. The added zero keeps the sign of r = -0.
static float compute_reduced_sine(float r) {
    float square = r * r;
    return __fma(__fma(r, square, 0.0f), SIN_POLY(square), r);
}

// For |r| up to pi / 4.
static float compute_reduced_tangent(float r) {
    float square = r * r;
    return __fma(r * square, TAN_POLY(square), r);
}

static float compute_sine(float v, bool shifted) {
    float2 angle = reduce_radians(v, 0, shifted);
    return compute_reduced_sine(__from_bits(__bits(angle.x) ^ __bits(angle.y) << 31));
}

float BUILTIN sin(float v) { return compute_sine(v, false); }
float BUILTIN cos(float v) { return compute_sine(v, true); }

#define DEFINE_SINCOS(T)               \
    T BUILTIN sincos(T v, T *cosine) { \
        *cosine = (T)cos((float)v);    \
        return (T)sin((float)v);       \
    }                                  \
    T BUILTIN native_sincos(T v, T *cosine) { return sincos(v, cosine); }

DEFINE_SINCOS(float)
DEFINE_SINCOS(half)

float BUILTIN tan(float v) {
    float2 angle = reduce_radians(v, 1, false);
    float tangent = compute_reduced_tangent(angle.x);
    return __bits(angle.y) & 1 ? -1.0f / tangent : tangent;
}

float BUILTIN sinpi(float v) {
    float r = reduce_modulo_two(v), magnitude = __fabs(r);
    float result = compute_reduced_sine(PI * __fmin(magnitude, 1.0f - magnitude));
    return __copysign(result, result == 0.0f ? v : r);
}

float BUILTIN cospi(float v) { return compute_reduced_sine(PI * (0.5f - __fabs(reduce_modulo_two(v)))); }

float BUILTIN tanpi(float v) {
    float r = v - __rint(v), magnitude = __fabs(r);
    bool is_reflected = magnitude > 0.25f;
    float tangent = compute_reduced_tangent(PI * (is_reflected ? 0.5f - magnitude : magnitude));
    // A zero has the sign of sinpi(v) / cospi(v).
    float sign = r != 0.0f ? r : reduce_modulo_two(v) == 0.0f ? v : -v;
    return __copysign(is_reflected ? 1.0f / tangent : tangent, sign);
}
