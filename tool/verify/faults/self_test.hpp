// The jobs of `validate --self-test`.
#pragma once

#include "tool/problem/job.hpp"

namespace ringbench {

// Above this length the ranks compute only the rows that are checked.
constexpr int64_t kLongestWholeSelfTest = 32768;

// Every fault in a case that shows it, each case first without a fault, as a control. Each base
// gives ranks, length, head dim, dtype, seed and way of checking.
std::vector<Job> self_test_jobs(const std::vector<Job>& bases);

}  // namespace ringbench
