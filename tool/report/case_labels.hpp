// Describes a list of cases briefly: what they share is said once, and what differs is a column.
#pragma once

#include "tool/problem/case.hpp"
#include "tool/report/document/table.hpp"

namespace ringbench {

class CaseLabels {
 public:
  explicit CaseLabels(const std::vector<const Case*>& cases);

  // "8 heads, head dim 128, bf16, causal"
  const std::string& shared() const { return shared_; }

  // Algorithm, ranks and tokens, then problem_cells.
  std::vector<Cell> cells(const Case& c) const;
  std::vector<Cell> problem_cells(const Case& c) const;

  // "striped, 2 ranks, 8k tokens", and whatever else tells it from the others.
  std::string name(const Case& c) const;

 private:
  std::vector<bool> differs_;
  std::string shared_;
};

}  // namespace ringbench
