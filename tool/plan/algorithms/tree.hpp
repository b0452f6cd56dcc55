// Tree attention, for decode: every rank attends to its own keys with all the queries, and two
// reductions merge the partial results. What travels does not depend on the length.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// These two are shared with dcp. In the plan, which has no steps yet, each rank attends to its own
// keys with all the queries. The call does that for one rank, and writes to its outputs.
Plan decode_plan_over(const Case& c, std::function<Shard(int)> keys);
op::Attend decode_call(const Case& c, const Tensors& t, int rank);

// Makes the plan for keys that the caller has divided among the ranks, in any way.
Plan tree_plan_over(const Case& c, std::function<Shard(int)> keys);

}  // namespace ringbench
