// This says how each case changed between old results and new ones, and what could not be judged.
#pragma once

#include "tool/problem/changes.hpp"

namespace ringbench {

// A side may hold several runs of a case. A slowdown of more than `threshold` (0.05 is 5%) is a
// regression if it also exceeds the noise, and is inconclusive if it does not. The result points
// into `before` and `after`, which must outlive it.
Changes changes_between(const std::vector<ResultFile>& before, const std::vector<ResultFile>& after,
                        double threshold);

}  // namespace ringbench
