// The ring schedule, for any way of sharding: queries stay, and key blocks pass from each rank to
// the next, no further than the last rank that needs them.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// Gives `plan` the steps of the forward pass and, if the case has one, of the backward pass.
Plan circulate(const Case& c, Plan plan);

}  // namespace ringbench
