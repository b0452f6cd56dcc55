// This chooses the rows that `check` compares with the reference. A sample is kept, for the tests
// of many rows together and for a diagnosis. Any further rows are compared and then forgotten.
#pragma once

#include "tool/check/reference_cost.hpp"

namespace ringbench {

// Rows that the reference goes through in one way.
struct Stage {
  ReferencePass pass = ReferencePass::outputs;
  std::vector<RowId> rows;  // Those of a batch row and KV head lie together.
};

struct RowChoice {
  Sample sample;
  std::array<Stage, 2> stages;  // These are further queries, and then further keys.
};

RowChoice choose_rows(const CheckInput& input, const Survey& survey, const ReferenceCost& cost);

}  // namespace ringbench
