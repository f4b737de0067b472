// The gamma function and its logarithm for double, by Stirling's series in double-double arithmetic.
#include "primitives.rsh"
#include "double_double.rsh"
#include "gamma.rsh"

// STIRLING_POLY is fitted from here up.
#define SERIES_START 8

// Within this distance of its zeros at 1 and 2, lgamma has a polynomial.
#define ZERO_RADIUS 0.125

static double2 compute_log(double2 v) {
    double2 logarithm = compute_extended_log(v.x);
    return (double2){logarithm.x, logarithm.y + v.y / v.x};
}

// ln gamma(a + 1), for a finite a >= 0.
static double2 compute_log_factorial(double a) {
    // gamma(a + SERIES_START) = gamma(a + 1) (a + 1) (a + 2) ... (a + SERIES_START - 1)
    double2 z = add_exactly(a, 1.0), shift_logarithm = 0.0;
    if (a < SERIES_START) {
        double2 product = z;
        for (int k = 2; k < SERIES_START; k++) product = multiply_extended(product, add_exactly(a, k));
        shift_logarithm = compute_log(product);
        z = add_exactly(a, SERIES_START);
    }
    // (z - 1/2) (ln z - 1) + ln sqrt(2 pi / e) + series: no term overflows unless the sum does.
    double inverse = 1.0 / z.x, square = inverse * inverse;
    double2 sum = multiply_extended(add_extended(z, (double2){-0.5, 0.0}),
                                    add_extended(compute_log(z), (double2){-1.0, 0.0}));
    sum = add_extended(sum, (double2){STIRLING_CONSTANT_1, STIRLING_CONSTANT_2});
    sum = add_extended(sum, multiply_exactly(inverse, STIRLING_POLY(square)));
    return add_extended(sum, -shift_logarithm);
}

// ln |gamma(v)|. With a = |v|, gamma(a) = gamma(a + 1) / a, and |gamma(-a)| = pi / (gamma(a + 1) |sin(pi a)|).
static double2 compute_log_gamma(double v) {
    double a = __fabs(v);
    double2 factorial = compute_log_factorial(a);
    double divisor = v < -0x1p-30 ? __fabs(sinpi(a)) * INVERSE_PI : a;
    double2 sum = add_extended(v < 0.0 ? -factorial : factorial, -compute_extended_log(divisor));
    bool is_infinite = is_pole(v) || a == INFINITE || factorial.x == INFINITE;
    return is_infinite ? (double2){INFINITE, 0.0} : add_exactly(sum.x, sum.y);
}

double BUILTIN lgamma(double v) {
    double from_one = v - 1.0, from_two = v - 2.0;
    // The added zero makes the result at 1 positive.
    if (__fabs(from_one) < ZERO_RADIUS) return __fma(from_one, LGAMMA_NEAR_1_POLY(from_one), 0.0);
    if (__fabs(from_two) < ZERO_RADIUS) return from_two * LGAMMA_NEAR_2_POLY(from_two);
    return compute_log_gamma(v).x;
}

double BUILTIN lgamma(double v, int *sign) {
    if (sign) *sign = is_gamma_negative(v) ? -1 : 1;
    return lgamma(v);
}

double BUILTIN tgamma(double v) {
    double magnitude = compute_extended_exp(compute_log_gamma(v));
    return v < 0.0 && is_pole(v) ? NOT_A_NUMBER : is_gamma_negative(v) ? -magnitude : magnitude;
}
