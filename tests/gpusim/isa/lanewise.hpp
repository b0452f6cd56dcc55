// Turns a function of scalars into an instruction that applies it in every lane. The function's
// parameter types say how the operands are read. It also sees the lanes that are not active, so it
// must accept any bits.
#pragma once

#include <utility>

#include "tests/gpusim/core/warp.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {

template <class Operation, class Call = decltype(&Operation::operator())>
struct Lanewise;

template <class Operation, class Result, class... Inputs>
struct Lanewise<Operation, Result (Operation::*)(Inputs...) const> {
  [[gnu::flatten]] static void run(Warp& warp, const Instruction& instruction) {
    apply(warp, instruction.operands.data(), std::index_sequence_for<Inputs...>());
  }

  template <size_t... I>
  static void apply(Warp& warp, const Slot* operands, std::index_sequence<I...>) {
    const Slot inputs[] = {operands[1 + I]...};  // copied, or each store would force a reload
    warp.set(operands[0],
             [&](int lane) { return Operation()(warp.get<Inputs>(inputs[I], lane)...); });
  }
};

// `implied` is passed to the operation after the instruction's own operands.
template <class Operation>
void define(Table& table, const std::string& pattern, Operation,
            std::optional<uint64_t> implied = {}) {
  table.add(pattern, {.run = Lanewise<Operation>::run, .outputs = 1, .implied = implied});
}

// As in ".s32".
template <class T>
std::string suffix() {
  const char* kind = std::is_floating_point_v<T> ? ".f" : std::is_signed_v<T> ? ".s" : ".u";
  return kind + std::to_string(8 * sizeof(T));
}

// For instructions that do not care about sign or type.
template <class T>
std::string any_suffix() {
  return ".{b,s,u,f}" + std::to_string(8 * sizeof(T));
}

}  // namespace gpusim
