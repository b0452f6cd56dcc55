// The power-of-two heuristic for the sequence-parallel size.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

// Below these, ring attention on GPUs is not worth setting up.
constexpr int64_t kFewestRingGpus = 2;
constexpr int64_t kShortestRingLength = 8192;

Recommendation recommend(int64_t gpu_count, int64_t max_length);

}  // namespace ringbench
