// This computes what one of ringbench's own runs should give: the reference's answer for each
// sampled row, and what the inputs say about all the other rows.
#pragma once

#include "tool/verify/invariants.hpp"
#include "tool/verify/oracle.hpp"

namespace ringbench {

Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs,
                     ParallelFor& parallel, const Splits& splits = {});

struct Expectation {
  Expected rows;
  InputTotals totals;  // It is empty if the sample has every row.
};

// Keeps the answers for the last job, and reuses them if the next has the same case and inputs.
// The self-test gains from this, because it plants several faults in each case.
class ExpectedCache {
 public:
  // The reference that this returns is valid until the next call.
  const Expectation& get(const Job& job, Pattern pattern, const Sample& sample,
                         const Inputs& inputs, const Splits& splits, ParallelFor& parallel);

 private:
  Job job_;
  std::map<Pattern, Expectation> by_pattern_;
};

}  // namespace ringbench
