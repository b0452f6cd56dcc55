// Correct implementations differ in a few conventions that change their results by more than
// rounding. Each is exact attention of slightly other inputs, so none widens a bound.
#pragma once

#include "tool/check/check_result.hpp"

namespace ringbench {

struct Convention {
  std::string note;  // It tells the user which one was found.
  CheckInput input;
};

// The result is set if the outputs show that padded queries attend to the real keys, and their dout
// is not zero. They then add to dk and dv.
std::optional<Convention> attending_padding(const CheckResult& surveyed, ParallelFor& parallel);

// The result is set if the outputs show that a float mask has not hidden the keys of a query that
// should see none, and such a query has a dout. It then adds to dk and dv.
std::optional<Convention> attending_without_keys(const CheckResult& failed, ParallelFor& parallel);

// These are the ways to round fp8 keys and values once their scales have been applied.
std::vector<Convention> dequantising_conventions(const CheckInput& input);

// The result is set if one of those, or rounding q or k after the scores' scale has been applied,
// brings a failed result's outputs closer.
std::optional<Convention> scaling_before_rounding(const CheckResult& failed, ParallelFor& parallel);

}  // namespace ringbench
