#include "tests/gpusim/ptx/decoder.hpp"

#include <map>

#include "tests/gpusim/isa/table.hpp"
#include "tests/gpusim/ptx/registers.hpp"

namespace gpusim {
namespace {

class Decoder {
 public:
  explicit Decoder(const Entry& entry) : entry_(entry) {
    for (const Layout* layout : {&entry.parameters, &entry.shared, &entry.local}) {
      for (const Variable& variable : layout->variables) {
        registers_.define_symbol(variable.name, variable.offset);
      }
    }
  }

  void add(const Statement& statement) {
    switch (statement.kind) {
      case Statement::Kind::open_scope:
        return registers_.open_scope();
      case Statement::Kind::close_scope:
        return registers_.close_scope();
      case Statement::Kind::label:
        return add_label(statement);
      case Statement::Kind::directive:
        if (statement.opcode == ".reg") registers_.declare(parse_declaration(statement));
        return;
      case Statement::Kind::instruction:
        if (!add_instruction(statement)) reject(statement.text);
    }
  }

  Program finish() && {
    append({.flow = Flow::exit}, entry_.body.substr(entry_.body.size()));
    std::vector<bool> labelled(program_.code.size());
    for (const auto& [pc, label] : branches_) {
      program_.code[pc].target = labels_.at(label);
      labelled[program_.code[pc].target] = true;
    }
    registers_.assign_slots(program_, labelled);
    return std::move(program_);
  }

 private:
  void reject(std::string_view statement) {
    program_.unmodelled.push_back(entry_.quote(statement));
  }

  void append(const Instruction& instruction, std::string_view source) {
    program_.code.push_back(instruction);
    program_.source.push_back(source);
  }

  // Labels are not scoped, so one that inline assembly repeats is refused.
  void add_label(const Statement& label) {
    if (!labels_.emplace(label.opcode, program_.code.size()).second) reject(label.text);
  }

  bool add_instruction(const Statement& statement) {
    const Rule* rule = instruction_set().find(statement.opcode);
    if (rule == nullptr) return false;
    Instruction instruction{.run = rule->run, .flow = rule->flow, .outputs = rule->outputs};
    if (!statement.guard.empty()) {
      instruction.guard_negated = statement.guard.starts_with('!');
      instruction.guard = *registers_.find(statement.guard.substr(instruction.guard_negated));
    }
    if (rule->flow == Flow::branch) {
      branches_.emplace_back(program_.code.size(), statement.operands.front().name);
    } else if (!resolve_operands(statement, instruction)) {
      return false;
    }
    if (rule->implied) add_operand(registers_.constant(*rule->implied), instruction);
    if (rule->refine != nullptr) {
      Form form(statement);
      if (!rule->refine(form, instruction)) return false;
    }
    append(instruction, statement.text);
    return true;
  }

  bool resolve_operands(const Statement& statement, Instruction& instruction) {
    if (statement.operands.size() >= instruction.operands.size()) return false;
    int addresses = 0;
    for (const Operand& operand : statement.operands) {
      const auto id = registers_.find(operand.name);
      if (!id || operand.offset != static_cast<int32_t>(operand.offset)) return false;
      if (!operand.bracketed && operand.offset != 0) return false;
      if (operand.bracketed) instruction.offsets.at(addresses++) = operand.offset;
      add_operand(*id, instruction);
    }
    return true;
  }

  void add_operand(Registers::Id id, Instruction& instruction) const {
    if (registers_.bits(id) == 64) instruction.wide |= 1 << instruction.count;
    instruction.operands[instruction.count++] = id;
  }

  const Entry& entry_;
  Program program_;
  Registers registers_;
  std::map<std::string_view, uint32_t> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;
};

}  // namespace

Program decode(const Entry& entry) {
  Decoder decoder(entry);
  for (const Statement& statement : parse_body(entry.body)) decoder.add(statement);
  return std::move(decoder).finish();
}

}  // namespace gpusim
