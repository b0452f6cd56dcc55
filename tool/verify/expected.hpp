// The reference's answer for the sampled rows of a case, with the bound on each row's error.
#pragma once

#include "tool/verify/run_reference.hpp"

namespace ringbench {

struct ExpectedRow {
  std::vector<double> value;
  double size = 0;   // what its error is quoted relative to
  double bound = 0;  // on the norm of its error
  double noise = 0;  // the part of the bound that is fp32's, relative
};

ExpectedRow expected_row(DType dtype, const reference::Sum& sum, double noise);

// By tensor name, in the order of Sample::rows_of.
using Expected = std::map<TensorId, std::vector<ExpectedRow>>;

Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs,
                     ParallelFor& parallel, const reference::TimesCounted& times_counted = {});

// The answers for the last job, which serve the next if it has the same case and inputs: the
// self-test plants several faults in each.
class RecentAnswers {
 public:
  // Valid until the next call.
  const Expected& to(const Job& job, Pattern pattern, const Sample& sample, const Inputs& inputs,
                     ParallelFor& parallel);

 private:
  Job job_;
  std::map<Pattern, Expected> by_pattern_;
};

}  // namespace ringbench
