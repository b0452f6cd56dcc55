// This makes the needle pattern. Among a million random keys no single one matters, so a mask that
// is off by one goes unseen. Here a few keys are turned towards each chosen query until they carry
// nearly all of its weight: the two ends of its interval, the keys just outside it, and one on each
// rank.
#pragma once

#include "tool/verify/inputs.hpp"

namespace ringbench {

// Adds patches to q and k.
void plant_needles(const Case& c, const Plan& plan, const std::vector<RowId>& queries,
                   Inputs& inputs);

}  // namespace ringbench
