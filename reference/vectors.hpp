// The little linear algebra that the reference needs.
#pragma once

#include <cmath>
#include <span>

namespace ringbench::reference {

inline double square(double x) { return x * x; }

// Several sums side by side, so that no addition waits for the one before it.
inline double dot(std::span<const double> a, std::span<const double> b) {
  double sums[8] = {};
  size_t i = 0;
  for (; i + 8 <= a.size(); i += 8) {
#pragma GCC unroll 8
    for (size_t j = 0; j < 8; ++j) sums[j] += a[i + j] * b[i + j];
  }
  double sum =
      ((sums[0] + sums[2]) + (sums[4] + sums[6])) + ((sums[1] + sums[3]) + (sums[5] + sums[7]));
  for (; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double norm(std::span<const double> a) { return std::sqrt(dot(a, a)); }

// sum += weight * term
inline void add(std::span<double> sum, double weight, std::span<const double> term) {
#pragma omp simd simdlen(8)
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * term[i];
}

}  // namespace ringbench::reference
