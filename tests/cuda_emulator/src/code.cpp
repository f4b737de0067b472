// Resolves names and collects ops.
#include <algorithm>
#include <charconv>

#include "lanewise.h"

void reject_ptx(const std::string &reason) { throw Failure{CUDA_ERROR_INVALID_PTX, reason}; }

std::optional<Type> parse_type(Token word) {
  if (word == "pred") return Type{Type::PREDICATE, 8};
  bool pair = word.ends_with("16x2");
  if (pair) word.remove_suffix(2);
  if (word == "bf16") return Type{Type::BFLOAT, 16, pair};
  if (word.size() < 2) return {};
  Token size = word.substr(1);
  int bits = size == "32" ? 32 : size == "64" ? 64 : size == "16" ? 16 : size == "8" ? 8 : 0;
  size_t kind = Token("busf").find(word[0]);
  if (!bits || kind == Token::npos) return {};
  return Type{word[0] == 'f' ? Type::FLOAT : Type::Kind(kind), bits, pair};
}

u64 parse_literal(Token text, bool minus, Type type) {
  auto digits = [&](size_t skip, int base) {
    u64 value = 0;
    std::from_chars(text.data() + skip, text.data() + text.size(), value, base);
    return value;
  };
  char prefix = text.size() > 1 && text[0] == '0' ? tolower(text[1]) : 0;
  if (prefix == 'f' || prefix == 'd' || text.find('.') != Token::npos) {
    bool single = type.real() ? type.bits == 32 : prefix == 'f';
    if (prefix == 'f' && single) return digits(2, 16) ^ u64(minus) << 31;
    f64 value = prefix == 'f'   ? from_bits<f32>(digits(2, 16))
                : prefix == 'd' ? from_bits<f64>(digits(2, 16))
                                : strtod(std::string(text).c_str(), nullptr);
    if (minus) value = -value;
    return single ? to_bits(f32(value)) : to_bits(value);
  }
  u64 value = prefix == 'x' ? digits(2, 16) : prefix == 'b' ? digits(2, 2) : digits(0, prefix ? 8 : 10);
  return minus ? -value : value;
}

bool Instruction::take(Token modifier) { return std::erase(modifiers, modifier); }

int Instruction::take_one(std::initializer_list<Token> choices) {
  for (const Token &choice : choices)
    if (take(choice)) return &choice - choices.begin();
  return -1;
}

bool Instruction::is(std::initializer_list<Token> names) const {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void Code::open_scope() { scopes.emplace_back().frame_before = frame; }

void Code::close_scope() {
  Scope scope = std::move(scopes.back());
  scopes.pop_back();
  frame = scope.frame_before;
  for (auto [op, label] : scope.jumps) {
    if (auto match = scope.labels.find(label); match != scope.labels.end())
      module.ops[op].target = match->second;
    else if (scopes.size() > 1) scopes.back().jumps.push_back({op, label});
    else reject_ptx("there is no label " + std::string(label));
  }
}

void Code::declare(Token name, Symbol symbol) { scopes.back().names.insert_or_assign(name, symbol); }

void Code::declare_registers(Token name, int count) {
  Symbol symbol{Symbol::REGISTER, u64(registers), u32(count)};
  (count ? scopes.back().numbered : scopes.back().names).insert_or_assign(name, symbol);
  registers += std::max(count, 1);
}

void Code::declare_in_frame(Token name, u32 size, u32 alignment) {
  frame = round_up(frame, alignment);
  declare(name, {Symbol::IN_FRAME, frame, size});
  frame += size;
  function->frame_size = std::max(function->frame_size, frame);
  function->frame_alignment = std::max(function->frame_alignment, alignment);
}

void Code::declare_label(Token name) { scopes.back().labels[name] = module.ops.size(); }

void Code::set_target(Token label) { scopes.back().jumps.push_back({module.ops.size() - 1, label}); }

std::optional<Symbol> Code::find(Token name) const {
  Token stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  u32 number = ~0u;
  std::from_chars(name.data() + stem.size(), name.data() + name.size(), number);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (auto match = scope->numbered.find(stem);
        match != scope->numbered.end() && number < match->second.size)
      return Symbol{Symbol::REGISTER, match->second.value + number};
    if (auto match = scope->names.find(name); match != scope->names.end()) return match->second;
  }
  return {};
}

void Code::begin_function(Function &next) {
  function = &next;
  function->start = module.ops.size();
  registers = FIRST_REGISTER;
  open_scope();
}

void Code::end_function() {
  emit_return(*this);
  close_scope();
  assign_slots(module, *function, registers);
  function = nullptr;
}

void Code::decode(Instruction &instruction, const Operand *guard, int source_line) {
  line = source_line;
  temporaries = FIRST_TEMPORARY;
  if (guard && instruction.name == "bra") {
    emit_branch(*this, *guard, true);
    return set_target(instruction.operands.at(0).text);
  }
  // Any other guard becomes a branch around the instruction.
  size_t skip = module.ops.size();
  if (guard) emit_branch(*this, *guard, false);
  auto decoders = {decode_move,    decode_access, decode_control, decode_collective, decode_compare,
                   decode_convert, decode_real,   decode_bits,    decode_integer};
  if (std::none_of(decoders.begin(), decoders.end(),
                   [&](auto decoder) { return decoder(*this, instruction); }))
    reject_ptx("this instruction is not supported");
  if (!instruction.modifiers.empty())
    reject_ptx("." + std::string(instruction.modifiers[0]) + " is not supported");
  if (guard) module.ops[skip].target = module.ops.size();
}

int Code::constant(u64 bits) {
  auto [entry, inserted] = constants.try_emplace(bits, ~int(constants.size()));
  if (inserted) module.constants.insert(module.constants.end(), LANES, bits);
  return entry->second;
}

int Code::read(const Operand &operand, Type type) {
  if (operand.text.empty()) reject_ptx("a list is not supported here");
  if (isdigit(operand.text[0])) return constant(parse_literal(operand.text, operand.minus, type));
  if (operand.minus) reject_ptx("a negated register is not supported");
  std::optional<Symbol> symbol = find(operand.text);
  if (!symbol) return read_special(*this, operand.text);
  Compute add = lanewise([](u64 a, u64 b) { return a + b; });
  u64 value = symbol->value + operand.offset;
  switch (symbol->kind) {
    case Symbol::ADDRESS: return constant(value);
    case Symbol::PARAMETER: return constant(PARAMETER_WINDOW + value);
    case Symbol::IN_FRAME: return emit(add, FRAME, constant(value));
    case Symbol::FUNCTION: function->functions_used.insert(value); return constant(FUNCTION_WINDOW + value);
    default: break;
  }
  int slot = symbol->kind == Symbol::SHARED ? read_shared_address(*this, symbol->value) : symbol->value;
  if (operand.negated) return emit(lanewise([](bool a) { return !a; }), slot);
  return operand.offset ? emit(add, slot, constant(operand.offset)) : slot;
}

int Code::get_slot(const Operand &destination) {
  if (destination.text == "_") return SINK;
  std::optional<Symbol> symbol = find(destination.text);
  if (!symbol || symbol->kind != Symbol::REGISTER) reject_ptx("a register is needed");
  return symbol->value;
}

int Code::new_temporary() {
  if (temporaries == FIRST_REGISTER) reject_ptx("this instruction needs too many temporaries");
  return temporaries++;
}

int Code::emit(Compute compute, int a, int b, int c, int d) {
  if (!compute) reject_ptx("this form is not supported");
  module.ops.push_back({.compute = compute, .in = {a, b, c, d}, .out = {new_temporary()}, .line = line});
  return module.ops.back().out[0];
}

void Code::copy(int slot, int value) {
  emit(lanewise([](u64 a) { return a; }), value);
  module.ops.back().out[0] = slot;
}

// The value must not be used again, since the op that made it may now write the destination instead.
void Code::assign(const Operand &destination, int value) {
  bool is_last_result =
      value >= FIRST_TEMPORARY && value < FIRST_REGISTER && module.ops.back().out[0] == value;
  if (is_last_result) module.ops.back().out[0] = get_slot(destination);
  else copy(get_slot(destination), value);
}

Op &Code::step(Step step) { return module.ops.emplace_back(Op{.step = step, .line = line}); }
