// This computes what a case should give: the reference's answer for each sampled row, and the bound
// on that row's error.
#pragma once

#include "tool/verify/run_reference.hpp"

namespace ringbench {

struct ExpectedRow {
  std::vector<double> value;
  double size = 0;   // The row's error is quoted relative to this.
  double bound = 0;  // The norm of the row's error may not exceed this.
  // The part of the bound that is not the dtype's rounding, which is mostly fp32 arithmetic's. It
  // is relative to `size`, but absolute for an LSE.
  double noise = 0;
};

ExpectedRow expected_row(DType dtype, const reference::Sum& sum, double noise);

// Each tensor's rows are in the order of Sample::rows_of.
using Expected = std::map<TensorId, std::vector<ExpectedRow>>;

// If `times_counted` is set, it replaces the case's mask.
Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs,
                     ParallelFor& parallel, const reference::TimesCounted& times_counted = {});

// Keeps the answers for the last job, and reuses them if the next has the same case and inputs.
// The self-test gains from this, because it plants several faults in each case.
class ExpectedCache {
 public:
  // The reference that this returns is valid until the next call.
  const Expected& get(const Job& job, Pattern pattern, const Sample& sample, const Inputs& inputs,
                      ParallelFor& parallel);

 private:
  Job job_;
  std::map<Pattern, Expected> by_pattern_;
};

}  // namespace ringbench
