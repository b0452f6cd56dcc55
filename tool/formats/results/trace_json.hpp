// A timeline in the Trace Event format, which Perfetto opens.
#pragma once

#include "tool/problem/result.hpp"

namespace ringbench {

// A process for each rank of each traced result, with a compute and a transfer thread. The results
// follow one another in time; `names` has one name for each.
std::string trace_json(const std::vector<Result>& results, const std::vector<std::string>& names);

}  // namespace ringbench
