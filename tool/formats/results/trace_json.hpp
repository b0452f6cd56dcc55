// Writes a timeline in the Trace Event format, which Perfetto opens.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

// Each rank of each traced result is shown as a process with a compute and a transfer thread. The
// results follow one another in time, and `names` has one name for each.
std::string trace_json(const std::vector<Result>& results, const std::vector<std::string>& names);

}  // namespace ringbench
