// Judges one run of a function: its results as `check` would, and what it did to its inputs.
#pragma once

#include "tool/check/judgement.hpp"
#include "tool/impl/failure_kinds.hpp"
#include "tool/impl/rank_outputs.hpp"

namespace ringbench {

struct ImplVerdict {
  Outcome outcome = Outcome::right;  // It is unsupported if the results cannot be judged.
  std::string reason;
  std::string symptom;
  bool changed_inputs = false;
  ProblemId problem;          // The first that is wrong, or else the first.
  std::vector<Check> checks;  // The worst of a tensor's checks stands for all the problems.
  std::vector<std::string> notes;
  std::vector<std::string> diagnosis;
};

ImplVerdict judge_run(const ImplRun& run, Diagnose diagnose, ParallelFor& parallel);

}  // namespace ringbench
