// A diagnosis says why tensors failed: where they are wrong, and which hypothesis of a mistake
// reproduces them.
#pragma once

#include "tool/check/check_result.hpp"

namespace ringbench {

// Gives sentences about the checks that failed. No hypothesis is begun after `seconds`.
std::vector<std::string> diagnose(const CheckResult& result, double seconds, ParallelFor& parallel);

// The narrower dtype, if any, that holds every checked value of an fp32 case's outputs exactly.
// Such outputs were probably widened to be saved.
std::optional<DType> hidden_dtype(const CheckInput& input);

}  // namespace ringbench
