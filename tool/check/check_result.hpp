// This judges the outputs of a CheckInput against the reference, by the verdict of `validate`.
// docs/check.md explains why the bounds are a little wider.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/problem/result.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {

struct CheckResult {
  CheckInput input;
  Expected expected;          // This is the reference's answer for the input's sample.
  std::vector<Check> checks;  // There is one for each of the input's outputs.

  bool passed() const { return std::ranges::all_of(checks, &Check::passed); }
};

CheckResult judge(CheckInput input, ParallelFor& parallel);

// Widens the bounds by the roundings that other people's kernels make and ours do not.
void allow_for_other_kernels(Expected& expected, const CheckInput& input);

}  // namespace ringbench
