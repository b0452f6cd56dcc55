// Why tensors failed: where they are wrong, and which theories of it survive recomputing.
#pragma once

#include "tool/verify/evidence.hpp"

namespace ringbench {

// Sentences about the checks that failed. The search for a theory gives up after `seconds`.
std::vector<std::string> diagnose(const Evidence& evidence, const std::vector<Check>& checks,
                                  double seconds, Crew& crew);

// The 16-bit dtype, if any, that holds every checked value of an fp32 case's results exactly.
std::optional<DType> hidden_dtype(const Evidence& evidence);

}  // namespace ringbench
