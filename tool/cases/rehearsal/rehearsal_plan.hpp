// What a rehearsal runs in place of a case's own plan, and the smaller case that it validates.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// The same plan for a rank that has no peers. Before each step comes one more, which writes random
// numbers wherever the step's transfers would have written. They come from one more input.
Plan with_random_arrivals(const Case& c, Plan plan);

// The memory that this input adds to a rank's.
double random_arrivals_bytes(const Case& c);

// Which step of the case's own plan a step of that plan is. It is none if it only writes arrivals.
std::optional<int64_t> original_step(int64_t index);

// The same kind of attention on one rank, with as many tokens as each rank of `c` is given.
Case one_rank_share(const Case& c);

}  // namespace ringbench
