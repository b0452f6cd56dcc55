// The instruction set: a rule for each form that is modelled. Any other form is reported.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <unordered_map>

#include "tests/gpusim/core/program.hpp"
#include "tests/gpusim/ptx/syntax.hpp"

namespace gpusim {

// A statement whose modifiers a rule ticks off one by one.
class Form {
 public:
  explicit Form(const Statement& statement);

  const std::vector<Operand>& operands() const { return statement_.operands; }
  bool take(std::string_view modifier);
  bool take_any(std::initializer_list<std::string_view> modifiers);
  bool exhausted() const { return modifiers_.empty(); }

 private:
  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
};

struct Rule {
  Handler run = nullptr;
  uint8_t outputs = 0;
  Flow flow = Flow::next;
  std::optional<uint64_t> implied;  // a constant that becomes the last operand
  // Completes the instruction if its opcode alone does not; false means that it is not modelled.
  bool (*refine)(Form&, Instruction&) = nullptr;
  bool long_vectors = false;  // they go to the program's list, and not among the operands
};

class Table {
 public:
  // `pattern` lists opcodes as a shell would: "add{,.rn}.f32" is add.f32 and add.rn.f32.
  // "ld.*" stands for every ld that has no rule of its own.
  void add(const std::string& pattern, const Rule& rule);
  const Rule* find(std::string_view opcode) const;

 private:
  std::unordered_map<std::string, Rule> rules_;
};

const Table& instruction_set();

// One for each file of this folder.
void add_integer_arithmetic(Table& table);
void add_bit_operations(Table& table);
void add_float_arithmetic(Table& table);
void add_conversions(Table& table);
void add_comparisons(Table& table);
void add_memory_accesses(Table& table);
void add_async_copies(Table& table);
void add_control(Table& table);
void add_matrix_operations(Table& table);
void add_waits(Table& table);
void add_bulk_copies(Table& table);
void add_tma(Table& table);
void add_wgmma(Table& table);

}  // namespace gpusim
