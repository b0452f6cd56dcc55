// What a plan asks of the machine, counted from its steps without running them.
#pragma once

#include <map>

#include "tool/plan/plan.hpp"

namespace ringbench {

// The bytes of each buffer that a rank names.
std::map<Buffer, int64_t> buffers_of(const Plan& plan, int rank);

// A rank's buffers, its interval tables and the naive baseline's scores, in bytes. Kernel scratch
// is left out. A double, because a case may ask for more than 64 bits can count.
double memory_of(const Case& c, const Plan& plan, int rank);

// Visible pairs that a rank computes, for one head.
int64_t pairs_of(const Plan& plan, int rank);

// The mean rank's work over the busiest rank's: no run of the plan is more efficient than this.
double efficiency_ceiling(const Plan& plan);

// 2 * (head dim + value dim) for each visible pair and head, times 3.5 with a backward pass. The
// layer adds its two projections, twice with a backward pass (which has no weight gradients).
double flops_of(const Case& c);

// The keys and values that some query sees, each counted once.
double visible_kv_bytes(const Case& c);

}  // namespace ringbench
