#include "reference/vectors.hpp"

// Most of the reference's time is spent here, so GCC also compiles these for processors with FMA.
#if defined(__x86_64__) && !defined(__clang__)
#define RINGBENCH_ALSO_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define RINGBENCH_ALSO_WITH_FMA
#endif

namespace ringbench::reference {

// Several sums run side by side, so that no addition waits for the one before it.
RINGBENCH_ALSO_WITH_FMA double dot(std::span<const double> a, std::span<const double> b) {
  double sums[16] = {};
  size_t i = 0;
  for (; i + 16 <= a.size(); i += 16) {
#pragma GCC unroll 16
    for (size_t j = 0; j < 16; ++j) sums[j] += a[i + j] * b[i + j];
  }
  double four[4];
#pragma GCC unroll 4
  for (size_t j = 0; j < 4; ++j) four[j] = (sums[j] + sums[j + 4]) + (sums[j + 8] + sums[j + 12]);
  double sum = (four[0] + four[2]) + (four[1] + four[3]);
  for (; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

RINGBENCH_ALSO_WITH_FMA void add(std::span<double> sum, double weight,
                                 std::span<const double> term) {
#pragma omp simd simdlen(8)
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * term[i];
}

}  // namespace ringbench::reference
