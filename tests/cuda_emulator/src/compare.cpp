// The setp and set instructions.
#include "half.h"

namespace {
enum Relation { EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL };

// All are false for a NaN.
template <class T> Compute ordered(int relation) {
  if (relation == EQUAL) return lanewise([](T a, T b) { return a == b; });
  if (relation == NOT_EQUAL) return lanewise([](T a, T b) { return (a < b) | (a > b); });
  if (relation == LESS) return lanewise([](T a, T b) { return a < b; });
  if (relation == LESS_EQUAL) return lanewise([](T a, T b) { return a <= b; });
  if (relation == GREATER) return lanewise([](T a, T b) { return a > b; });
  return lanewise([](T a, T b) { return a >= b; });
}

// All are true for a NaN.
template <class T> Compute unordered(int relation) {
  if (relation == EQUAL) return lanewise([](T a, T b) { return !((a < b) | (a > b)); });
  if (relation == NOT_EQUAL) return lanewise([](T a, T b) { return a != b; });
  if (relation == LESS) return lanewise([](T a, T b) { return !(a >= b); });
  if (relation == LESS_EQUAL) return lanewise([](T a, T b) { return !(a > b); });
  if (relation == GREATER) return lanewise([](T a, T b) { return !(a <= b); });
  return lanewise([](T a, T b) { return !(a < b); });
}

Compute select_comparison(Instruction &instruction) {
  Type type = instruction.type();
  int relation = instruction.take_one({"eq", "ne", "lt", "le", "gt", "ge"});
  if (!type.real()) {
    if (int as_unsigned = instruction.take_one({"lo", "ls", "hi", "hs"}); as_unsigned >= 0)
      relation = LESS + as_unsigned;
    return relation < 0 ? nullptr : with_integer<16>(type, [&]<class T>(T) { return ordered<T>(relation); });
  }
  return with_real(type, [&]<class T>(T) -> Compute {
    if (relation >= 0) return ordered<T>(relation);
    if (instruction.take("num")) return lanewise([](T a, T b) { return (a == a) & (b == b); });
    if (instruction.take("nan")) return lanewise([](T a, T b) { return (a != a) | (b != b); });
    relation = instruction.take_one({"equ", "neu", "ltu", "leu", "gtu", "geu"});
    return relation < 0 ? nullptr : unordered<T>(relation);
  });
}

Compute select_combiner(Instruction &instruction) {
  if (instruction.take("and")) return lanewise([](u64 a, u64 b) { return a & b; });
  if (instruction.take("or")) return lanewise([](u64 a, u64 b) { return a | b; });
  if (instruction.take("xor")) return lanewise([](u64 a, u64 b) { return a ^ b; });
  return nullptr;
}

// What `set` writes for true.
u64 get_true_value(Type type) {
  if (type.half()) return with_format(type, []<class F>(F) { return F::bits(1, NEAREST); });
  return type.real() ? to_bits(1.0f) : ~0ull;
}
}  // namespace

bool decode_compare(Code &code, Instruction &instruction) {
  if (!instruction.is({"setp", "set"})) return false;
  Type type = instruction.type();
  Compute compare = select_comparison(instruction), combine = select_combiner(instruction);
  bool ftz = instruction.take("ftz");
  Sources sources = read_sources(code, instruction);
  const Operand &result = instruction.operands.at(0);

  auto holds = [&](bool upper) {
    auto prepare = [&](int value) {
      if (upper) value = emit_upper_half(code, value);
      return widen(code, ftz ? emit_ftz(code, value, type) : value, type);
    };
    return code.emit(compare, prepare(sources.a), prepare(sources.b));
  };
  auto combined = [&](int value) { return combine ? code.emit(combine, value, sources.c) : value; };

  if (instruction.name == "set") {
    auto element = [&](bool upper) {
      Compute choose = lanewise([](bool holds, u64 value) { return holds ? value : 0; });
      return code.emit(choose, combined(holds(upper)),
                       code.constant(get_true_value(instruction.types.at(0))));
    };
    code.assign(result, type.pair ? join_halves(code, element(false), element(true)) : element(false));
  } else if (result.items.empty()) {
    code.assign(result, combined(holds(false)));
  } else {
    // The second result is for the upper half, or else the opposite of the first.
    int first = holds(false);
    int second = combined(type.pair ? holds(true) : code.emit(lanewise([](bool a) { return !a; }), first));
    code.assign(result, combined(first));
    code.assign(result.items[0], second);
  }
  return true;
}
