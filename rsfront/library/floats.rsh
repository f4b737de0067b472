// Floating-point formats, and rounding without a conversion, for the maths builtins. These are macros, so
// unused ones add no compile time. They may evaluate an argument more than once.
//
// A file whose builtins return `real` is compiled for float, and again with DOUBLE_PRECISION for double.
// Where double needs another algorithm, it is in a file whose name starts with `double_`.
#pragma once

#ifdef DOUBLE_PRECISION
#include "double_coefficients.rsh"
#define BY_PRECISION(for_float, for_double) for_double

// The prelude does not declare these overloads, which one file defines and another calls.
double BUILTIN exp(double);
double BUILTIN ldexp(double, int);
double BUILTIN log1p(double);
double BUILTIN mad(double, double, double);
double BUILTIN sign(double);
double BUILTIN sinpi(double);
int BUILTIN ilogb(double);
#else
#include "coefficients.rsh"
#define BY_PRECISION(for_float, for_double) for_float
#endif

typedef BY_PRECISION(float, double) real;
typedef BY_PRECISION(float2, double2) real2;
typedef BY_PRECISION(float3, double3) real3;
typedef BY_PRECISION(float4, double4) real4;
typedef BY_PRECISION(uint, ulong) real_bits;
typedef BY_PRECISION(int, long) signed_bits;

// `relaxed` for float at relaxed precision, else `full`. Double has one set of error limits.
#define RELAXED_OR(relaxed, full) BY_PRECISION((__relaxed() ? (relaxed) : (full)), (full))

#define MANTISSA_WIDTH BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define SIGN_BIT BY_PRECISION(0x80000000u, 0x8000000000000000ul)
#define EXPONENT_BITS BY_PRECISION(0x7f800000u, 0x7ff0000000000000ul)
#define MANTISSA_BITS BY_PRECISION(0x007fffffu, 0x000ffffffffffffful)
#define INFINITE __from_bits(EXPONENT_BITS)
#define NOT_A_NUMBER __from_bits(BY_PRECISION(0x7fc00000u, 0x7ff8000000000000ul))
#define MIN_NORMAL BY_PRECISION(0x1p-126f, 0x1p-1022)
#define MAX_BELOW_ONE BY_PRECISION(0x1.fffffep-1f, 0x1.fffffffffffffp-1)

// Multiplying by 2^SUBNORMAL_SHIFT makes every subnormal normal.
#define SUBNORMAL_SHIFT (MANTISSA_WIDTH + 1)
#define SUBNORMAL_SCALE BY_PRECISION(0x1p24f, 0x1p53)

// Adding this to a value below 2^(MANTISSA_WIDTH - 1) rounds it to an integer, left in the sum's low bits.
#define ROUND_BIAS BY_PRECISION(0x1.8p23f, 0x1.8p52)

// 2^n, where `sum` is `n + EXPONENT_ROUND_BIAS`. It is 0 for n = -EXPONENT_BIAS, infinite for EXPONENT_BIAS + 1.
#define EXPONENT_ROUND_BIAS (ROUND_BIAS + EXPONENT_BIAS)
#define POWER_OF_TWO(sum) __from_bits(__bits(sum) << MANTISSA_WIDTH)

// Unlike __fmin and __fmax, these propagate a NaN in `v`.
#define CLAMP_MAX(v, limit) ((v) > (limit) ? (limit) : (v))
#define CLAMP_MIN(v, limit) ((v) < (limit) ? (limit) : (v))

// True for -0 too.
#define HAS_SIGN_BIT(v) ((signed_bits)__bits(v) < 0)

// `v`, negated if `other` has its sign bit set.
#define XOR_SIGN(v, other) __from_bits(__bits(v) ^ (__bits(other) & SIGN_BIT))

// Whether `v` is NaN or outside [low, infinity), with a hint that this is unlikely. `low` is positive.
#define BELOW_OR_NOT_FINITE(v, low) __rarely(__bits(v) - __bits(low) >= EXPONENT_BITS - __bits(low))
