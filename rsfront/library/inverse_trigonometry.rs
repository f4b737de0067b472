// Inverse trigonometric functions. `half_turn` selects the unit of the result: PI for radians,
// and 1 for the functions whose names end in "pi".
#include "primitives.rsh"
#include "floats.rsh"

static real convert_radians(real radians, real half_turn) {
    return half_turn == PI ? radians : radians * INVERSE_PI;
}

// asin(magnitude) up to 1/2. Above that, acos(magnitude) / 2, which is asin(sqrt((1 - magnitude) / 2)).
static real compute_reduced_asin(real magnitude, real half_turn) {
    bool is_reflected = magnitude > 0.5f;
    real square = is_reflected ? __fma(magnitude, -0.5f, 0.5f) : magnitude * magnitude;
    real x = is_reflected ? __sqrt(square) : magnitude;
    return convert_radians(__fma(x * square, ASIN_POLY(square), x), half_turn);
}

static real compute_asin(real v, real half_turn) {
    real magnitude = __fabs(v), angle = compute_reduced_asin(magnitude, half_turn);
    return __copysign(magnitude > 0.5f ? __fma(angle, -2.0f, 0.5f * half_turn) : angle, v);
}

static real compute_acos(real v, real half_turn) {
    real magnitude = __fabs(v), angle = __copysign(compute_reduced_asin(magnitude, half_turn), v);
    return magnitude > 0.5f ? __fma(angle, 2.0f, v < 0.0f ? half_turn : 0.0f) : 0.5f * half_turn - angle;
}

// atan(slope) for a slope from 0 to 1, or atan(1 / slope) if `is_reflected`.
static real compute_reduced_atan(real slope, bool is_reflected, real half_turn, bool is_approximate) {
    real square = slope * slope;
    real series = RELAXED_OR(ATAN_RELAXED_POLY(square), ATAN_POLY(square));
#ifndef DOUBLE_PRECISION
    series = is_approximate ? ATAN_ROUGH_POLY(square) : series;
#endif
    real angle = convert_radians(__fma(slope * square, series, slope), half_turn);
    return is_reflected ? 0.5f * half_turn - angle : angle;
}

static real compute_atan(real v, real half_turn, bool is_approximate) {
    real magnitude = __fabs(v);
    bool is_reflected = magnitude > 1.0f;
    real slope = is_reflected ? 1.0f / magnitude : magnitude;
    return __copysign(compute_reduced_atan(slope, is_reflected, half_turn, is_approximate), v);
}

static real compute_atan2(real y, real x, real half_turn, bool is_approximate) {
    real abs_y = __fabs(y), abs_x = __fabs(x);
    bool is_reflected = abs_y > abs_x;
    real slope = (is_reflected ? abs_x : abs_y) / (is_reflected ? abs_y : abs_x);
    // Two zeros or two infinities have a defined angle, but their quotient is NaN.
    slope = abs_y == abs_x ? (abs_y == 0.0f ? 0.0f : 1.0f) : slope;
    real angle = compute_reduced_atan(slope, is_reflected, half_turn, is_approximate);
    return __copysign(HAS_SIGN_BIT(x) ? half_turn - angle : angle, y);
}

real BUILTIN asin(real v) { return compute_asin(v, PI); }
real BUILTIN asinpi(real v) { return compute_asin(v, 1.0f); }
real BUILTIN acos(real v) { return compute_acos(v, PI); }
real BUILTIN acospi(real v) { return compute_acos(v, 1.0f); }
real BUILTIN atan(real v) { return compute_atan(v, PI, false); }
real BUILTIN atanpi(real v) { return compute_atan(v, 1.0f, false); }
real BUILTIN atan2(real y, real x) { return compute_atan2(y, x, PI, false); }
real BUILTIN atan2pi(real y, real x) { return compute_atan2(y, x, 1.0f, false); }
real BUILTIN native_atan(real v) { return compute_atan(v, PI, true); }
real BUILTIN native_atanpi(real v) { return compute_atan(v, 1.0f, true); }
real BUILTIN native_atan2(real y, real x) { return compute_atan2(y, x, PI, true); }
real BUILTIN native_atan2pi(real y, real x) { return compute_atan2(y, x, 1.0f, true); }
