// Outputs that hold only the numbers of a narrower dtype were rounded to it at some point.
#pragma once

#include "tool/check/check_input.hpp"

namespace ringbench {

// The dtype with fewer digits than the case's, if any, that holds a scatter of the output's values
// exactly. Too few values, or only zeros, say nothing.
std::optional<DType> coarser_dtype(const CheckInput& input, TensorId tensor);

// The dtype, if any, that holds all of an fp32 case's outputs, but for those that are always fp32.
// Such outputs were probably widened to be saved.
std::optional<DType> hidden_dtype(const CheckInput& input);

}  // namespace ringbench
