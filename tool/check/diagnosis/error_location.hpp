// This says where a tensor's wrong rows lie: in which tokens and heads, and on which ranks.
#pragma once

#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {

// An example is "150 of 602 checked rows: tokens 151-300, every head; they are all on rank 1 ...".
std::string error_location(const FailedTensor& failed);

// Says so if the wrong rows begin where an offset of 32 bits would wrap.
std::optional<std::string> location_past_32_bits(const FailedTensor& failed);

}  // namespace ringbench
