// Exact remainders of floating-point division.
#include "primitives.rsh"
#include "floats.rsh"

// The remainder and the quotient, rounded down, for a quotient below 2^MANTISSA_WIDTH.
static real2 divide_once(real a, real b) {
    real quotient = __trunc(a / b);
    real residue = a < b ? a : __fma(-quotient, b, a);
    bool rounded_up = residue < 0.0f;
    return (real2){rounded_up ? residue + b : residue, rounded_up ? quotient - 1.0f : quotient};
}

// `divide_once` for any a, b >= 0, but a large quotient is correct only modulo 8.
static real2 divide_iteratively(real a, real b) {
    while (a >= b * BY_PRECISION(0x1p23f, 0x1p52) && a < INFINITE && b > 0.0f) {
        a = divide_once(a, ldexp(b, ilogb(a) - ilogb(b) - (MANTISSA_WIDTH - 3))).x;
    }
    return divide_once(a, b);
}

real BUILTIN fmod(real a, real b) { return __copysign(divide_iteratively(__fabs(a), __fabs(b)).x, a); }

real BUILTIN remquo(real a, real b, int *quotient) {
    real divisor = __fabs(b);
    real2 division = divide_iteratively(__fabs(a), divisor);
    real residue = division.x, complement = divisor - residue;
    signed_bits count = (signed_bits)division.y;
    bool rounds_up = residue > complement || (residue == complement && (count & 1));
    count = (count + rounds_up) & 7;
    if (quotient) *quotient = HAS_SIGN_BIT(a) != HAS_SIGN_BIT(b) ? -count : count;
    residue = rounds_up ? -complement : residue;
    return XOR_SIGN(residue, a);
}

real BUILTIN remainder(real a, real b) {
    int quotient;
    return remquo(a, b, &quotient);
}
