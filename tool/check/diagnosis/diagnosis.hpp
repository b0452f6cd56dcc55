// A diagnosis says why tensors failed: where they are wrong, and which hypothesis of a mistake
// reproduces them.
#pragma once

#include "tool/check/check_result.hpp"

namespace ringbench {

struct Diagnosis {
  std::vector<std::string> sentences;  // They are about the checks that failed.
  bool has_unknown_mistake = false;
  bool matches_all = false;  // A hypothesis matches each tensor that has wrong rows.
};

// No hypothesis is begun after `seconds`.
Diagnosis diagnose(const CheckResult& result, double seconds, ParallelFor& parallel);

}  // namespace ringbench
