// Turns a lambda on single values into a Compute on a whole warp.
#pragma once
#include <bit>
#include <cmath>
#include <type_traits>
#include <utility>

#include "decode.h"

template <class T> inline T from_bits(u64 bits) {
  if constexpr (std::is_same_v<T, bool>) return bits & 1;
  else if constexpr (std::is_same_v<T, f32>) return std::bit_cast<f32>(u32(bits));
  else if constexpr (std::is_same_v<T, f64>) return std::bit_cast<f64>(bits);
  else return T(bits);
}

template <class T> inline u64 to_bits(T value) {
  if constexpr (std::is_same_v<T, f32>) return std::bit_cast<u32>(value);
  else if constexpr (std::is_same_v<T, f64>) return std::bit_cast<u64>(value);
  else return u64(value);
}

template <class F, class... Arguments, size_t... I>
inline void map_lanes(u64 *out, const u64 *const (&in)[4], std::index_sequence<I...>) {
#pragma GCC ivdep
  for (int lane = 0; lane < LANES; lane++) out[lane] = to_bits(F{}(from_bits<Arguments>(in[I][lane])...));
}

template <class F, class Result, class... Arguments> Compute lanewise(Result (F::*)(Arguments...) const) {
  return [](u64 *out, const u64 *a, const u64 *b, const u64 *c, const u64 *d) {
    map_lanes<F, Arguments...>(out, {a, b, c, d}, std::index_sequence_for<Arguments...>{});
  };
}

// The lambda's parameter types say how slots are read.
template <class F> Compute lanewise(F) { return lanewise(&F::operator()); }

// Calls `choose` with a value of the C++ integer that matches a PTX type.
template <int MIN_BITS = 8, class Choose> auto with_integer(Type type, Choose choose) {
  bool sign = type.kind == Type::SIGNED;
  if constexpr (MIN_BITS <= 8)
    if (type.bits == 8) return sign ? choose(s8()) : choose(u8());
  if constexpr (MIN_BITS <= 16)
    if (type.bits == 16) return sign ? choose(s16()) : choose(u16());
  if (type.bits == 32) return sign ? choose(s32()) : choose(u32());
  return sign ? choose(s64()) : choose(u64());
}

// The same for a floating-point type, after `widen`.
template <class Choose> auto with_real(Type type, Choose choose) {
  return type.bits == 32 ? choose(f32()) : choose(f64());
}

// A GPU's single-precision arithmetic gives one NaN, whatever went in.
inline f32 canonicalize(f32 value) { return value != value ? std::bit_cast<f32>(0x7fffffff) : value; }
inline f64 canonicalize(f64 value) { return value; }

struct Sources {
  int a = SINK, b = SINK, c = SINK, d = SINK;
};

// Every operand but the first.
inline Sources read_sources(Code &code, const Instruction &instruction) {
  auto read = [&](size_t i) {
    return i < instruction.operands.size() ? code.read(instruction.operands[i], instruction.type()) : SINK;
  };
  return {read(1), read(2), read(3), read(4)};
}
