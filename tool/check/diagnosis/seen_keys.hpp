// SeenKeys finds, from one row of the output, the interval of keys that its query saw. A key of
// little weight leaves no trace, so it also says which other intervals would do as well.
#pragma once

#include "tool/check/diagnosis/running_sums.hpp"

namespace ringbench {

class SeenKeys {
 public:
  // The failed tensor is `out`. Only the keys in `within`, which is not empty, are considered, with
  // the bias that the given mask adds to them.
  SeenKeys(const FailedTensor& failed, const RowId& query, const TokenInterval& within);

  const RowId& query() const { return query_; }
  const TokenInterval& best() const { return best_; }

  // Whether the row is zero or not finite, and so says nothing.
  bool is_blank() const { return is_blank_; }

  // Whether the best interval gives the row, but for what rounding could do.
  bool explains_row() const { return explains_row_; }

  // The squared error of the row under an interval, in units of the best one's. It is exact if the
  // two share an end, and otherwise adds what moving each end costs.
  double misfit(const TokenInterval& keys) const;

  // Whether that is within twice the best one's error.
  bool fits(const TokenInterval& keys) const { return misfit(keys) <= 4; }

 private:
  RowId query_;
  TokenInterval within_, best_;
  bool is_blank_ = false;
  bool explains_row_ = false;
  // These are the misfits if only one end moves, to each place of `within_`.
  std::vector<float> by_first_, by_last_;
};

}  // namespace ringbench
