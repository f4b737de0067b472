// Logic, shifts, bit fields and byte permutes.
#include <algorithm>

#include "lanewise.h"

namespace {
template <class T> constexpr u32 WIDTH = 8 * sizeof(T);

inline u64 low_ones(u64 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

template <class T> T shift_right(T a, u32 amount) {
  if constexpr (std::is_signed_v<T>) return s64(a) >> std::min<u64>(amount, 63);
  else return amount >= 64 ? 0 : u64(a) >> amount;
}

template <class T> T extract(T a, u8 position, u8 length) {
  if (!length) return 0;
  u64 field = shift_right(a, position), mask = low_ones(length);
  bool negative = std::is_signed_v<T> && field >> std::min(length - 1, 63) & 1;
  return negative ? field | ~mask : field & mask;
}

template <class T> u32 find_msb(T a) { return std::bit_width(u64(a < 0 ? T(~a) : a)) - 1; }

template <class T> T reverse(T a) {
  u64 bits = __builtin_bswap64(a);
  bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
  bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
  bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
  return bits >> (64 - WIDTH<T>);
}

template <class T> Compute select_typed_op(Instruction &instruction) {
  using U = std::make_unsigned_t<T>;
  Token name = instruction.name;
  if (name == "shr") return lanewise([](T a, u32 amount) { return shift_right(a, amount); });
  if (name == "cnot") return lanewise([](T a) { return !a; });
  if (name == "popc") return lanewise([](U a) { return std::popcount(a); });
  if (name == "clz") return lanewise([](U a) { return std::countl_zero(a); });
  if (name == "brev") return lanewise([](U a) { return reverse(a); });
  if (name == "bfe")
    return lanewise([](T a, u8 position, u8 length) { return extract(a, position, length); });
  if (name == "bfind" && instruction.take("shiftamt"))
    return lanewise([](T a) { return find_msb(a) == ~0u ? ~0u : WIDTH<T> - 1 - find_msb(a); });
  if (name == "bfind") return lanewise([](T a) { return find_msb(a); });
  if (name == "szext" && instruction.take("wrap"))
    return lanewise([](T a, u32 n) { return extract(a, 0, n & 31); });
  if (name == "szext" && instruction.take("clamp"))
    return lanewise([](T a, u32 n) { return extract(a, 0, std::min(n, 32u)); });
  return nullptr;
}

inline u32 permute(u32 a, u32 b, u32 selectors) {
  u64 bytes = u64(b) << 32 | a, result = 0;
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    u64 selector = selectors >> 4 * i, byte = bytes >> 8 * (selector & 7);
    result |= ((selector & 8 ? -(byte >> 7 & 1) : byte) & 0xff) << 8 * i;
  }
  return result;
}

// Each named mode of prmt is four fixed selectors, of which the last operand picks one.
int permute_selectors(Code &code, Instruction &instruction, int choice) {
  constexpr u64 MODES[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                           0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  int mode = instruction.take_one({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (mode < 0) return choice;
  return code.emit(lanewise([](u64 all, u64 i) { return all >> 16 * (i & 3); }), code.constant(MODES[mode]),
                   choice);
}

inline u64 apply_lut(u64 a, u64 b, u64 c, u64 table) {
  u64 result = 0;
#pragma GCC unroll 8
  for (int row = 0; row < 8; row++)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

u32 find_nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (!offset) return base < 32 && mask >> base & 1 ? base : ~0u;
  int direction = offset > 0 ? 1 : -1;
  for (u32 position = base; position < 32; position += direction)
    if (mask >> position & 1 && !(offset -= direction)) return position;
  return ~0u;
}

Compute select_untyped_op(Instruction &instruction) {
  Token name = instruction.name;
  if (name == "and") return lanewise([](u64 a, u64 b) { return a & b; });
  if (name == "or") return lanewise([](u64 a, u64 b) { return a | b; });
  if (name == "xor") return lanewise([](u64 a, u64 b) { return a ^ b; });
  if (name == "not") return lanewise([](u64 a) { return ~a; });
  if (name == "shl") return lanewise([](u64 a, u32 amount) { return amount >= 64 ? 0 : a << u64(amount); });
  if (name == "lop3")
    return lanewise([](u64 a, u64 b, u64 c, u64 table) { return apply_lut(a, b, c, table); });
  if (name == "prmt") return lanewise([](u32 a, u32 b, u32 selectors) { return permute(a, b, selectors); });
  if (name == "fns")
    return lanewise([](u32 mask, u32 base, s32 n) { return find_nth_set_bit(mask, base, n); });
  if (name == "bmsk") return lanewise([](u64 position, u64 length) { return low_ones(length) << position; });
  if (name == "bfi")
    return lanewise([](u64 field, u64 into, u8 position, u8 length) {
      u64 mask = position >= 64 ? 0 : low_ones(length) << position;
      return (into & ~mask) | (field << (position & 63) & mask);
    });
  if (name == "shf" && instruction.take("l"))
    return lanewise([](u32 low, u64 high, u64 amount) { return (high << 32 | low) << amount >> 32; });
  if (name == "shf" && instruction.take("r"))
    return lanewise([](u32 low, u64 high, u64 amount) { return (high << 32 | low) >> amount; });
  return nullptr;
}
}  // namespace

bool decode_bits(Code &code, Instruction &instruction) {
  Compute compute = select_untyped_op(instruction);
  if (!compute)
    compute =
        with_integer<16>(instruction.type(), [&]<class T>(T) { return select_typed_op<T>(instruction); });
  if (!compute) return false;
  auto [a, b, c, d] = read_sources(code, instruction);
  if (instruction.name == "prmt") c = permute_selectors(code, instruction, c);
  if (instruction.is({"shf", "bmsk"})) {
    Compute limit = instruction.take_one({"clamp", "wrap"}) ? lanewise([](u32 n) { return n & 31; })
                                                            : lanewise([](u32 n) { return n > 32 ? 32 : n; });
    if (instruction.name == "shf") {
      c = code.emit(limit, c);
    } else {
      a = code.emit(limit, a);
      b = code.emit(limit, b);
    }
  }
  if (!instruction.operands.at(0).items.empty()) reject_ptx("a second result is not supported");
  code.assign(instruction.operands[0], code.emit(compute, a, b, c, d));
  return true;
}
