// The error function and its complement.
#include "primitives.rsh"
#include "floats.rsh"

float BUILTIN erf(float v) {
    float magnitude = __fabs(v);
    magnitude = CLAMP_MAX(magnitude, 4.0f);
    float square = magnitude * magnitude;
    float result = magnitude < 1.0f ? magnitude * ERF_POLY(square) : 1.0f - exp2(ERF_TAIL_POLY(magnitude));
    return __copysign(result, v);
}

float BUILTIN erfc(float v) {
    float magnitude = __fabs(v);
    magnitude = CLAMP_MAX(magnitude, 10.25f);
    float scale = 2.0f / (magnitude + 2.0f), x = 0.5f * magnitude * scale;
    float factor = __fma(ERFC_POLY(x), x, 1.0f) * scale;
    // exp would amplify the rounding error of the square up to 100 times, so compensate for it.
    float square = magnitude * magnitude;
    factor = __fma(factor, __fma(-magnitude, magnitude, square), factor);
    float result = exp(-square) * factor;
    return v < 0.0f ? 2.0f - result : result;
}
