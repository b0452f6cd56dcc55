// Counter-based randomness: a value is a function of a key and a global index, so it does not
// depend on who computes it. Integer arithmetic and one multiplication keep every device bit-exact.
#pragma once

#include "kernels/portable.hpp"

namespace ringbench {

// A new key from a key and a counter (SplitMix64's output function).
RINGBENCH_HOST_DEVICE constexpr uint64_t derive(uint64_t key, int64_t counter) {
  uint64_t x = key + (static_cast<uint64_t>(counter) + 1) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

RINGBENCH_HOST_DEVICE constexpr uint64_t row_key(uint64_t key, int64_t batch, int64_t position,
                                                 int64_t head) {
  return derive(derive(derive(key, batch), head), position);
}

// Element `index` of a row: a sum of four uniform variables, so bell-shaped, with mean 0, the given
// standard deviation and no value beyond 3.5 deviations.
RINGBENCH_HOST_DEVICE inline float random_element(uint64_t row, int64_t index, float deviation) {
  constexpr float kUnitDeviation = 1.0F / 37837.2F;  // 65536 / sqrt(3)
  const uint64_t bits = derive(row, index);
  const uint32_t pairs = static_cast<uint32_t>(bits & 0xffffU) + static_cast<uint32_t>(bits >> 48);
  const auto middle = static_cast<uint32_t>(bits >> 16);
  const auto sum = static_cast<int32_t>(pairs + (middle & 0xffffU) + (middle >> 16));
  return static_cast<float>(sum - 2 * 65535) * (deviation * kUnitDeviation);
}

// Dropout keeps a (query, key) pair when its 32 bits are at least `threshold`. `query` is the low
// half of the query's row_key; 32-bit arithmetic per pair suits both SIMD lanes and GPUs.
constexpr uint32_t kDropoutMultipliers[3] = {0x9e3779b1U, 0x7feb352dU, 0x846ca68bU};

RINGBENCH_HOST_DEVICE constexpr bool dropout_keeps(uint32_t query, int32_t key_position,
                                                   uint32_t threshold) {
  constexpr uint32_t kSpread = kDropoutMultipliers[0];
  constexpr uint32_t kFirst = kDropoutMultipliers[1];
  constexpr uint32_t kSecond = kDropoutMultipliers[2];
  uint32_t x = query ^ (static_cast<uint32_t>(key_position) * kSpread);
  x = (x ^ (x >> 16)) * kFirst;
  x = (x ^ (x >> 15)) * kSecond;
  return x >= threshold;
}

}  // namespace ringbench
