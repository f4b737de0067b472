// Loads, stores, atomics and address spaces.
//
// Each access begins with address translation: one step checks the active lanes' addresses and makes host
// pointers. Other lanes get a pointer to scratch memory, so the ops that follow need no mask.
#include <cstdio>

#include "half.h"
#include "machine.h"

namespace {
enum Space { GLOBAL, CONSTANT, SHARED, LOCAL, PARAMETER, GENERIC };
constexpr int WRITES = 8;  // Added to a Space.

alignas(64) char scratch[64];

// Memory that one lane may use. Each later lane's copy is `stride` bytes further on.
struct Span {
  u64 start = 0, size = 0;
  char *host = nullptr;
  u64 stride = 0;
};

Span find_span(Warp &warp, int lane, u64 address, int space, bool writes) {
  auto is = [&](Space expected) { return space == expected || space == GENERIC; };
  const Block &block = *warp.block;
  u64 window = get_window(address);
  if (window == SHARED_WINDOW && is(SHARED)) return {window, block.shared_size, block.shared};
  if (window == LOCAL_WINDOW && (is(LOCAL) || is(PARAMETER)))
    return {window, warp.threads[lane].top, warp.local.data(), warp.local_stride};
  if (window == PARAMETER_WINDOW && is(PARAMETER) && !writes)
    return {window, block.kernel->parameter_size, parameter_buffer};
  const Region *region = find_region(address);
  if (!region || (region->device != warp.module->device && !region->on_host())) return {};
  if (region->kind == Region::CONSTANT ? writes : space == CONSTANT) return {};
  if (!is(GLOBAL) && !is(CONSTANT)) return {};
  return {region->start, region->size, region->host};
}

Span get_checked_span(Warp &warp, int lane, u64 address, u32 size, int kind) {
  Span span = find_span(warp, lane, address, kind & ~WRITES, kind & WRITES);
  bool aligned = !(address & (size - 1));
  if (aligned && size <= span.size && address - span.start <= span.size - size) return span;
  char message[96];
  snprintf(message, sizeof message, "%s %u-byte %s of %#lx", aligned ? "out-of-bounds" : "misaligned", size,
           kind & WRITES ? "write" : "read", address);
  warp.fault(lane, aligned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS, message);
}

// Translates the address of `size` bytes at in[0] + `number`, in the space `kind`.
void translate_address(Warp &warp, const Op &op) {
  const u64 *__restrict base = warp.at(op.in[0]);
  u64 *__restrict pointers = warp.at(op.out[0]);
  bool shared = (op.kind & ~WRITES) == SHARED;
  u64 address_mask = shared ? WINDOW_SIZE - 1 : ~0ull, window = shared ? SHARED_WINDOW : 0;
  u64 offset = op.number, size = op.size;
  auto address_of = [&](int lane) { return ((base[lane] + offset) & address_mask) | window; };

  std::fill_n(pointers, LANES, u64(scratch));
  // Nearly always, the first lane's span holds them all.
  for (u64 remaining = warp.active; remaining;) {
    int first = std::countr_zero(remaining);
    Span span = get_checked_span(warp, first, address_of(first), size, op.kind);
    u64 translated = 0, host = u64(span.host), last = span.size - size;
    for (u64 lane = 0; lane < LANES; lane++) {
      u64 address = address_of(lane), span_offset = address - span.start;
      u64 bit = LANE_BIT[lane] & remaining & -u64((span_offset <= last) & ((address & (size - 1)) == 0));
      u64 old = pointers[lane], updated = host + span_offset + lane * span.stride;
      pointers[lane] = bit ? updated : old;
      translated |= bit;
    }
    remaining &= ~translated;
  }
}

Space take_space(Instruction &instruction) {
  int space = instruction.take_one({"global", "const", "shared", "local", "param"});
  return space < 0 ? GENERIC : Space(space);
}

// One thread runs at a time, so ordering and caching change nothing.
void ignore_hints(Instruction &instruction) {
  constexpr Token HINTS[] = {"nc",   "volatile", "weak", "relaxed", "acquire", "release", "acq_rel",
                            "mmio", "cta",      "gpu",  "sys",     "cluster", "ca",      "cg",
                            "cs",   "lu",       "cv",   "wb",      "wt",      "noftz"};
  std::erase_if(instruction.modifiers, [&](Token word) {
    return word.starts_with("L1::") || word.starts_with("L2::") || std::count(HINTS, std::end(HINTS), word);
  });
}

int emit_translation(Code &code, Operand address, int size, int kind) {
  s64 offset = std::exchange(address.offset, 0);
  int base = code.read(address);
  Op &op = code.step(translate_address);
  op.in[0] = base;
  op.number = offset;
  op.size = size;
  op.kind = kind;
  return op.out[0] = code.new_temporary();
}

Type as_integer(Type type) { return {type.real() || type.pair ? Type::BITS : type.kind, 8 * type.bytes()}; }

std::vector<Operand> get_elements(const Operand &operand) {
  return operand.list ? operand.items : std::vector{operand};
}

template <class T> void broadcast(u64 *out, const u64 *pointer, const u64 *offset, const u64 *, const u64 *) {
  std::fill_n(out, LANES, u64(*(const T *)(*pointer + *offset)));
}

void decode_load(Code &code, Instruction &instruction, Space space) {
  Type type = as_integer(instruction.type());
  std::vector<Operand> results = get_elements(instruction.operands.at(0));
  const Operand &address = instruction.operands.at(1);
  u64 size = results.size() * type.bytes();

  // A kernel's own parameters need no check at run time.
  std::optional<Symbol> symbol = space == PARAMETER ? code.find(address.text) : std::nullopt;
  bool fixed = symbol && symbol->kind == Symbol::PARAMETER && address.offset >= 0 &&
               address.offset + size <= symbol->size;
  int pointer = fixed ? code.constant(u64(parameter_buffer) + symbol->value + address.offset)
                      : emit_translation(code, address, size, space);
  Compute read = with_integer(type, [&]<class T>(T) {
    return fixed ? broadcast<T>
                 : lanewise([](u64 target, u64 offset) { return *(const T *)(target + offset); });
  });
  for (size_t i = 0; i < results.size(); i++)
    code.assign(results[i], code.emit(read, pointer, code.constant(i * type.bytes())));
}

template <class T> void write(u64 *, const u64 *pointers, const u64 *offset, const u64 *values, const u64 *) {
  u64 shift = *offset;
  for (int lane = 0; lane < LANES; lane++) *(T *)(pointers[lane] + shift) = values[lane];
}

void decode_store(Code &code, Instruction &instruction, Space space) {
  Type type = instruction.type();
  std::vector<Operand> values = get_elements(instruction.operands.at(1));
  int pointer = emit_translation(code, instruction.operands[0], values.size() * type.bytes(), space | WRITES);
  Compute compute = with_integer(as_integer(type), []<class T>(T) -> Compute { return write<T>; });
  for (size_t i = 0; i < values.size(); i++)
    if (values[i].text != "_")
      code.emit(compute, pointer, code.constant(i * type.bytes()), code.read(values[i], type));
}

// Applies `update(old, b, c)` for one lane after another, and returns the old value to each.
template <class T, class Update> Compute make_atomic(Update) {
  return [](u64 *out, const u64 *pointers, const u64 *b, const u64 *c, const u64 *offset) {
    for (int lane = 0; lane < LANES; lane++) {
      T *target = (T *)(pointers[lane] + *offset), old = *target;
      *target = Update{}(old, from_bits<T>(b[lane]), from_bits<T>(c[lane]));
      out[lane] = to_bits(old);
    }
  };
}

template <class T> Compute select_integer_atomic(Instruction &instruction) {
  if (instruction.take("add")) return make_atomic<T>([](T old, T b, T) { return old + b; });
  if (instruction.take("and")) return make_atomic<T>([](T old, T b, T) { return old & b; });
  if (instruction.take("or")) return make_atomic<T>([](T old, T b, T) { return old | b; });
  if (instruction.take("xor")) return make_atomic<T>([](T old, T b, T) { return old ^ b; });
  if (instruction.take("min")) return make_atomic<T>([](T old, T b, T) { return std::min(old, b); });
  if (instruction.take("max")) return make_atomic<T>([](T old, T b, T) { return std::max(old, b); });
  if (instruction.take("inc")) return make_atomic<T>([](T old, T b, T) { return old >= b ? 0 : old + 1; });
  if (instruction.take("dec"))
    return make_atomic<T>([](T old, T b, T) { return !old || old > b ? b : old - 1; });
  if (instruction.take("exch")) return make_atomic<T>([](T, T b, T) { return b; });
  if (instruction.take("cas")) return make_atomic<T>([](T old, T b, T c) { return old == b ? c : old; });
  return nullptr;
}

f32 flush(f32 a) { return std::abs(a) < 0x1p-126f ? std::copysign(0.0f, a) : a; }

template <class F> u16 add_halves(u16 a, u16 b) { return F::bits(F::value(a) + F::value(b), NEAREST); }

Compute select_float_atomic(Type type, Space space) {
  if (type.bits == 64) return make_atomic<f64>([](f64 old, f64 b, f64) { return old + b; });
  // Only shared memory keeps subnormal floats.
  if (type.bits == 32 && space == SHARED)
    return make_atomic<f32>([](f32 old, f32 b, f32) { return canonicalize(old + b); });
  if (type.bits == 32)
    return make_atomic<f32>([](f32 old, f32 b, f32) { return canonicalize(flush(flush(old) + flush(b))); });
  return with_format(type, [&]<class F>(F) {
    if (!type.pair) return make_atomic<u16>([](u16 old, u16 b, u16) { return add_halves<F>(old, b); });
    return make_atomic<u32>([](u32 old, u32 b, u32) {
      return add_halves<F>(old, b) | u32(add_halves<F>(old >> 16, b >> 16)) << 16;
    });
  });
}

void decode_atomic(Code &code, Instruction &instruction, Space space) {
  Type type = instruction.type();
  std::vector<Operand> &operands = instruction.operands;
  if (instruction.name == "red") operands.insert(operands.begin(), Operand{"_"});
  auto select_integer = [&]<class T>(T) { return select_integer_atomic<T>(instruction); };
  Compute update = !type.real()              ? with_integer<16>(type, select_integer)
                   : instruction.take("add") ? select_float_atomic(type, space)
                                             : nullptr;
  std::vector<Operand> results = get_elements(operands.at(0)), values = get_elements(operands.at(2));
  results.resize(values.size(), Operand{"_"});
  int pointer = emit_translation(code, operands[1], values.size() * type.bytes(), space | WRITES);
  int c = operands.size() > 3 ? code.read(operands[3], type) : SINK;
  for (size_t i = 0; i < values.size(); i++)
    code.assign(results[i],
                code.emit(update, pointer, code.read(values[i], type), c, code.constant(i * type.bytes())));
}

// Only shared addresses differ from generic ones: they are offsets that fit 32 bits.
int convert_address(Code &code, Instruction &instruction, Space space) {
  int address = code.read(instruction.operands.at(1));
  bool from_generic = instruction.take("to");
  if (space != SHARED) return address;
  return code.emit(from_generic ? lanewise([](u64 a) { return a - SHARED_WINDOW; })
                                : lanewise([](u64 a) { return a + SHARED_WINDOW; }),
                   address);
}

Space get_space(u64 address) {
  if (get_window(address) == SHARED_WINDOW) return SHARED;
  if (get_window(address) == LOCAL_WINDOW) return LOCAL;
  if (get_window(address) == PARAMETER_WINDOW) return PARAMETER;
  const Region *region = find_region(address);
  return region && region->kind == Region::CONSTANT ? CONSTANT : GLOBAL;
}

// The parameter and constant windows lie inside the global one.
bool is_in_space(u64 address, int space) {
  Space actual = get_space(address);
  return actual == space || (space == GLOBAL && actual != SHARED && actual != LOCAL);
}
}  // namespace

char *Warp::bytes(int lane, u64 address, u32 size) {
  Span span = get_checked_span(*this, lane, address, size, GENERIC);
  return span.host + (address - span.start) + lane * span.stride;
}

bool decode_access(Code &code, Instruction &instruction) {
  if (instruction.is({"membar", "fence", "prefetch", "prefetchu"})) {
    instruction.modifiers.clear();
    return true;
  }
  if (!instruction.is({"ld", "ldu", "st", "atom", "red", "cvta", "isspacep"})) return false;
  Space space = take_space(instruction);
  instruction.take_one({"v2", "v4", "v8"});  // The operands show the length.
  if (!instruction.modifiers.empty()) ignore_hints(instruction);
  if (instruction.is({"ld", "ldu"})) decode_load(code, instruction, space);
  else if (instruction.name == "st") decode_store(code, instruction, space);
  else if (instruction.is({"atom", "red"})) decode_atomic(code, instruction, space);
  else if (instruction.name == "cvta")
    code.assign(instruction.operands.at(0), convert_address(code, instruction, space));
  else {
    Compute test = lanewise([](u64 address, int space) { return is_in_space(address, space); });
    code.assign(instruction.operands.at(0),
                code.emit(test, code.read(instruction.operands.at(1)), code.constant(space)));
  }
  return true;
}
