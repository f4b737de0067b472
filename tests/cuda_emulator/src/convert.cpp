// The cvt instruction.
#include <limits>

#include "half.h"

namespace {
constexpr Type SINGLE{Type::FLOAT, 32};

template <class T> Compute round_to_integral(int rounding) {
  if (rounding == NEAREST) return lanewise([](T a) { return canonicalize(std::nearbyint(a)); });
  if (rounding == TO_ZERO) return lanewise([](T a) { return canonicalize(std::trunc(a)); });
  if (rounding == DOWN) return lanewise([](T a) { return canonicalize(std::floor(a)); });
  return lanewise([](T a) { return canonicalize(std::ceil(a)); });
}

// Truncates, and clamps to the integer's range.
template <class To, class From> To to_integer(From a, To if_nan) {
  using Limits = std::numeric_limits<To>;
  constexpr From LOW = Limits::min(), END = From(Limits::max() / 2 + 1) * 2;
  To inside = To(a > LOW && a < END ? a : From(0));
  return a != a ? if_nan : a <= LOW ? Limits::min() : a >= END ? Limits::max() : inside;
}

int real_to_integer(Code &code, int value, Type from, Type to) {
  Compute convert = with_real(from, [&]<class From>(From) {
    return with_integer(
        to, []<class To>(To) { return lanewise([](From a, To nan) { return to_integer(a, nan); }); });
  });
  // A NaN gives the top bit alone if either side has 64 bits, and otherwise zero.
  return code.emit(convert, value,
                   code.constant(from.bits == 64 || to.bits == 64 ? 1ull << (to.bits - 1) : 0));
}

int extend(Code &code, int value, Type type) {
  return code.emit(with_integer(type, []<class T>(T) { return lanewise([](T a) { return a; }); }), value);
}

int integer_to_integer(Code &code, int value, Type from, Type to, bool sat) {
  bool from_signed = from.kind == Type::SIGNED, to_signed = to.kind == Type::SIGNED;
  if (!sat && to.bits <= from.bits) return extend(code, value, to);
  value = extend(code, value, from);
  if (!sat) return from_signed && !to_signed && to.bits < 64 ? extend(code, value, to) : value;
  u64 highest = ~0ull >> (64 - to.bits + to_signed), lowest = to_signed ? ~highest : 0;
  Compute clamp = from_signed ? lanewise([](s64 a, s64 low, u64 high) {
    return a < 0 ? u64(std::max(a, low)) : std::min(u64(a), high);
  })
                              : lanewise([](u64 a, s64, u64 high) { return std::min(a, high); });
  return code.emit(clamp, value, code.constant(lowest), code.constant(highest));
}

// To a float, or else to a double, which is also how halves are held until they are narrowed.
int to_real(Code &code, int value, Type from, Type to, Rounding rounding) {
  if (from.real() && (from.bits == 32) == (to.bits == 32)) return value;
  Compute convert = with_real(to, [&]<class To>(To) {
    auto cast = []<class From>(From) { return lanewise([](From a) { return canonicalize(To(a)); }); };
    return from.real() ? with_real(from, cast) : with_integer(from, cast);
  });
  if (rounding != NEAREST) set_rounding(code, rounding);
  value = code.emit(convert, value);
  if (rounding != NEAREST) set_rounding(code, NEAREST);
  return value;
}

// cvt.pack.sat: clamps two integers and packs them below the low bits of a third.
int pack(Code &code, Instruction &instruction) {
  Type to = instruction.types.at(0), from = instruction.types.at(1);
  auto [a, b, c, _] = read_sources(code, instruction);
  Compute append =
      lanewise([](u64 high, u64 low, u64 bits) { return high << bits | (low & ~(~0ull << bits)); });
  for (int part : {a, b})
    c = code.emit(append, c, integer_to_integer(code, part, from, to, true), code.constant(to.bits));
  return c;
}
}  // namespace

bool decode_convert(Code &code, Instruction &instruction) {
  if (instruction.name != "cvt") return false;
  const std::vector<Operand> &operands = instruction.operands;
  Type to = instruction.types.at(0), from = instruction.types.at(1);
  bool sat = instruction.take("sat"), ftz = instruction.take("ftz");
  bool relu = to.half() && instruction.take("relu"), finite = to.half() && instruction.take("satfinite");
  int integer_rounding = instruction.take_one({"rni", "rzi", "rmi", "rpi"});
  Rounding rounding = take_rounding(instruction);

  auto convert = [&](const Operand &source) {
    int value = code.read(source, from);
    if (!from.real() && !to.real()) return integer_to_integer(code, value, from, to, sat);
    if (ftz && from.real() && from.bits == 32) value = emit_ftz(code, value, SINGLE);
    value = widen(code, value, from);
    if (integer_rounding >= 0 && (to.real() || integer_rounding != TO_ZERO))
      value = code.emit(with_real(from, [&]<class T>(T) { return round_to_integral<T>(integer_rounding); }),
                        value);
    if (!to.real()) return real_to_integer(code, value, from, to);

    value = to_real(code, value, from, to, rounding);
    if (sat) value = saturate(code, value, to.bits != 32);
    if (relu) value = emit_relu(code, value);
    if (finite) {
      f64 max_finite = with_format(to, []<class F>(F) { return F::value(F::INFINITE - 1); });
      Compute clamp = lanewise([](f64 a, f64 limit) { return a > limit ? limit : a < -limit ? -limit : a; });
      value = code.emit(clamp, value, code.constant(to_bits(max_finite)));
    }
    return ftz && to.bits == 32 ? emit_ftz(code, value, SINGLE) : narrow(code, value, to, rounding);
  };

  if (instruction.take("pack")) code.assign(operands.at(0), pack(code, instruction));
  else if (to.pair)
    code.assign(operands.at(0), join_halves(code, convert(operands.at(2)), convert(operands[1])));
  else code.assign(operands.at(0), convert(operands.at(1)));
  return true;
}
