// Tree attention, for decode: every rank attends to its own keys with all the queries, and two
// reductions merge the partial results. What travels does not depend on the length.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// For keys that are divided in any way.
Plan tree_plan_over(const Case& c, std::function<Shard(int)> keys);

}  // namespace ringbench
