// This says how long the reference will take for some rows of a CheckInput.
#pragma once

#include "tool/check/survey.hpp"

namespace ringbench {

enum class ReferencePass { outputs, outputs_and_dq, keys };

// Estimates the reference's time on one core. It is the same on every machine, so that the choice
// of rows is too.
class ReferenceCost {
 public:
  ReferenceCost(const CheckInput& input, const Survey& survey);

  double seconds(ReferencePass pass, const RowId& row) const;
  double seconds(ReferencePass pass, std::span<const RowId> rows) const;

 private:
  const Case& c_;
  const Survey& survey_;
  double visible_share_ = 1;     // This share of the keys within a query's reach is seen.
  double queries_of_a_key_ = 0;  // On average, this many queries with a dout reach a key.
};

}  // namespace ringbench
