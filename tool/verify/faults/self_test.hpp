// This makes the jobs of `validate --self-test`.
#pragma once

#include "tool/problem/job.hpp"

namespace ringbench {

// Above this length the ranks compute only the rows that are checked.
constexpr int64_t kLongestWholeSelfTest = 32768;

// Plants every fault in a case that shows it. Each case runs first without a fault, as a control.
// A base gives the ranks, length, head dim, dtype, seed and way of checking.
std::vector<Job> self_test_jobs(const std::vector<Job>& bases);

}  // namespace ringbench
