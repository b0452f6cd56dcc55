// Says where a tensor's wrong rows lie: which tokens and heads, and whether on certain ranks.
#pragma once

#include "tool/check/hypothesis.hpp"

namespace ringbench {

// "150 of 602 checked rows: tokens 151-300, every head; all on rank 1 ..."
std::string error_location(const FailedTensor& suspect);

}  // namespace ringbench
