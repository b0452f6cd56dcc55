// Some things hold for every row, and take only linear time to check. They judge the rows that the
// sample leaves out. docs/validation.md lists them.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/verify/bounds.hpp"
#include "tool/verify/totals.hpp"

namespace ringbench {

// The layer has none, because its attention's own tensors are not seen.
bool needs_invariants(const Case& c, const Sample& sample);

struct BrokenInvariant {
  TensorId tensor = TensorId::unknown;
  TensorId or_else = TensorId::unknown;  // The fault may lie with this tensor instead.
  std::string words;
  Worst worst;  // It is the row to blame or, for a sum, the largest row.
};

std::vector<BrokenInvariant> broken_invariants(const Case& c, const Rounding& rounding,
                                               const InputTotals& inputs,
                                               const OutputTotals& outputs);

}  // namespace ringbench
