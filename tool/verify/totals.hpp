// These are the sums and extremes of inputs and outputs that the invariants compare. Each takes one
// pass over the rows.
#pragma once

#include "tool/verify/run_reference.hpp"

namespace ringbench {

// What the inputs of one batch row and KV head come to.
struct GroupTotals {
  std::vector<float> lowest_v, highest_v;  // They have an element for each channel, and include 0.
  double largest_q = 0, largest_k = 0, largest_v = 0;  // These are norms of rows.

  // These cover the queries that see a key.
  std::vector<double> dout_sum;
  int64_t dout_rows = 0;
  double dout_norms = 0, dout_squares = 0;        // The sums of |dout| and of its square.
  double product_norms = 0, product_squares = 0;  // The sums of |q| |dout| and of its square.
};

struct InputTotals {
  std::map<HeadGroup, GroupTotals> groups;
  // The most that sinks or ALiBi can add to an LSE or take from it. It is unset under a mask that
  // may add anything.
  std::optional<double> largest_bias;
};

InputTotals input_totals(const Case& c, const Inputs& inputs, const reference::MaskRules& mask,
                         const std::vector<RowId>& nonzero_dout_rows, ParallelFor& parallel);

struct Extreme {
  float value = 0;
  int32_t token = 0;
};

// What some rows of one output come to, in one batch row and head.
struct HeadTotals {
  int64_t batch = 0;
  int64_t head = 0;
  std::vector<Extreme> lowest, highest;  // out and lse have one for each channel, from 0.
  Extreme largest;          // A gradient's largest norm. That of dq is relative to its dout's.
  std::vector<double> sum;  // It is kept for dk and dv.
  double squares = 0;
  double product = 0,
         product_squares = 0;  // The sum of q . dq or k . dk, and of its terms' squares.
};

// Adds up the finite rows of one output.
class TotalsScan {
 public:
  TotalsScan(TensorId tensor, const Inputs& inputs) : tensor_(tensor), inputs_(inputs) {}

  // Only one copy of a token counts in the sums.
  void add(const RowId& row, std::span<const float> values, bool is_first_copy = true);
  std::vector<HeadTotals> finish();

 private:
  void add_gradient(HeadTotals& totals, const RowId& row, std::span<const float> values,
                    bool is_first_copy);
  std::span<const float> input_row(TensorId tensor, const RowId& row);

  TensorId tensor_;
  const Inputs& inputs_;
  std::map<std::pair<int64_t, int64_t>, HeadTotals> by_head_;
  std::vector<float> input_;
};

// Each rank's totals of each output.
using OutputTotals = std::map<TensorId, std::vector<std::vector<HeadTotals>>>;

}  // namespace ringbench
