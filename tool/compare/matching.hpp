// Sets old results beside new ones, case by case.
#pragma once

#include "tool/problem/changes.hpp"

namespace ringbench {

// Cases match wherever they ran and whatever their seed. A side may hold several runs of a case.
// The result points into both lots of sources.
Changes changes_between(const std::vector<ResultFile>& before, const std::vector<ResultFile>& after,
                        double threshold);

}  // namespace ringbench
