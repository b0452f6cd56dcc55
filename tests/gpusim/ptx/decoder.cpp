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
      const uint32_t start = layout == &entry.shared ? entry.shared_start : 0;
      for (const Variable& variable : layout->variables) {
        registers_.define_symbol(variable.name, start + variable.offset);
      }
    }
  }

  void add(const Statement& statement) {
    switch (statement.kind) {
      case Statement::Kind::open_scope:
        scopes_.push_back(++scopes_opened_);
        return registers_.open_scope();
      case Statement::Kind::close_scope:
        scopes_.pop_back();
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
    for (const Branch& branch : branches_) {
      program_.code[branch.pc].target = target_of(branch);
      labelled[program_.code[branch.pc].target] = true;
    }
    registers_.assign_slots(program_, labelled);
    return std::move(program_);
  }

 private:
  struct Branch {
    size_t pc;
    std::string_view label;
    std::vector<int> scopes;
  };

  void reject(std::string_view statement) {
    program_.unmodelled.push_back(entry_.quote(statement));
  }

  void append(const Instruction& instruction, std::string_view source) {
    program_.code.push_back(instruction);
    program_.source.push_back(source);
  }

  void add_label(const Statement& label) {
    labels_[{scopes_.back(), label.opcode}] = program_.code.size();
  }

  // Inline assembly repeats its labels, each time in a scope of its own.
  uint32_t target_of(const Branch& branch) {
    for (auto scope = branch.scopes.rbegin(); scope != branch.scopes.rend(); ++scope) {
      const auto found = labels_.find({*scope, branch.label});
      if (found != labels_.end()) return found->second;
    }
    reject(program_.source[branch.pc]);
    return 0;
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
      branches_.push_back({program_.code.size(), statement.operands.front().name, scopes_});
    } else if (!resolve_operands(statement, *rule, instruction)) {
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

  bool resolve_operands(const Statement& statement, const Rule& rule, Instruction& instruction) {
    if (rule.long_vectors) {
      instruction.target = program_.vectors.size();
      program_.vectors.emplace_back();
    }
    int addresses = 0;
    for (const Operand& operand : statement.operands) {
      const auto id = registers_.find(operand.name);
      if (!id || operand.offset != static_cast<int32_t>(operand.offset)) return false;
      if (!operand.bracketed && operand.offset != 0) return false;
      if (operand.braced && rule.long_vectors) {
        program_.vectors.back().push_back(*id);
        continue;
      }
      if (instruction.count + 1U == instruction.operands.size()) return false;
      if (operand.bracketed && !operand.braced)
        instruction.offsets.at(addresses++) = operand.offset;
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
  std::vector<int> scopes_{0};  // that are open
  int scopes_opened_ = 0;
  std::map<std::pair<int, std::string_view>, uint32_t> labels_;
  std::vector<Branch> branches_;
};

}  // namespace

Program decode(const Entry& entry) {
  Decoder decoder(entry);
  for (const Statement& statement : parse_body(entry.body)) decoder.add(statement);
  return std::move(decoder).finish();
}

}  // namespace gpusim
