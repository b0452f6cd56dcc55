// Some things hold for every row, and take only linear time to check. They judge the rows that the
// sample leaves out. Each allows for the worst rounding that the inputs of its batch row and KV
// head could give, so they find only gross errors.
//
// - Each channel of the output lies between the extremes of that channel of V and 0.
// - The LSE is no larger than the largest q and k allow. This is not tested under a dense mask.
// - No row of dq, dk or dv is larger than its inputs allow, and dq is zero where dout is.
// - Without dropout or sinks, dv sums to the sum of dout over the queries that see a key.
// - Without those, the sums of q . dq and of k . dk agree. Without a soft cap too, dk sums to zero.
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
