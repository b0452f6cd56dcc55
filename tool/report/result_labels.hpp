// The pieces that the summaries of `validate` and `sweep` share.
#pragma once

#include <functional>

#include "tool/problem/report.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {

using Results = std::vector<const Result*>;

Results select(const Report& report, const std::function<bool(const Result&)>& wanted);
CaseLabels labels_of(const Results& results);
CaseLabels labels_of(const Report& report);

// "AMD EPYC (avx2, 1 thread a rank)" or "4 x NVIDIA H100 (mma)"
std::string machine_text(const Report& report);

Cell verdict_cell(const Result& result);

// Why each case failed, broke or was skipped, then how many did what.
std::string outcome_text(const Report& report);

}  // namespace ringbench
