// Describes a list of cases briefly: what they share is said once, and what differs is a column.
#pragma once

#include "tool/problem/case.hpp"
#include "tool/report/document/table.hpp"

namespace ringbench {

struct CaseField;

class CaseLabels {
 public:
  explicit CaseLabels(const std::vector<const Case*>& cases);

  // What all the cases have in common, such as "8 heads, head dim 128, bf16, causal".
  const std::string& shared() const { return shared_; }

  // A case's row in a table has its algorithm and ranks, and then its problem_cells.
  std::vector<Cell> cells(const Case& c) const;

  // These are the tokens, and each field in which the cases differ.
  std::vector<Cell> problem_cells(const Case& c) const;

  // A name such as "striped, 2 ranks, 8k tokens", with whatever else tells the case from the
  // others.
  std::string name(const Case& c) const;

 private:
  std::vector<const CaseField*> differing_;  // The fields whose labels are not all the same.
  std::string shared_;
};

}  // namespace ringbench
