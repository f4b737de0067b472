// Sine, cosine and tangent for double, of radians and of half turns.
#include "primitives.rsh"
#include "trigonometry.rsh"

// From this magnitude, Cody-Waite reduction with three doubles of pi is too inaccurate.
#define HUGE_ANGLE 0x1p36

// A reduced angle is a double2: a remainder r of at most pi / 4 in magnitude, and `n + ROUND_BIAS` for the
// number n of quarter turns that were subtracted.

// The high 64 bits of a b.
static ulong multiply_high(ulong a, ulong b) {
    ulong a_low = (uint)a, a_high = a >> 32, b_low = (uint)b, b_high = b >> 32;
    ulong middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (uint)middle) >> 32);
}

// A chain of selects, since an array would be copied to the stack of every work item.
static ulong get_inverse_turn_word(int index) {
    ulong word = 0;
#define SELECT_WORD(position, bits) word = index == position ? bits : word;
    FOR_EACH_INVERSE_TURN_WORD(SELECT_WORD)
    return word;
}

// Payne-Hanek reduction: computes |v| / (2 pi) modulo 1 to 128 bits. Of the bits of 1 / (2 pi), those
// before a window of 192 add only whole turns, and those after it are negligible.
static double2 reduce_huge_angle(double v) {
    int offset = (int)((__bits(v) & EXPONENT_BITS) >> MANTISSA_WIDTH) - EXPONENT_BIAS - MANTISSA_WIDTH + 64;
    int index = offset >> 6, shift = offset & 63;
    ulong4 words = {get_inverse_turn_word(index), get_inverse_turn_word(index + 1),
                    get_inverse_turn_word(index + 2), get_inverse_turn_word(index + 3)};
    ulong mantissa = (__bits(v) & MANTISSA_BITS) | 1ul << MANTISSA_WIDTH;
    ulong middle = funnel_shift_left(words.y, words.z, shift);
    ulong carry = multiply_high(mantissa, funnel_shift_left(words.z, words.w, shift));
    ulong low = mantissa * middle + carry;
    ulong high = mantissa * funnel_shift_left(words.x, words.y, shift) + multiply_high(mantissa, middle) +
                 (low < carry);

    // The signed fraction of a quarter turn, in three bit fields that convert exactly.
    double fraction = (double)((long)(high << 2) >> 22) * 0x1p-42;
    fraction += (double)(long)((high & 0xfffff) << 22 | low >> 42) * 0x1p-84;
    fraction += (double)(long)(low & 0x3ffffffffff) * 0x1p-126;
    double r = __fma(fraction, 0.5 * PI_1, fraction * (0.5 * PI_2)) + (v - v);  // NaN for an infinite v.
    double quarter_turns = (int)((high + (1ul << 61)) >> 62);
    return (double2){XOR_SIGN(r, v), XOR_SIGN(quarter_turns, v) + ROUND_BIAS};
}

static double2 reduce_radians(double v) {
    double sum = __fma(v, 2.0 * INVERSE_PI, ROUND_BIAS), n = sum - ROUND_BIAS;
    double r = __fma(n, -0.5 * PI_1, v);
    r = __fma(n, -0.5 * PI_2, r);
    r = __fma(n, -0.5 * PI_3, r);
    double2 angle = {r, sum};
    if (__rarely(__fabs(v) >= HUGE_ANGLE)) angle = reduce_huge_angle(v);
    return angle;
}

static double2 reduce_half_turns(double v) {
    double turn = reduce_modulo_two(v), sum = __fma(turn, 2.0, ROUND_BIAS);
    double r = __fma(sum - ROUND_BIAS, -0.5, turn);
    return (double2){__fma(r, PI_1, r * PI_2), sum};
}

// The sine of a reduced angle plus `quarter_turns`. The added zero keeps the sign of r = -0.
static double compute_sine(double2 angle, int quarter_turns) {
    double r = angle.x, square = r * r;
    ulong quadrant = __bits(angle.y) + quarter_turns;
    double sine = __fma(__fma(r, square, 0.0), SIN_POLY(square), r);
    double cosine = __fma(square, COS_POLY(square), 1.0);
    return __from_bits(__bits(quadrant & 1 ? cosine : sine) ^ (quadrant << 62 & SIGN_BIT));
}

double BUILTIN sin(double v) { return compute_sine(reduce_radians(v), 0); }
double BUILTIN cos(double v) { return compute_sine(reduce_radians(v), 1); }

double BUILTIN sincos(double v, double *cosine) {
    double2 angle = reduce_radians(v);
    *cosine = compute_sine(angle, 1);
    return compute_sine(angle, 0);
}

double BUILTIN tan(double v) {
    double2 angle = reduce_radians(v);
    return compute_sine(angle, 0) / compute_sine(angle, 1);
}

// A zero of sinpi has the sign of v, and one of cospi is positive.
double BUILTIN sinpi(double v) {
    double sine = compute_sine(reduce_half_turns(v), 0);
    return sine == 0.0 ? __copysign(0.0, v) : sine;
}

double BUILTIN cospi(double v) { return compute_sine(reduce_half_turns(v), 1) + 0.0; }

double BUILTIN tanpi(double v) {
    double sine = sinpi(v), cosine = cospi(v);
    // At odd multiples of 1/4 the two polynomials may round differently.
    return sine / (__fabs(v - __rint(v)) == 0.25 ? __copysign(sine, cosine) : cosine);
}
