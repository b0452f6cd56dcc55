// The running state of attention, and the one rule that merges two of them.
//
// A partial result over some keys is its normalised output and its natural-log log-sum-exp (LSE).
// The empty state is (0, -inf). Kernel epilogues, split-key decode and the tree reduction all
// combine partial results with the functions here.
#pragma once

#include <cmath>

#include "kernels/tensor.hpp"

namespace ringbench {

constexpr float kEmptyLse = -__builtin_huge_valf();

struct State {
  Tensor out;            // [batch, queries, heads, value dim]
  float* lse = nullptr;  // dense [batch, heads, queries]
};

// A partial's weight relative to the heaviest one, whose LSE is `max_lse`. Empty ones weigh 0.
RINGBENCH_HOST_DEVICE inline float relative_weight(float lse, float max_lse) {
  return lse == kEmptyLse ? 0.0F : expf(lse - max_lse);
}

// The LSE of partials whose relative weights sum to `total`.
RINGBENCH_HOST_DEVICE inline float total_lse(float max_lse, float total) {
  return total == 0.0F ? kEmptyLse : max_lse + logf(total);
}

// What turns the weighted sum of partial outputs into the merged output.
RINGBENCH_HOST_DEVICE inline float normalizer(float total) {
  return total == 0.0F ? 0.0F : 1.0F / total;
}

// merged output = first * (first output) + second * (second output)
struct Merge {
  float lse;
  float first;
  float second;
};

RINGBENCH_HOST_DEVICE inline Merge merge(float first_lse, float second_lse) {
  const float max_lse = fmaxf(first_lse, second_lse);
  const float first = relative_weight(first_lse, max_lse);
  const float second = relative_weight(second_lse, max_lse);
  const float scale = normalizer(first + second);
  return {total_lse(max_lse, first + second), first * scale, second * scale};
}

}  // namespace ringbench
