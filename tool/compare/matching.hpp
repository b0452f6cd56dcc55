// This matches old results with new ones, case by case, and says how each case changed.
#pragma once

#include "tool/problem/changes.hpp"

namespace ringbench {

// Cases match wherever they ran and whatever their seed, and a side may hold several runs of a
// case. A slowdown beyond the noise is a regression if it also exceeds `threshold` (0.05 is 5%).
// The result points into `before` and `after`, which must outlive it.
Changes changes_between(const std::vector<ResultFile>& before, const std::vector<ResultFile>& after,
                        double threshold);

}  // namespace ringbench
