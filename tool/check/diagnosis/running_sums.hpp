// RunningSums holds the terms of one row, added up in some order of the other side's tokens. The
// part that any interval adds is then one subtraction, so the interval that explains a wrong row
// can be searched for.
#pragma once

#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {

// The places [first, last), in the order of the sums.
struct TokenInterval {
  int64_t first = 0;
  int64_t last = 0;
};

class RunningSums {
 public:
  // The row is the sample's `index`-th of the failed tensor, which is out or a gradient. `place_of`
  // orders the other side's tokens.
  RunningSums(const FailedTensor& failed, size_t index, const reference::Mask& mask,
              const std::function<int64_t(int64_t token)>& place_of);

  // The row is these columns of any query's output, and the mask reaches only `keys`. The places
  // count from the first of those.
  RunningSums(const FailedTensor& failed, const RowId& query, std::vector<float> columns,
              const reference::Mask& mask, const TokenInterval& keys);

  // The interval that, counted `times` times, brings the row closest to the file's.
  TokenInterval miscounted(int times) const;

  // The interval that does so if it is all that the query sees. `likely` is a place to start from,
  // and so are short intervals around `position`.
  TokenInterval seen(const TokenInterval& likely, int64_t position) const;

  // The squared error of the row if that is so. It is infinite if the interval adds nothing.
  double misfit_if_seen(const TokenInterval& places) const;

 private:
  // The row counts the interval `inside` times, and all else `outside` times.
  struct Counts {
    double inside = 1;
    double outside = 1;
  };
  class Search;

  void add_terms(const FailedTensor& failed, const RowId& row, const reference::Mask& mask,
                 const std::function<int64_t(int64_t token)>& place_of);
  double misfit(int64_t first, int64_t last, const Counts& counts) const;

  std::vector<float> actual_;
  bool is_normalised_;  // This holds for out, whose weights sum to 1.
  int64_t length_;
  int64_t step_ = 1;   // The sums are kept at every so many places, which bounds their memory.
  int64_t steps_ = 0;  // There is a sum before each step, and one after the last.
  std::vector<double> sums_, weights_;
  double sink_weight_ = 0;
};

}  // namespace ringbench
