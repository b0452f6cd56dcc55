// PTX text as statements. Every view points into the program's own image, which outlives them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace gpusim {

struct Operand {
  std::string_view name;   // of a register, variable or label, or a literal
  int64_t offset = 0;      // as in [name+offset]
  bool bracketed = false;  // an address, or an array's length
  bool braced = false;     // an element of a vector
};

struct Statement {
  enum class Kind { instruction, directive, label, open_scope, close_scope };

  Kind kind = Kind::instruction;
  std::string_view text;
  std::string_view guard;   // "%p" or "!%p", if any
  std::string_view opcode;  // with its modifiers; a directive's first word; a label's name
  std::vector<Operand> operands;
};

// What .reg, .param, .shared and .local declare.
struct Declaration {
  std::vector<std::string_view> names;
  uint32_t element_bits = 0;
  uint32_t elements = 1;  // 0 for an array without a length
  uint32_t alignment = 1;

  uint32_t bytes() const { return elements * element_bits / 8; }
};

// `text` is one instruction or directive, without its terminator.
Statement parse_statement(std::string_view text);
std::vector<Statement> parse_body(std::string_view text);
Declaration parse_declaration(const Statement& directive);

// The bits of an integer or of a hexadecimal float.
std::optional<uint64_t> parse_literal(std::string_view word);

}  // namespace gpusim
