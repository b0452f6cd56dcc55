// This matches old results with new ones, case by case.
#pragma once

#include "tool/problem/result_file.hpp"

namespace ringbench {

using Runs = std::vector<SavedResult>;

// These are the runs of one case. One side may have none.
struct CaseRuns {
  Runs before, after;
};

// Cases match wherever they ran and whatever their seed, and come in the order in which they first
// appear. A case that an unfinished run never tried is left out of that run.
std::vector<CaseRuns> runs_by_case(const std::vector<ResultFile>& before,
                                   const std::vector<ResultFile>& after);

}  // namespace ringbench
