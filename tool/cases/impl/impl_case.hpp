// The coordinator's side of one job of a user's function: it has the ranks run the case under each
// pattern of inputs, judges their results as `check` would, and times it.
#pragma once

#include "tool/cases/case_runner.hpp"
#include "tool/cases/impl/python_ranks.hpp"
#include "tool/impl/failure_kinds.hpp"

namespace ringbench {

// Runs the job and the placement that `result` holds, and fills in the rest. Whatever the function
// does is an outcome. This throws only if the run itself breaks.
void run_impl_case(Result& result, const ImplDescription& function, const CaseSettings& settings,
                   Diagnose diagnose, PythonRanks& ranks);

// Gives the result its outcome, and the status that goes with that.
void set_outcome(Result& result, Outcome outcome, std::string reason = "");

}  // namespace ringbench
