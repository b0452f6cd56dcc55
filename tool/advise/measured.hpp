// What a sweep's timings say when they are put side by side.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

ModelPhase phase_of(const Case& c);

// Against the same algorithm on one rank or, for the baseline, against the first that has a time.
void add_speedups(std::vector<Result>& results);

// One for each set of cases that differ only in algorithm and ranks; decode has sets of its own.
// Timings of ranks that shared cores or GPUs are never the best.
std::vector<Recommendation> recommend_from(const std::vector<Result>& results, int64_t gpu_count);

// The timed cases that may stand for their algorithm and size, all on the same kind of device.
std::vector<Result> trustworthy(std::vector<Result> results);

}  // namespace ringbench
