// The error function and its complement, for double.
#include "primitives.rsh"
#include "floats.rsh"

// Below this magnitude the polynomial approximates erf, and above it erfc.
#define ERFC_START 0.75

// erfc(magnitude), from ERFC_START up.
static double compute_tail(double magnitude) {
    magnitude = CLAMP_MAX(magnitude, 27.5);
    double inverse = 1.0 / (magnitude + 4.0), x = (magnitude - 4.0) * inverse;
    double factor = ERFC_POLY(x) * inverse;
    // exp would amplify the rounding error of the square, so compensate for it.
    double square = magnitude * magnitude;
    return exp(-square) * __fma(factor, __fma(-magnitude, magnitude, square), factor);
}

double BUILTIN erf(double v) {
    double magnitude = __fabs(v), square = v * v;
    return magnitude < ERFC_START ? v * ERF_POLY(square) : __copysign(1.0 - compute_tail(magnitude), v);
}

double BUILTIN erfc(double v) {
    double magnitude = __fabs(v), square = v * v, tail = compute_tail(magnitude);
    return magnitude < ERFC_START ? __fma(-v, ERF_POLY(square), 1.0) : v < 0.0 ? 2.0 - tail : tail;
}
