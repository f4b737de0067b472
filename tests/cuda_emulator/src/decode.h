// The interface between the parser and the decoders, which turn one PTX instruction into ops.
#pragma once
#include <initializer_list>
#include <optional>
#include <unordered_map>

#include "program.h"

using Token = std::string_view;

struct Type {
  enum Kind { BITS, UNSIGNED, SIGNED, PREDICATE, FLOAT, BFLOAT };
  Kind kind = BITS;
  int bits = 64;
  bool pair = false;  // Two 16-bit values in one register.

  bool real() const { return kind == FLOAT || kind == BFLOAT; }
  bool half() const { return real() && bits == 16; }
  int bytes() const { return bits / 8 * (pair ? 2 : 1); }
};

std::optional<Type> parse_type(Token word);
// The bits of a literal, as a value of this type.
u64 parse_literal(Token text, bool minus, Type type);
[[noreturn]] void reject_ptx(const std::string &reason);

struct Operand {
  Token text;                   // A name or a literal.
  bool minus = false;          // -1
  bool negated = false;        // !p
  s64 offset = 0;              // [name+4]
  std::vector<Operand> items;  // {a, b}, (a, b) or a|b
  bool list = false;
};

struct Instruction {
  Token name;
  std::vector<Token> modifiers;  // Those not yet consumed by a decoder. Any that remain are rejected.
  std::vector<Type> types;
  std::vector<Operand> operands;

  bool take(Token modifier);
  // The position in `choices` of the modifier that is present, or -1.
  int take_one(std::initializer_list<Token> choices);
  bool is(std::initializer_list<Token> names) const;
  Type type() const { return types.empty() ? Type{} : types.back(); }
};

struct Symbol {
  enum Kind { REGISTER, ADDRESS, IN_FRAME, PARAMETER, SHARED, FUNCTION };
  Kind kind;
  u64 value;  // A slot, an address, an offset or an index.
  u32 size = 0;
};

// Builds a module's ops, and tracks the symbols in scope.
class Code {
 public:
  explicit Code(Module &module) : module(module) {}
  Module &module;
  Function *function = nullptr;

  void open_scope();
  void close_scope();
  void declare(Token name, Symbol symbol);
  void declare_registers(Token name, int count);  // A count of 0 declares the plain name.
  void declare_in_frame(Token name, u32 size, u32 alignment);
  void declare_label(Token name);
  std::optional<Symbol> find(Token name) const;
  void begin_function(Function &function);
  void end_function();
  void decode(Instruction &instruction, const Operand *guard, int line);

  int constant(u64 bits);
  // The slot that holds an operand's value, emitting ops if it needs any.
  int read(const Operand &operand, Type type = {});
  int get_slot(const Operand &destination);
  // These two return a temporary.
  int emit(Compute compute, int a = SINK, int b = SINK, int c = SINK, int d = SINK);
  int new_temporary();
  void assign(const Operand &destination, int value);
  void copy(int slot, int value);
  Op &step(Step step);
  // Makes a label the last op's branch target.
  void set_target(Token label);

  std::unordered_map<Token, std::vector<Token>> branch_tables;

 private:
  struct Scope {
    std::unordered_map<Token, Symbol> names, numbered;
    std::unordered_map<Token, int> labels;
    std::vector<std::pair<int, Token>> jumps;
    u32 frame_before;
  };
  std::vector<Scope> scopes;
  std::unordered_map<u64, int> constants;
  int registers = 0, temporaries = 0, line = 0;
  u32 frame = 0;
};

// Each returns false if the instruction is not one of its own.
bool decode_move(Code &, Instruction &);
bool decode_access(Code &, Instruction &);
bool decode_control(Code &, Instruction &);
bool decode_collective(Code &, Instruction &);
bool decode_compare(Code &, Instruction &);
bool decode_convert(Code &, Instruction &);
bool decode_real(Code &, Instruction &);
bool decode_bits(Code &, Instruction &);
bool decode_integer(Code &, Instruction &);

// Emits a branch taken where the guard is `when`, and returns it without a target.
Op &emit_branch(Code &, const Operand &guard, bool when);
void emit_return(Code &);
// A register such as %tid.x.
int read_special(Code &, Token name);
int read_shared_address(Code &, int variable);
// The function that the driver supplies under this name, such as vprintf, or null.
Step find_system_call(Token name);

// Shared by the floating-point decoders. Halves are computed as doubles, which avoids double rounding.
enum Rounding { NEAREST, TO_ZERO, DOWN, UP };
Rounding take_rounding(Instruction &);
void set_rounding(Code &, Rounding);
int emit_ftz(Code &, int value, Type);
int widen(Code &, int value, Type);  // Leaves all but halves as they are.
int narrow(Code &, int value, Type, Rounding);
int saturate(Code &, int value, bool is_double);
int emit_relu(Code &, int value);
int emit_upper_half(Code &, int pair);
int join_halves(Code &, int low, int high);
