// Powers and roots, as 2^(y log2(x)). The product amplifies the logarithm's error by y, so the
// logarithm is kept as a sum of two terms. For float, it has extra precision when y is large.
#include "primitives.rsh"
#include "exponential.rsh"

// Integer exponents up to this use repeated squaring, which is faster, and exact if the result is representable.
#define MAX_SQUARING_EXPONENT 8

#ifdef DOUBLE_PRECISION
#include "double_double.rsh"

// x^(y (1 + excess)) for x >= 0 and y != 0. `excess` is the relative rounding error of the exponent.
static double compute_positive_power(double x, double y, double excess) {
    double2 logarithm = compute_extended_log(x);
    y = x == 1.0 ? 0.0 : y;
    double2 product = multiply_exactly(y, logarithm.x);
    product.y = __fma(y, __fma(logarithm.x, excess, logarithm.y), product.y);
    return compute_extended_exp(product);
}
#else
// The largest exponent for which the mantissa's logarithm needs only float precision.
#define MAX_FAST_EXPONENT (__relaxed() ? 128.0f : 12.0f)

// log2 of a result of `decompose`, to 28 bits, by a series in s = f / (2 + f).
static float2 compute_extended_log2(float2 decomposed) {
    float f = decomposed.x, exponent = decomposed.y;
    float inverse = 1.0f / (2.0f + f), s = f * inverse, square = s * s;
    float s_error = __fma(-s, f, __fma(-2.0f, s, f)) * inverse;
    float lead = s * (2.0f * LOG2_E_1);
    float tail = __fma(s, 2.0f * LOG2_E_2, __fma(s, 2.0f * LOG2_E_1, -lead));
    tail = __fma(s_error, __fma(square, 2.0f * LOG2_E, 2.0f * LOG2_E), tail);
    tail = __fma(s * square, LOG2_RATIO_POLY(square), tail);
    float head = exponent + lead;
    return (float2){head, __fabs(head) < INFINITE ? tail + ((exponent - head) + lead) : 0.0f};
}

// x^(y (1 + excess)) for x >= 0 and y != 0. `excess` is the relative rounding error of the exponent.
static float compute_positive_power(float x, float y, float excess) {
    float2 decomposed = decompose(x);
    float f = decomposed.x;
    float2 logarithm = {decomposed.y, f * LOG2_POLY(f)};
    if (!(__fabs(y) <= MAX_FAST_EXPONENT)) {
        logarithm = compute_extended_log2(decomposed);
        y = x == 1.0f ? 0.0f : __fabs(y) > 0x1p64f ? __copysign(0x1p64f, y) : y;
    }
    float head = logarithm.x, tail = logarithm.y;
    if (excess != 0.0f) tail = __fma(__fmin(__fmax(head, -150.0f), 150.0f), excess, tail);

    float product = y * (head + tail);
    product = CLAMP_MIN(product, -254.0f);
    product = CLAMP_MAX(product, 129.0f);
    float sum = product + WIDE_ROUND_BIAS;
    float r = __fma(y, tail, __fma(y, head, WIDE_ROUND_BIAS - sum));
    // If `product` was clamped, r is large. The polynomial must stay positive, and finite if the scale is 0.
    r = CLAMP_MIN(r, -1.0f);
    return scale_by_power_of_two(__fma(EXP2_POLY(r), r, 1.0f), sum);
}
#endif

// x^n for n from 0 to `MAX_SQUARING_EXPONENT`.
static real raise_by_squaring(real x, int n) {
    real square = x * x, fourth = square * square;
    real result = n & 1 ? x : 1.0f;
    result = n & 2 ? result * square : result;
    result = n & 4 ? result * fourth : result;
    return n & 8 ? fourth * fourth : result;
}

real BUILTIN pow(real x, real y) {
    real integer_exponent = __fmin(__fmax(__rint(y), 0.0f), (real)MAX_SQUARING_EXPONENT);
    real result;
    if (y == integer_exponent || y == 0.5f) {
        real root = x == -INFINITE ? INFINITE : __fabs(__sqrt(x));
        result = y == 0.5f ? root : raise_by_squaring(x, (int)integer_exponent);
    } else {
        result = compute_positive_power(__fabs(x), y, 0.0f);
        if (__rarely(HAS_SIGN_BIT(x))) {
            bool fractional = __rint(y) != y;
            bool odd = !fractional && __rint(0.5f * y) != 0.5f * y;
            result = fractional && x < 0.0f && x > -INFINITE ? NOT_A_NUMBER : odd ? -result : result;
        }
    }
    return result;
}

// As on Android, this is pow: 0^0 is 1.
real BUILTIN powr(real x, real y) { return pow(x, y); }

real BUILTIN pown(real x, int n) {
    if (n >= 0 && n <= MAX_SQUARING_EXPONENT) return raise_by_squaring(x, n);
    real y = (real)n;
    real rounding_error = ((real)(n & ~0xff) - y) + (real)(n & 0xff);
    real result = compute_positive_power(__fabs(x), y, rounding_error / y);
    return n & 1 ? __copysign(result, x) : result;
}

real BUILTIN rootn(real x, int n) {
    real y = 1.0f / (real)n;
    real result = compute_positive_power(__fabs(x), y, __fma(-y, (real)n, 1.0f));
    result = n & 1 ? __copysign(result, x) : x < 0.0f ? NOT_A_NUMBER : result;
    return n == 0 ? INFINITE : result;
}

#ifdef DOUBLE_PRECISION
double BUILTIN cbrt(double v) { return rootn(v, 3); }
#else
float BUILTIN native_powr(float x, float y) {
    float2 decomposed = decompose(x);
    float f = decomposed.x;
    // The select keeps 0^0 at 1, which gamma curves rely on.
    return native_exp2(y == 0.0f ? 0.0f : y * __fma(f, LOG2_ROUGH_POLY(f), decomposed.y));
}

// Refines r = v^(-1/3), which needs no division. With h = 1 - v r^3, the true value is r (1 - h)^(-1/3).
float BUILTIN cbrt(float v) {
    float magnitude = __fabs(v);
    bool subnormal = magnitude < MIN_NORMAL;
    float a = subnormal ? magnitude * 0x1p24f : magnitude;
    // A float's bits are nearly 2^23 (log2 + 126.95), so a third of them gives r to within 4%.
    uint third = (__bits(a) >> 16) * (0x10000 / 3);
    float r = __from_bits((uint)(4.0 / 3.0 * 126.95 * 0x1p23) - third);
    float h = __fma(a * r * r, -r, 1.0f);
    r = __fma(r * h, POLY2(h, 1.0f / 3.0f, 2.0f / 9.0f), r);
    float root = a * r * r;
    h = __fma(root, -r, 1.0f);
    root = __fma(root * h, POLY2(h, 2.0f / 3.0f, 5.0f / 9.0f), root);
    return magnitude > 0.0f && magnitude < INFINITE ? __copysign(subnormal ? root * 0x1p-8f : root, v) : v;
}
#endif
