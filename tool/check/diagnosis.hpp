// Why tensors failed: where they are wrong, and which theories of it survive recomputing.
#pragma once

#include "tool/check/check_input.hpp"

namespace ringbench {

// Sentences about the checks that failed. The search for a theory gives up after `seconds`.
std::vector<std::string> diagnose(const CheckInput& input, const std::vector<Check>& checks,
                                  double seconds, ParallelFor& parallel);

// The 16-bit dtype, if any, that holds every checked value of an fp32 case's results exactly.
std::optional<DType> hidden_dtype(const CheckInput& input);

}  // namespace ringbench
