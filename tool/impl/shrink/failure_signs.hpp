// The signs of a failure are what is compared to tell whether two cases fail in the same way.
#pragma once

#include <set>

#include "tool/problem/result.hpp"

namespace ringbench {

struct FailureSigns {
  Outcome outcome = Outcome::right;
  double share_of_bound = 0;  // The largest of any tensor's.
  double row_error = 0;       // The largest of any wrong tensor's.
  // The wrong tensors, and whether an input was changed. A failure with neither has its symptom,
  // such as the exception and its place. A wrong `out` stands for the LSE and the gradients of
  // its case, which follow from it. A slightly wrong LSE stands for the errors of its own size.
  std::set<std::string> names;

  // Those of `other`'s signs that these do not account for.
  FailureSigns unexplained_in(FailureSigns other) const;

  // Whether these errors are gross, while `other`'s are only loose rounding. Such errors have two
  // causes, even if they are in the same tensor.
  bool is_far_worse_than(const FailureSigns& other) const;

  bool explains(const FailureSigns& other) const;
  bool overlaps(const FailureSigns& other) const;
};

// It has no names if the result is not a failure.
FailureSigns failure_signs(const Result& result);

}  // namespace ringbench
