// The two 16-bit floating-point formats.
#pragma once
#include <algorithm>

#include "lanewise.h"

inline f64 power_of_two(int exponent) { return std::bit_cast<f64>(u64(exponent + 1023) << 52); }

template <int FRACTION_BITS, int BIAS> struct Format {
  static constexpr u32 ONE = 1 << FRACTION_BITS, INFINITE = 0x7fff & -ONE, SIGN = 0x8000,
                       NOT_A_NUMBER = 0x7fff;

  static f64 value(u16 bits) {
    u32 size = bits & ~SIGN, exponent = size >> FRACTION_BITS;
    u32 digits = size % ONE + (exponent ? ONE : 0);
    f64 magnitude = digits * power_of_two(std::max<int>(exponent, 1) - BIAS - FRACTION_BITS);
    if (size >= INFINITE) magnitude = size == INFINITE ? INFINITY : NAN;
    return bits & SIGN ? -magnitude : magnitude;
  }

  static u16 bits(f64 value, int rounding) {
    if (value != value) return NOT_A_NUMBER;
    u32 sign = std::signbit(value) ? SIGN : 0;
    if (std::isinf(value)) return sign | INFINITE;
    int exponent = std::max(int(to_bits(value) >> 52 & 0x7ff) - 1023, 1 - BIAS);
    bool round_away = rounding == (sign ? DOWN : UP), truncates = !round_away && rounding != NEAREST;
    f64 digits = std::abs(value) * power_of_two(FRACTION_BITS - exponent);
    digits = round_away ? std::ceil(digits) : truncates ? std::floor(digits) : std::nearbyint(digits);
    // The leading digit adds one to the exponent field, and a carry out of rounding another.
    u32 size = ((exponent + BIAS - 1) << FRACTION_BITS) + u32(digits);
    return sign | std::min(size, INFINITE - truncates);
  }
};

using Half = Format<10, 15>;
using BFloat16 = Format<7, 127>;

template <class Choose> auto with_format(Type type, Choose choose) {
  return type.kind == Type::BFLOAT ? choose(BFloat16()) : choose(Half());
}
