// This finds what differed between the old runs and the new ones, apart from the code.
#pragma once

#include "tool/problem/changes.hpp"

namespace ringbench {

// Returns a warning for each machine, kernel, transport, library or variable that differs, with its
// values in the first case where it does.
std::vector<std::string> warnings_of_conditions(const std::vector<Change>& changes);

}  // namespace ringbench
