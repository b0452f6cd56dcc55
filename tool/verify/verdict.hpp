// The verdict on one tensor: allclose, and each row's error against its bound.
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
  int copies = 1;  // how many ranks must report each row
};

// `by_rank` holds each rank's report of the same tensor.
Check compare(const Comparison& comparison, const std::vector<const Observed*>& by_rank);

// "out (needle): ... at token 5, head 2, on rank 1: 0.1 against 0.2"
std::string describe_failure(const Check& check);

}  // namespace ringbench
