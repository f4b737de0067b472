// The gamma function and its logarithm, by Stirling's series. Computed in double, because near
// the zeros of lgamma the terms cancel to less than one ULP of a float.
#include "primitives.rsh"
#include "gamma.rsh"

// Stirling's series is accurate to 1e-15 from this argument up.
#define SERIES_START 8

// ln(v) for a positive normal v, by the series of 2 atanh((m - 1) / (m + 1)) in the mantissa m.
static double compute_double_log(double v) {
    long exponent = (long)(__bits(v) - __bits((double)SQRT_HALF)) >> 52;
    double mantissa = __from_bits(__bits(v) - ((ulong)exponent << 52));
    double s = (mantissa - 1.0) / (mantissa + 1.0), series = 0.0;
    for (int k = 19; k > 0; k -= 2) series = __fma(series, s * s, 2.0 / k);
    return __fma((double)(int)exponent, LN2_DOUBLE, s * series);
}

// e^v, with an error well below one ULP of a float.
static double compute_double_exp(double v) {
    v = CLAMP_MIN(v, -200.0);
    v = CLAMP_MAX(v, 200.0);
    double n = __rint(v * (1.0 / LN2_DOUBLE)), r = __fma(n, -LN2_DOUBLE, v), series = 1.0;
    for (int k = 9; k > 0; k--) series = __fma(series, r * (1.0 / k), 1.0);
    return series * __from_bits((ulong)((int)n + 1023) << 52);
}

// |sin(pi v)| / pi
static double compute_double_sine(float v) {
    double r = __fabs(v - __rint(v)), square = r * r * (PI_DOUBLE * PI_DOUBLE), series = 1.0;
    for (int k = 18; k > 0; k -= 2) series = __fma(series, square * (-1.0 / (k * (k + 1))), 1.0);
    return r * series;
}

// ln |gamma(v)|
static double compute_log_gamma(float v) {
    // gamma(v) gamma(1 - v) = pi / sin(pi v), and gamma(z + 1) = z gamma(z).
    double z = v < 0.0f ? 1.0 - v : v, product = 1.0;
    if (z < SERIES_START) {
        for (int k = 0; k < SERIES_START; k++) product *= z + k;
        z += SERIES_START;
    }
    double inverse = 1.0 / z, square = inverse * inverse;
    double series = POLY7(square, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188,
                          -691.0 / 360360, 1.0 / 156);
    double shifted = __fma(z - 0.5, compute_double_log(z), __fma(series, inverse, LN_SQRT_2PI_DOUBLE) - z);
    if (v < 0.0f) product /= compute_double_sine(v);
    double result = shifted - compute_double_log(product);
    result = v < 0.0f ? -result : result;
    return is_pole(v) ? INFINITE : __fabs(v) < INFINITE ? result : __fabs(v);
}

float BUILTIN lgamma(float v) { return v == 1.0f || v == 2.0f ? 0.0f : (float)compute_log_gamma(v); }

float BUILTIN lgamma(float v, int *sign) {
    if (sign) *sign = is_gamma_negative(v) ? -1 : 1;
    return lgamma(v);
}

float BUILTIN tgamma(float v) {
    float magnitude = (float)compute_double_exp(compute_log_gamma(v));
    return v < 0.0f && is_pole(v) ? NOT_A_NUMBER : is_gamma_negative(v) ? -magnitude : magnitude;
}
