// Tells each kind of failure of a user's function once, however many cases have it.
#pragma once

#include "tool/report/functions/function_run.hpp"

namespace ringbench {

// Each has the first such case's reason, its diagnosis or tracebacks, and the smallest case.
std::vector<Callout> callouts_by_kind(const FunctionRun& run);

// How supports(case) would decline the features that fail. There is none if the function also fails
// in what every function must do, or if nothing was right.
std::optional<Callout> supports_hint(const FunctionRun& run);

}  // namespace ringbench
