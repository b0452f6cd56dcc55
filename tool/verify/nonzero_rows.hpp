// This finds the queries whose dout is not zero, since only those add to the gradients.
#pragma once

#include "reference/mask.hpp"
#include "tool/base/parallel_for.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// The rows of an input that are real under `mask`, and not all zeros. They are sorted.
std::vector<RowId> nonzero_query_rows(const InputTensor& input, const reference::MaskRules& mask,
                                      ParallelFor& parallel);

}  // namespace ringbench
