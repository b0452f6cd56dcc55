// This sets the timings of a sweep side by side, to find speedups and the fastest way to run each
// problem. Two cases are of one problem if they differ only in algorithm or function, ranks and
// Ulysses size.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

ModelPhase phase_of(const Case& c);

// Sets each timing's speedup and efficiency, against the same algorithm or function, and the same
// problem, on one rank. The naive baseline is instead set against the first other algorithm that
// was timed on one rank.
void add_speedups(std::vector<Result>& results);

// The indices of the one-rank results against which some case's efficiency is above its ceiling.
std::vector<size_t> doubtful_baselines(const std::vector<Result>& results);

// Returns a recommendation for each problem and phase. A timing is never the best if its ranks
// shared cores or GPUs, were rehearsed, or passed GPU tensors through the host's memory.
std::vector<Recommendation> recommend_from(const std::vector<Result>& results, int64_t gpu_count);

// Keeps the results whose times may replace the cost model's. Those that remain are all from one
// kind of device, which is that of the first.
std::vector<Result> usable_measurements(std::vector<Result> results);

}  // namespace ringbench
