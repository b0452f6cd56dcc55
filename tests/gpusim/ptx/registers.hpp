// Gives numbers to a kernel's registers and constants while it is decoded, and slots afterwards.
#pragma once

#include <optional>
#include <unordered_map>

#include "tests/gpusim/core/program.hpp"
#include "tests/gpusim/ptx/syntax.hpp"

namespace gpusim {

class Registers {
 public:
  using Id = uint32_t;

  Registers();

  void open_scope() { scopes_.emplace_back(); }
  void close_scope() { scopes_.pop_back(); }
  void declare(const Declaration& declaration);
  void define_symbol(std::string_view name, uint64_t address);

  Id constant(uint64_t value);
  std::optional<Id> find(std::string_view name);
  uint32_t bits(Id id) const { return bits_[id]; }

  // Replaces the numbers in the program's operands by slots. `labelled` marks the instructions that
  // a branch can reach.
  void assign_slots(Program& program, const std::vector<bool>& labelled) const;

 private:
  struct Scope {
    std::unordered_map<std::string_view, Id> names;
    std::unordered_map<std::string_view, Id> families;  // %r<9> declares %r0 to %r8
  };

  Id add(uint32_t bits, uint32_t count = 1);

  std::vector<Scope> scopes_;
  std::vector<uint32_t> bits_;
  std::unordered_map<uint64_t, Id> constants_;
};

}  // namespace gpusim
