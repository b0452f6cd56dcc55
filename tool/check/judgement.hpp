// This is all that `check` does once the files have been read: it judges the outputs, and says why
// any that fail are wrong.
#pragma once

#include "tool/base/parallel_for.hpp"
#include "tool/check/check_input.hpp"
#include "tool/problem/result.hpp"

namespace ringbench {

struct Judgement {
  std::vector<Check> checks;  // There is one for each output.
  std::vector<std::string> notes;
  std::vector<std::string> diagnosis;
  bool is_unexplained = false;  // The diagnosis found no cause for a tensor.

  bool passed() const { return std::ranges::all_of(checks, &Check::passed); }
};

// It is told now and then how far a long comparison has come, from 0 to 1.
using ShowProgress = std::function<void(double share)>;

// `parts` has one input, or under --shards partial one for each rank. This refuses outputs that
// would pass without having been judged. A failure is not diagnosed if `diagnosis_seconds` is 0.
Judgement judge(const std::vector<CheckInput>& parts, double diagnosis_seconds,
                ParallelFor& parallel, const ShowProgress& show_progress = {});

// Adds a check to a list that has one for each tensor. The worst of a tensor's stands for all.
void merge_check(std::vector<Check>& checks, Check check);

// Says which flags have changed the verdict's tolerance, if any has.
std::vector<std::string> tolerance_notes(const Checking& checking);

}  // namespace ringbench
