// A Trial tests a hypothesis against the files. A wrong name is worse than none, so it must explain
// the error down to rounding.
#pragma once

#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {

// These two recompute only a few rows. Most hypotheses fail the first, and most of the rest the
// second.
bool fits_worst_rows(const Hypothesis& hypothesis, const FailedTensor& failed);
bool fits_a_few_rows(const Hypothesis& hypothesis, const FailedTensor& failed);

// This tests the whole sample. It keeps what it recomputes, for the next tensor.
class Trial {
 public:
  explicit Trial(const Hypothesis& hypothesis) : hypothesis_(&hypothesis) {}

  const Hypothesis& hypothesis() const { return *hypothesis_; }

  // The sum of the rows' misfits, if the hypothesis explains the tensor. The tensor must then pass
  // the whole verdict, and its wrong rows be much closer than before and as close as rounding is.
  std::optional<double> misfit(const FailedTensor& failed);

 private:
  const Hypothesis* hypothesis_;
  Expected predicted_;
};

}  // namespace ringbench
