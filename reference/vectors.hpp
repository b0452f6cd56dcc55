// The little linear algebra that the reference needs.
#pragma once

#include <cmath>
#include <span>

namespace ringbench::reference {

inline double square(double x) { return x * x; }

inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double norm(std::span<const double> a) { return std::sqrt(dot(a, a)); }

// sum += weight * term
inline void add(std::span<double> sum, double weight, std::span<const double> term) {
#pragma omp simd
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * term[i];
}

}  // namespace ringbench::reference
