// A RowComparer holds rows of one tensor to their bounds and to allclose, one at a time, and sums
// up their errors in a Check.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/verify/bounds.hpp"

namespace ringbench {

class RowComparer {
 public:
  RowComparer(const Job& job, Pattern pattern, TensorId tensor);

  // The default atol depends on the size of the rows, so it must see them before they are added.
  void expect(const std::vector<ExpectedRow>& rows);

  // Returns the row's error over its bound.
  double add(int rank, const RowId& id, const ExpectedRow& row, std::span<const float> actual);

  // This leaves `passed` and the counts of rows to the caller.
  Check finish();

 private:
  double share_of_tolerance(double error, double expected) const;

  const Job& job_;
  DType dtype_;
  Check check_;
  bool counts_misrounded_;
  int64_t elements_ = 0;
  int64_t misrounded_ = 0;
  double squared_errors_ = 0, squared_roundings_ = 0;
  double largest_share_ = 1;  // This is the share_of_tolerance of `least_close_`.
  Worst least_close_;
};

}  // namespace ringbench
