#include "tests/gpusim/isa/table.hpp"

#include <algorithm>

namespace gpusim {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

}  // namespace

Form::Form(const Statement& statement)
    : statement_(statement), modifiers_(split(statement.opcode, '.')) {
  modifiers_.erase(modifiers_.begin());
}

bool Form::take(std::string_view modifier) { return std::erase(modifiers_, modifier) > 0; }

bool Form::take_any(std::initializer_list<std::string_view> modifiers) {
  return std::ranges::any_of(modifiers, [&](std::string_view modifier) { return take(modifier); });
}

void Table::add(const std::string& pattern, const Rule& rule) {
  const size_t open = pattern.find('{');
  if (open == std::string::npos) {
    rules_[pattern] = rule;
    return;
  }
  const size_t length = pattern.find('}') - open + 1;
  for (const auto choice : split(std::string_view(pattern).substr(open + 1, length - 2), ',')) {
    add(std::string(pattern).replace(open, length, choice), rule);
  }
}

const Rule* Table::find(std::string_view opcode) const {
  auto found = rules_.find(std::string(opcode));
  if (found == rules_.end()) {
    found = rules_.find(std::string(opcode.substr(0, opcode.find('.'))) + ".*");
  }
  return found == rules_.end() ? nullptr : &found->second;
}

const Table& instruction_set() {
  static const Table table = [] {
    Table rules;
    for (const auto add :
         {add_integer_arithmetic, add_bit_operations, add_float_arithmetic, add_conversions,
          add_comparisons, add_memory_accesses, add_async_copies, add_control,
          add_matrix_operations, add_waits, add_bulk_copies, add_tma, add_wgmma}) {
      add(rules);
    }
    return rules;
  }();
  return table;
}

}  // namespace gpusim
