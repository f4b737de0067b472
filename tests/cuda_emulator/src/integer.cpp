// Integer arithmetic.
#include <algorithm>

#include "lanewise.h"

namespace {
template <class T> struct DoubleWidth;
template <> struct DoubleWidth<u16> {
  using type = u32;
};
template <> struct DoubleWidth<s16> {
  using type = s32;
};
template <> struct DoubleWidth<u32> {
  using type = u64;
};
template <> struct DoubleWidth<s32> {
  using type = s64;
};
template <> struct DoubleWidth<u64> {
  using type = unsigned __int128;
};
template <> struct DoubleWidth<s64> {
  using type = __int128;
};

enum Part { LOW, HIGH, WIDE };

const Compute ADD = lanewise([](u64 a, u64 b) { return a + b; });
const Compute SUBTRACT = lanewise([](u64 a, u64 b) { return a - b; });

s32 clamped(s64 value) { return std::clamp<s64>(value, INT32_MIN, INT32_MAX); }
const Compute ADD_CLAMPED = lanewise([](s32 a, s32 b) { return clamped(s64(a) + b); });
const Compute SUBTRACT_CLAMPED = lanewise([](s32 a, s32 b) { return clamped(s64(a) - b); });

// Dividing by zero is unspecified, and does not trap.
template <class T> T quotient(T a, T b) {
  if constexpr (sizeof(T) < 8) return b ? T(s64(f64(a) / f64(b | !b))) : T(-1);  // Exact, and it vectorises.
  else return !b ? T(-1) : std::is_signed_v<T> && b == T(-1) ? -a : a / b;
}

template <class T> Compute select_multiply(int part) {
  using W = typename DoubleWidth<T>::type;
  if (part == LOW) return lanewise([](T a, T b) { return T(u64(a) * u64(b)); });
  if (part == HIGH) return lanewise([](T a, T b) { return T(W(a) * W(b) >> 8 * sizeof(T)); });
  if (part == WIDE) return lanewise([](T a, T b) { return u64(W(a) * W(b)); });
  return nullptr;
}

template <class T> Compute select_multiply24(int part) {
  static constexpr auto low24 = [](T a) { return s64(T(a << 8) >> 8); };
  if (part == LOW) return lanewise([](T a, T b) { return low24(a) * low24(b); });
  return lanewise([](T a, T b) { return low24(a) * low24(b) >> 16; });
}

template <class T> Compute select_simple_op(Token name) {
  if (name == "add") return ADD;
  if (name == "sub") return SUBTRACT;
  if (name == "div") return lanewise([](T a, T b) { return quotient(a, b); });
  if (name == "rem") return lanewise([](T a, T b) { return T(a - u64(quotient(a, b)) * b); });
  if (name == "min") return lanewise([](T a, T b) { return a < b ? a : b; });
  if (name == "max") return lanewise([](T a, T b) { return a > b ? a : b; });
  if (name == "abs") return lanewise([](T a) { return T(a < 0 ? -a : a); });
  if (name == "neg") return lanewise([](u64 a) { return -a; });
  if (name == "sad") return lanewise([](T a, T b, T c) { return T(c + (a < b ? b - a : a - b)); });
  return nullptr;
}

// a + b or a - b, with the carry going in, out, or both.
int emit_carry_chain(Code &code, Type type, int a, int b, bool subtract, bool carry_in, bool carry_out) {
  int carry = carry_in ? CARRY : code.constant(0);
  int result = code.emit(subtract ? lanewise([](u64 x, u64 y, bool c) { return x - y - c; })
                                  : lanewise([](u64 x, u64 y, bool c) { return x + y + c; }),
                         a, b, carry);
  if (!carry_out) return result;
  Compute overflow = with_integer<32>(type, [&]<class S>(S) {
    using T = std::make_unsigned_t<S>;
    if (subtract) return lanewise([](T x, T y, bool c) { return c ? x <= y : x < y; });
    return lanewise([](T x, T y, bool c) { return c ? T(x + y + 1) <= x : T(x + y) < x; });
  });
  code.copy(CARRY, code.emit(overflow, a, b, carry));
  return result;
}

int emit_sum(Code &code, Instruction &instruction, int a, int b) {
  bool subtract = instruction.is({"sub", "subc"});
  bool carry_in = instruction.is({"addc", "subc", "madc"}), carry_out = instruction.take("cc");
  if (carry_in || carry_out)
    return emit_carry_chain(code, instruction.type(), a, b, subtract, carry_in, carry_out);
  if (instruction.take("sat")) return code.emit(subtract ? SUBTRACT_CLAMPED : ADD_CLAMPED, a, b);
  return code.emit(subtract ? SUBTRACT : ADD, a, b);
}

int emit_dot_product(Code &code, Instruction &instruction, Sources sources) {
  // `flags` holds the width of a's elements, and then a bit for the sign of each side.
  Compute dot = lanewise([](u32 a, u32 b, u32 total, u32 flags) {
    auto element = [](u32 from, u32 i, u32 width, bool sign) {
      u32 top = from << (32 - width * (i + 1));
      return sign ? u32(s32(top) >> (32 - width)) : top >> (32 - width);
    };
    u32 width = flags >> 2;
    for (u32 i = 0; i < 32 / width; i++)
      total += element(a, i, width, flags & 2) * element(b, i, 8, flags & 1);
    return total;
  });
  if (instruction.take_one({"lo", "hi"}) == HIGH) sources.b = emit_upper_half(code, sources.b);
  u32 flags = (instruction.name == "dp4a" ? 8 : 16) << 2;
  flags |=
      (instruction.types.at(0).kind == Type::SIGNED) << 1 | (instruction.types.at(1).kind == Type::SIGNED);
  return code.emit(dot, sources.a, sources.b, sources.c, code.constant(flags));
}

// The one video instruction that CUDA's byte intrinsics still use: four differences, packed or summed.
int emit_byte_differences(Code &code, Instruction &instruction, Sources sources) {
  Compute differences = lanewise([](u32 a, u32 b, u32 c, u32 flags) {
    auto byte = [](u32 from, bool sign) { return sign ? s32(s8(from)) : s32(u8(from)); };
    u32 packed = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      u32 difference = std::abs(byte(a >> shift, flags & 4) - byte(b >> shift, flags & 2));
      packed |= difference << shift;
      c += difference;
    }
    return flags & 1 ? c : packed;
  });
  auto is_signed = [&](int i) { return instruction.types.at(i).kind == Type::SIGNED; };
  u32 flags = is_signed(1) << 2 | is_signed(2) << 1 | instruction.take("add");
  return code.emit(differences, sources.a, sources.b, sources.c, code.constant(flags));
}

int emit_arithmetic(Code &code, Instruction &instruction, Sources sources) {
  auto [a, b, c, _] = sources;
  Type type = instruction.type();
  if (instruction.name == "vabsdiff4") return emit_byte_differences(code, instruction, sources);
  if (instruction.is({"dp4a", "dp2a"})) return emit_dot_product(code, instruction, sources);
  if (instruction.is({"add", "sub", "addc", "subc"}) && !type.pair) return emit_sum(code, instruction, a, b);
  if (instruction.is({"mul", "mad", "madc", "mul24", "mad24"})) {
    int part = instruction.take_one({"lo", "hi", "wide"});
    Compute multiply = instruction.name.ends_with("24")
                           ? with_integer<32>({type.kind, 32},
                                              [&]<class T>(T) { return select_multiply24<T>(part); })
                           : with_integer<16>(type, [&]<class T>(T) { return select_multiply<T>(part); });
    int value = code.emit(multiply, a, b);
    return instruction.name.starts_with("mul") ? value : emit_sum(code, instruction, value, c);
  }

  auto operation = [&](Token name) {
    return with_integer<16>(type, [&]<class T>(T) { return select_simple_op<T>(name); });
  };
  bool relu = instruction.take("relu");
  auto apply = [&](int x, int y) {
    int value = code.emit(operation(instruction.name), x, y, c);
    return relu ? code.emit(operation("max"), value, code.constant(0)) : value;
  };
  if (!type.pair) return apply(a, b);
  return join_halves(code, apply(a, b), apply(emit_upper_half(code, a), emit_upper_half(code, b)));
}
}  // namespace

bool decode_integer(Code &code, Instruction &instruction) {
  if (!instruction.is({"add", "sub", "addc", "subc", "mul", "mad", "madc", "mul24", "mad24", "div", "rem",
                       "min", "max", "abs", "neg", "sad", "dp4a", "dp2a", "vabsdiff4"}))
    return false;
  code.assign(instruction.operands.at(0),
              emit_arithmetic(code, instruction, read_sources(code, instruction)));
  return true;
}
