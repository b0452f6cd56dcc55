// Computes order statistics of a list of samples, which must not be empty.
#pragma once

#include <vector>

namespace ringbench {

// `share` is from 0 (the least sample) to 1 (the greatest). Between two samples it interpolates.
double quantile(std::vector<double> samples, double share);

inline double median(const std::vector<double>& samples) { return quantile(samples, 0.5); }

}  // namespace ringbench
