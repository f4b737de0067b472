// Dot and cross products, lengths and normalisation of vectors.
#include "primitives.rsh"
#include "floats.rsh"

// A sum of squares below this may have lost bits to underflow.
#define MIN_SAFE_SQUARE BY_PRECISION(0x1p-100f, 0x1p-900)

// A power of two that rescales a vector whose sum of squares is out of range, and its reciprocal.
#define RESCALE(square) (square < 1.0f ? BY_PRECISION(0x1p100f, 0x1p600) : BY_PRECISION(0x1p-66f, 0x1p-514))
#define UNDO_RESCALE(square) (square < 1.0f ? BY_PRECISION(0x1p-100f, 0x1p-600) : BY_PRECISION(0x1p66f, 0x1p514))

real BUILTIN dot(real a, real b) { return a * b; }
real BUILTIN dot(real2 a, real2 b) { return mad(a.y, b.y, a.x * b.x); }
real BUILTIN dot(real3 a, real3 b) { return mad(a.z, b.z, dot(a.xy, b.xy)); }
real BUILTIN dot(real4 a, real4 b) { return mad(a.w, b.w, dot(a.xyz, b.xyz)); }

// Never fused, so that the product of a vector with itself is exactly zero.
real3 BUILTIN cross(real3 a, real3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }

real4 BUILTIN cross(real4 a, real4 b) {
    real3 product = cross(a.xyz, b.xyz);
    return (real4){product.x, product.y, product.z, 0.0f};
}

static real __attribute__((overloadable)) sum_squares(real2 v) { return __fma(v.y, v.y, v.x * v.x); }
static real __attribute__((overloadable)) sum_squares(real3 v) { return __fma(v.z, v.z, sum_squares(v.xy)); }
static real __attribute__((overloadable)) sum_squares(real4 v) { return __fma(v.w, v.w, sum_squares(v.xyz)); }

real BUILTIN length(real v) { return __fabs(v); }
real BUILTIN distance(real a, real b) { return __fabs(a - b); }
real BUILTIN normalize(real v) { return sign(v); }

// Zero normalizes to itself.
#define DEFINE_NORMS(T)                                                                 \
    real BUILTIN length(T v) {                                                          \
        real square = sum_squares(v), inverse_scale = 1.0f;                             \
        if (BELOW_OR_NOT_FINITE(square, MIN_SAFE_SQUARE)) {                             \
            inverse_scale = UNDO_RESCALE(square);                                       \
            square = sum_squares(v * RESCALE(square));                                  \
        }                                                                               \
        return __sqrt(square) * inverse_scale;                                          \
    }                                                                                   \
    T BUILTIN normalize(T v) {                                                          \
        real square = sum_squares(v);                                                   \
        if (BELOW_OR_NOT_FINITE(square, MIN_SAFE_SQUARE)) {                             \
            /* Scale down no more than necessary, or a small lane underflows. */        \
            bool overshoots = square > 1.0f && sum_squares(v * RESCALE(square)) < 1.0f; \
            v *= overshoots ? 0x1p-40f : RESCALE(square);                               \
            square = sum_squares(v);                                                    \
            square = square == 0.0f ? 1.0f : square;                                    \
        }                                                                               \
        return RELAXED_OR(v * (1.0f / __sqrt(square)), v / __sqrt(square));             \
    }                                                                                   \
    real BUILTIN distance(T a, T b) { return length(a - b); }

DEFINE_NORMS(real2)
DEFINE_NORMS(real3)
DEFINE_NORMS(real4)

// An infinite argument gives infinity even if the other is NaN.
real BUILTIN hypot(real a, real b) {
    return __fabs(a) == INFINITE || __fabs(b) == INFINITE ? INFINITE : length((real2){a, b});
}

#ifndef DOUBLE_PRECISION
// The fast and native forms let the sum of squares overflow or underflow.
#define DEFINE_FAST_NORMS(T)                                               \
    T BUILTIN fast_normalize(T v) {                                        \
        float square = sum_squares(v);                                     \
        return v * (square == 0.0f ? 1.0f : 1.0f / __sqrt(square));        \
    }                                                                      \
    float BUILTIN fast_length(T v) { return __sqrt(sum_squares(v)); }      \
    float BUILTIN fast_distance(T a, T b) { return fast_length(a - b); }   \
    float BUILTIN native_length(T v) { return fast_length(v); }            \
    float BUILTIN native_distance(T a, T b) { return fast_length(a - b); } \
    T BUILTIN native_normalize(T v) { return fast_normalize(v); }

DEFINE_FAST_NORMS(float2)
DEFINE_FAST_NORMS(float3)
DEFINE_FAST_NORMS(float4)

float BUILTIN native_hypot(float a, float b) { return fast_length((float2){a, b}); }
#endif
