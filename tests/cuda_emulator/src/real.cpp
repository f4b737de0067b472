// Floating-point arithmetic. Approximate instructions give the host's result, which is at least as close.
#include <cfenv>
#include <limits>

#include "half.h"

namespace {
// A NaN operand is ignored, and -0 is less than +0.
template <class T> T minimum(T a, T b) {
  T tie = from_bits<T>(to_bits(a) | to_bits(b));
  return a == b ? tie : canonicalize(a < b || b != b ? a : b);
}

template <class T> T maximum(T a, T b) {
  T tie = from_bits<T>(to_bits(a) & to_bits(b));
  return a == b ? tie : canonicalize(a > b || b != b ? a : b);
}

template <class T> T propagate_nan(T a, T b, T result) {
  return a != a || b != b ? canonicalize(a + b) : result;
}

template <class T> Compute select_operation(Instruction &instruction) {
  Token name = instruction.name;
  bool approximate = instruction.take("approx");
  if (name == "add") return lanewise([](T a, T b) { return canonicalize(a + b); });
  if (name == "sub") return lanewise([](T a, T b) { return canonicalize(a - b); });
  if (name == "mul") return lanewise([](T a, T b) { return canonicalize(a * b); });
  if (name == "fma" || name == "mad")
    return lanewise([](T a, T b, T c) { return canonicalize(std::fma(a, b, c)); });
  // This one multiplies by a reciprocal, which is zero for the largest divisors.
  if (name == "div" && approximate)
    return lanewise(
        [](T a, T b) { return canonicalize(std::abs(b) > T(0x1p126) ? a * std::copysign(T(0), b) : a / b); });
  if (name == "div") return lanewise([](T a, T b) { return canonicalize(a / b); });
  if (name == "abs") return lanewise([](T a) { return std::abs(a); });
  if (name == "neg") return lanewise([](T a) { return -a; });
  if (name == "copysign") return lanewise([](T sign, T size) { return std::copysign(size, sign); });
  if (name == "min" && instruction.take("NaN"))
    return lanewise([](T a, T b) { return propagate_nan(a, b, minimum(a, b)); });
  if (name == "max" && instruction.take("NaN"))
    return lanewise([](T a, T b) { return propagate_nan(a, b, maximum(a, b)); });
  if (name == "min") return lanewise([](T a, T b) { return minimum(a, b); });
  if (name == "max") return lanewise([](T a, T b) { return maximum(a, b); });
  if (name == "rcp") return lanewise([](T a) { return canonicalize(1 / a); });
  if (name == "sqrt") return lanewise([](T a) { return canonicalize(std::sqrt(a)); });
  if (name == "rsqrt") return lanewise([](T a) { return canonicalize(T(1 / std::sqrt(f64(a)))); });
  if (name == "sin") return lanewise([](T a) { return canonicalize(std::sin(a)); });
  if (name == "cos") return lanewise([](T a) { return canonicalize(std::cos(a)); });
  if (name == "tanh") return lanewise([](T a) { return canonicalize(std::tanh(a)); });
  if (name == "ex2") return lanewise([](T a) { return canonicalize(std::exp2(a)); });
  if (name == "lg2") return lanewise([](T a) { return canonicalize(std::log2(a)); });
  return nullptr;
}

template <class T> Compute select_test(int property) {
  const Compute tests[] = {
      lanewise([](T a) { return std::isfinite(a); }),
      lanewise([](T a) { return std::isinf(a); }),
      lanewise([](T a) { return a == a; }),
      lanewise([](T a) { return a != a; }),
      lanewise([](T a) { return std::isnormal(a) || a == 0; }),  // PTX counts zero as normal.
      lanewise([](T a) { return std::fpclassify(a) == FP_SUBNORMAL; }),
  };
  return property < 0 ? nullptr : tests[property];
}
}  // namespace

Rounding take_rounding(Instruction &instruction) {
  return Rounding(std::max(instruction.take_one({"rn", "rz", "rm", "rp"}), 0));
}

void set_rounding(Code &code, Rounding rounding) {
  constexpr int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  Compute set = [](u64 *, const u64 *mode, const u64 *, const u64 *, const u64 *) { fesetround(*mode); };
  code.emit(set, code.constant(MODES[rounding]));
}

int emit_ftz(Code &code, int value, Type type) {
  u64 sign = 1ull << (type.bits - 1);
  u64 exponent = type.bits == 64   ? 0x7ffull << 52
                 : type.bits == 32 ? 0xffull << 23
                                   : with_format(type, []<class F>(F) { return F::INFINITE; });
  Compute keep_sign = lanewise([](u64 a, u64 exponent, u64 sign) { return a & exponent ? a : a & sign; });
  return code.emit(keep_sign, value, code.constant(exponent), code.constant(sign));
}

int widen(Code &code, int value, Type type) {
  if (!type.half()) return value;
  return code.emit(with_format(type, []<class F>(F) { return lanewise([](u16 a) { return F::value(a); }); }),
                   value);
}

int narrow(Code &code, int value, Type type, Rounding rounding) {
  if (!type.half()) return value;
  auto round = []<class F>(F) { return lanewise([](f64 a, int mode) { return F::bits(a, mode); }); };
  return code.emit(with_format(type, round), value, code.constant(rounding));
}

int saturate(Code &code, int value, bool is_double) {
  auto clamp = []<class T>(T) { return lanewise([](T a) { return a > 1 ? T(1) : a > 0 ? a : T(0); }); };
  return code.emit(is_double ? clamp(f64()) : clamp(f32()), value);
}

int emit_relu(Code &code, int value) {
  return code.emit(lanewise([](f64 a) { return a <= 0 ? 0.0 : a; }), value);
}

int emit_upper_half(Code &code, int pair) {
  return code.emit(lanewise([](u64 a) { return a >> 16; }), pair);
}

int join_halves(Code &code, int low, int high) {
  return code.emit(lanewise([](u16 a, u64 b) { return a | b << 16; }), low, high);
}

bool decode_real(Code &code, Instruction &instruction) {
  Type type = instruction.type();
  if (!type.real()) return false;
  Compute compute = with_real(type, [&]<class T>(T) {
    if (instruction.name != "testp") return select_operation<T>(instruction);
    return select_test<T>(
        instruction.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"}));
  });
  Rounding rounding = take_rounding(instruction);
  bool ftz = instruction.take("ftz"), sat = instruction.take("sat"),
       relu = type.half() && instruction.take("relu");
  instruction.take("full");
  Sources sources = read_sources(code, instruction);

  auto element = [&](bool upper) {
    auto prepare = [&](int value) {
      if (value == SINK) return value;
      if (upper) value = emit_upper_half(code, value);
      return widen(code, ftz ? emit_ftz(code, value, type) : value, type);
    };
    int a = prepare(sources.a), b = prepare(sources.b), c = prepare(sources.c);
    if (rounding != NEAREST) set_rounding(code, rounding);
    int value = code.emit(compute, a, b, c);
    if (rounding != NEAREST) set_rounding(code, NEAREST);
    if (c != SINK && instruction.is({"min", "max"})) value = code.emit(compute, value, c);
    if (sat) value = saturate(code, value, type.bits != 32);
    if (relu) value = emit_relu(code, value);
    value = narrow(code, value, type, rounding);
    return ftz ? emit_ftz(code, value, type) : value;
  };
  code.assign(instruction.operands.at(0),
              type.pair ? join_halves(code, element(false), element(true)) : element(false));
  return true;
}
