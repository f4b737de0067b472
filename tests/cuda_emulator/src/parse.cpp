// Reads PTX text: declarations here, and instructions through Code.
#include <algorithm>
#include <stdexcept>

#include "decode.h"

namespace {
class Lexer {
 public:
  explicit Lexer(Token text) : text(text) { next(); }
  Token token;  // Empty at the end.
  int line = 1;

  Token next() {
    Token previous = token;
    skip_space();
    size_t start = position;
    if (char_at(position) == '"') position = std::min(text.find('"', position + 1), text.size() - 1) + 1;
    else if (!is_word_char(char_at(position))) position += position < text.size();
    else
      for (position++; is_word_char(char_at(position)) || text.substr(position, 2) == "::";
           position += text[position] == ':' ? 2 : 1)
        if (text[start] == '.' && text[position] == '.') break;  // As in ".reg.b32".
    token = text.substr(start, position - start);
    return previous;
  }

  bool accept(Token expected) {
    if (token != expected) return false;
    next();
    return true;
  }

  void expect(Token expected) {
    if (!accept(expected))
      reject_ptx("expected " + std::string(expected) + ", not '" + std::string(token) + "'");
  }

  void skip_past(Token expected) {
    while (!token.empty() && next() != expected) {
    }
  }

  void skip_line() {
    position = std::min(text.find('\n', position), text.size());
    next();
  }

  u64 number() {
    bool minus = accept("-");
    if (token.empty() || !isdigit(token[0])) reject_ptx("expected a number");
    return parse_literal(next(), minus, {});
  }

  std::string get_line(int number) const {
    size_t start = 0;
    while (--number) start = text.find('\n', start) + 1;
    return std::string(text.substr(start, text.find('\n', start) - start));
  }

 private:
  Token text;
  size_t position = 0;

  char char_at(size_t i) const { return i < text.size() ? text[i] : 0; }
  static bool is_word_char(char c) { return isalnum(u8(c)) || c == '_' || c == '$' || c == '%' || c == '.'; }

  void skip_space() {
    for (;;) {
      size_t end = position;
      if (isspace(u8(char_at(position)))) end++;
      else if (char_at(position) != '/') return;
      else if (char_at(position + 1) == '/') end = std::min(text.find('\n', position), text.size());
      else if (char_at(position + 1) == '*')
        end = std::min(text.find("*/", position + 2), text.size() - 2) + 2;
      else return;
      for (; position < end; position++) line += text[position] == '\n';
    }
  }
};

struct Declaration {
  Token name;
  Type type;
  u32 alignment = 0;
  u64 size = 0;  // Zero for "name[]".
};

class Parser {
 public:
  Parser(Module &module, Token ptx) : module(module), code(module), lexer(ptx) {}

  void parse() {
    try {
      code.open_scope();
      while (!lexer.token.empty()) parse_top_level();
    } catch (const std::out_of_range &) {
      reject_ptx(format_location() + "an operand or a type is missing");
    } catch (const Failure &failure) {
      throw Failure{failure.code, format_location() + failure.reason};
    }
  }

 private:
  Module &module;
  Code code;
  Lexer lexer;
  int line = 1;
  Instruction instruction;  // Reused, to keep its vectors' memory.

  std::string format_location() const {
    return "PTX line " + std::to_string(line) + " (" + lexer.get_line(line) + "): ";
  }

  bool skip_debug_line() {
    Token word = lexer.token;
    if (word != ".loc" && word != ".file" && word != ".version" && word != ".address_size") return false;
    lexer.skip_line();
    return true;
  }

  void parse_top_level() {
    line = lexer.line;
    if (skip_debug_line()) return;
    Token word = lexer.next();
    if (word == ".visible" || word == ".weak" || word == ".extern" || word == ".common") return;
    if (word == ".target") {
      module.target = atoi(std::string(lexer.token.substr(3)).c_str());
      lexer.skip_line();
    } else if (word == ".section") lexer.skip_past("}");
    else if (word == ".pragma") lexer.skip_past(";");
    else if (word == ".entry" || word == ".func") parse_function(word == ".entry");
    else parse_variable(word);
  }

  // What follows the state space: ".align 8 .b8 name[24]".
  Declaration parse_declaration() {
    Declaration result;
    int width = 1;
    bool pointer = false;
    while (lexer.token.starts_with('.')) {
      Token word = lexer.next().substr(1);
      if (auto type = parse_type(word)) result.type = *type;
      else if (word == "align" && pointer) lexer.next();  // That of what it points to.
      else if (word == "align") result.alignment = lexer.number();
      else if (word == "v2" || word == "v4") width = word[1] - '0';
      else if (word == "ptr") pointer = true;
      else if (!pointer) reject_ptx("." + std::string(word) + " is not supported");
    }
    result.name = lexer.next();
    result.size = result.type.bytes() * width;
    result.alignment = std::max<u32>(result.alignment, result.size);
    while (lexer.accept("[")) {
      result.size *= lexer.token == "]" ? 0 : lexer.number();
      lexer.expect("]");
    }
    return result;
  }

  void parse_variable(Token space) {
    bool in_frame = code.function && (space == ".local" || space == ".param");
    if (!in_frame && space != ".shared" && space != ".global" && space != ".const")
      reject_ptx(std::string(space) + " is not supported");
    Declaration declared = parse_declaration();
    if (in_frame) {
      code.declare_in_frame(declared.name, declared.size, declared.alignment);
      if (space == ".local") code.function->local_size += declared.size;
    } else if (space == ".shared") {
      code.declare(declared.name, {Symbol::SHARED, module.shared.size()});
      module.shared.push_back({u32(declared.size), declared.alignment});
    } else {
      parse_global(declared, space == ".const" ? Region::CONSTANT : Region::VARIABLE);
    }
    lexer.expect(";");
  }

  void parse_global(const Declaration &declared, Region::Kind kind) {
    // A variable can be declared before it is defined.
    auto [entry, inserted] = module.variables.try_emplace(std::string(declared.name));
    Region &region = entry->second;
    if (inserted) {
      try {
        region = allocate(kind, module.device, declared.size);
      } catch (const Failure &) {
        module.variables.erase(entry);
        throw;
      }
      memset(region.host, 0, region.size);
    }
    code.declare(declared.name, {Symbol::ADDRESS, region.start});
    if (!lexer.accept("=")) return;
    u64 position = 0, step = declared.type.bytes();
    while (lexer.token != ";") {
      if (lexer.accept("{") || lexer.accept("}") || lexer.accept(",")) continue;
      u64 value = parse_initializer(declared.type);
      if (position + step > region.size) reject_ptx("there are too many initial values");
      memcpy(region.host + position, &value, step);
      position += step;
    }
  }

  u64 parse_initializer(Type type) {
    bool minus = lexer.accept("-");
    Token word = lexer.next();
    if (word.empty()) reject_ptx("unexpected end of input");
    u64 value;
    if (lexer.accept("(")) {
      value = parse_initializer(type);
      lexer.expect(")");
      // "0xFF00(name)" is one byte of an address. "generic(name)" changes nothing here.
      if (u64 mask = isdigit(word[0]) ? parse_literal(word, false, {}) : 0)
        value = (value & mask) / (mask & -mask);
    } else if (isdigit(word[0])) {
      value = parse_literal(word, minus, type);
    } else {
      std::optional<Symbol> symbol = code.find(word);
      if (!symbol || symbol->kind == Symbol::SHARED) reject_ptx(std::string(word) + " has no fixed address");
      value = symbol->value;
      if (symbol->kind == Symbol::FUNCTION) {
        module.functions_in_data.insert(value);
        value += FUNCTION_WINDOW;
      }
    }
    return value + parse_offset();
  }

  s64 parse_offset() { return lexer.accept("+") || lexer.token == "-" ? lexer.number() : 0; }

  std::vector<Declaration> parse_parameters() {
    std::vector<Declaration> list;
    if (!lexer.accept("(")) return list;
    while (!lexer.accept(")")) {
      lexer.expect(".param");
      list.push_back(parse_declaration());
      lexer.accept(",");
    }
    return list;
  }

  Dim parse_dimensions() {
    u32 sizes[3] = {1, 1, 1};
    for (u32 &size : sizes) {
      size = lexer.number();
      if (!lexer.accept(",")) break;
    }
    return {sizes[0], sizes[1], sizes[2]};
  }

  void parse_function(bool is_kernel) {
    std::vector<Declaration> results = parse_parameters();
    Token name = lexer.next();
    std::vector<Declaration> inputs = parse_parameters();
    if (!code.find(name)) {
      code.declare(name, {Symbol::FUNCTION, module.functions.size()});
      module.functions.push_back({&module, std::string(name), is_kernel});
    }
    Function &function = module.functions.at(code.find(name)->value);
    while (lexer.token != "{") {
      if (lexer.token.empty() || lexer.accept(";")) return;
      Token word = lexer.next();
      if (word == ".maxntid") function.max_threads = parse_dimensions().count();
      else if (word == ".reqntid") function.required_block = parse_dimensions();
      else if (word == ".pragma") lexer.skip_past(";");
    }

    code.begin_function(function);
    auto declare_parameter = [&](const Declaration &declared) {
      if (is_kernel) {
        u32 position = round_up(function.parameter_size, declared.alignment);
        function.parameter_size = position + declared.size;
        if (function.parameter_size > MAX_PARAMETER_BYTES) reject_ptx("the parameters are too large");
        code.declare(declared.name, {Symbol::PARAMETER, position, u32(declared.size)});
      } else {
        code.declare_in_frame(declared.name, declared.size, declared.alignment);
      }
      return Variable{u32(code.find(declared.name)->value), u32(declared.size)};
    };
    for (const Declaration &declared : results) function.results.push_back(declare_parameter(declared));
    for (const Declaration &declared : inputs) function.parameters.push_back(declare_parameter(declared));
    parse_statement();
    code.end_function();
  }

  void parse_statement() {
    line = lexer.line;
    if (skip_debug_line() || lexer.accept(";")) return;
    if (lexer.token.empty()) reject_ptx("unexpected end of input");
    if (lexer.accept("{")) {
      code.open_scope();
      while (!lexer.accept("}")) parse_statement();
      return code.close_scope();
    }
    if (lexer.accept("@")) {
      Operand guard = parse_operand();
      return decode(lexer.next(), &guard);
    }
    Token word = lexer.next();
    if (lexer.accept(":")) parse_label(word);
    else if (word == ".reg") parse_registers();
    else if (word == ".pragma") lexer.skip_past(";");
    else if (word[0] == '.') parse_variable(word);
    else decode(word, nullptr);
  }

  void parse_label(Token name) {
    if (lexer.accept(".callprototype") || lexer.accept(".calltargets")) return lexer.skip_past(";");
    if (!lexer.accept(".branchtargets")) return code.declare_label(name);
    std::vector<Token> &table = code.branch_tables[name] = {};
    do table.push_back(lexer.next());
    while (lexer.accept(","));
  }

  void parse_registers() {
    lexer.next();  // Every type gets the same slot.
    do {
      Token name = lexer.next();
      int count = 0;
      if (lexer.accept("<")) {
        count = lexer.number();
        lexer.expect(">");
      }
      code.declare_registers(name, count);
    } while (lexer.accept(","));
    lexer.expect(";");
  }

  Operand parse_operand() {
    Operand result;
    if (lexer.accept("[")) {
      result = parse_operand();
      lexer.expect("]");
    } else if (lexer.token == "{" || lexer.token == "(") {
      Token closer = lexer.next() == "{" ? "}" : ")";
      result.list = true;
      for (; !lexer.accept(closer); lexer.accept(",")) result.items.push_back(parse_operand());
    } else {
      result.negated = lexer.accept("!");
      result.minus = lexer.accept("-");
      result.text = lexer.next();
      if (result.text.empty()) reject_ptx("unexpected end of input");
      result.offset = parse_offset();
      if (lexer.accept("|")) result.items.push_back(parse_operand());
    }
    return result;
  }

  void decode(Token opcode, const Operand *guard) {
    instruction.modifiers.clear();
    instruction.types.clear();
    instruction.operands.clear();
    size_t dot = opcode.find('.');
    instruction.name = opcode.substr(0, dot);
    while (dot != Token::npos) {
      opcode.remove_prefix(dot + 1);
      dot = opcode.find('.');
      Token word = opcode.substr(0, dot);
      if (auto type = parse_type(word)) instruction.types.push_back(*type);
      else if (word.ends_with("::cta") || word.starts_with("param::"))
        instruction.modifiers.push_back(word.substr(0, word.find(':')));
      else instruction.modifiers.push_back(word);
    }
    for (; !lexer.accept(";"); lexer.accept(",")) instruction.operands.push_back(parse_operand());
    code.decode(instruction, guard, line);
  }
};
}  // namespace

void parse_module(Module &module, std::string_view ptx) {
  Parser(module, ptx).parse();
  lay_out_shared(module);
}
