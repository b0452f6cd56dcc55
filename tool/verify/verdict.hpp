// This gives the verdict on one tensor, from allclose and from each row's error against its bound.
// docs/validation.md lists what a pass needs.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/verify/expected.hpp"
#include "tool/verify/observed.hpp"

namespace ringbench {

struct Comparison {
  const Job& job;
  Pattern pattern;
  const Sample& sample;
  const Expected& expected;
  int copies = 1;  // This many ranks must report each row.
};

// `by_rank` holds each rank's report of the same tensor.
Check compare(const Comparison& comparison, const std::vector<const Observed*>& by_rank);

// An example is "out (needle): ...; worst at batch row 0, token 5, head 2, element 3, on rank 1:
// 0.1 against the reference's 0.2".
std::string describe_failure(const Check& check);

}  // namespace ringbench
