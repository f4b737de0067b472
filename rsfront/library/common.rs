// Builtins of a few instructions: min and max, rounding, sign, interpolation and square roots.
#include "primitives.rsh"
#include "floats.rsh"

#define DEFINE_MIN_MAX(T)                             \
    T BUILTIN min(T a, T b) { return a < b ? a : b; } \
    T BUILTIN max(T a, T b) { return a > b ? a : b; } \
    T BUILTIN clamp(T v, T low, T high) { return min(max(v, low), high); }

DEFINE_MIN_MAX(char)
DEFINE_MIN_MAX(uchar)
DEFINE_MIN_MAX(short)
DEFINE_MIN_MAX(ushort)
DEFINE_MIN_MAX(int)
DEFINE_MIN_MAX(uint)
DEFINE_MIN_MAX(long)
DEFINE_MIN_MAX(ulong)

real BUILTIN min(real a, real b) { return __fmin(a, b); }
real BUILTIN max(real a, real b) { return __fmax(a, b); }
real BUILTIN fmin(real a, real b) { return __fmin(a, b); }
real BUILTIN fmax(real a, real b) { return __fmax(a, b); }
real BUILTIN clamp(real v, real low, real high) { return __fmin(__fmax(v, low), high); }

real BUILTIN floor(real v) { return __floor(v); }
real BUILTIN ceil(real v) { return __ceil(v); }
real BUILTIN trunc(real v) { return __trunc(v); }
real BUILTIN rint(real v) { return __rint(v); }

// Adding exactly 0.5 would round the largest value below 0.5 up to 1.
real BUILTIN round(real v) { return __trunc(v + __copysign(0.5f * MAX_BELOW_ONE, v)); }

real BUILTIN fabs(real v) { return __fabs(v); }
real BUILTIN copysign(real magnitude, real sign) { return __copysign(magnitude, sign); }
real BUILTIN sign(real v) { return __fabs(v) > 0.0f ? __copysign(1.0f, v) : v; }
real BUILTIN step(real edge, real v) { return v < edge ? 0.0f : 1.0f; }
real BUILTIN fdim(real a, real b) { return a <= b ? 0.0f : a - b; }

real BUILTIN fma(real a, real b, real c) { return __fma(a, b, c); }
real BUILTIN mad(real a, real b, real c) { return __relaxed() ? __fma(a, b, c) : a * b + c; }
real BUILTIN mix(real start, real stop, real amount) { return mad(stop - start, amount, start); }

real BUILTIN degrees(real v) { return v * (real)(180.0 / PI_DOUBLE); }
real BUILTIN radians(real v) { return v * (real)(PI_DOUBLE / 180.0); }

real BUILTIN sqrt(real v) { return __sqrt(v); }
real BUILTIN rsqrt(real v) { return 1.0f / __sqrt(v); }
// These have definitions of their own so that a GPU can use its approximate instructions for them.
real BUILTIN half_sqrt(real v) { return __sqrt(v); }
real BUILTIN native_sqrt(real v) { return __sqrt(v); }
real BUILTIN half_rsqrt(real v) { return 1.0f / __sqrt(v); }
real BUILTIN native_rsqrt(real v) { return 1.0f / __sqrt(v); }
real BUILTIN half_recip(real v) { return 1.0f / v; }
real BUILTIN native_recip(real v) { return 1.0f / v; }
real BUILTIN native_divide(real a, real b) { return a / b; }
