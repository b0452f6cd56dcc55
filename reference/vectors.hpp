// The little linear algebra that the reference needs.
#pragma once

#include <cmath>
#include <span>

namespace ringbench::reference {

inline double square(double x) { return x * x; }

double dot(std::span<const double> a, std::span<const double> b);

inline double norm(std::span<const double> a) { return std::sqrt(dot(a, a)); }

// sum += weight * term
void add(std::span<double> sum, double weight, std::span<const double> term);

}  // namespace ringbench::reference
