// These bounds say how far rounding can take a correct kernel from the exact answer.
// bounds.cpp derives them from where kernels round, and docs/check.md says what other kernels add.
#pragma once

#include "reference/attention.hpp"
#include "tool/problem/dtypes.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

// Says where an implementation rounds, beyond its weights and its results.
struct Rounding {
  int64_t merges = 1;         // How often a running state is merged with another, in fp32.
  int64_t keys_in_a_sum = 0;  // The most keys that one call sums over.
  double exp_roundings = 0;   // The error of its exp(), in roundings of fp32.

  bool blocks_in_dtype = false;  // It adds to a gradient block by block, in the case's dtype.
  int64_t hops_in_dtype = 0;     // How often it rounds a running sum between ranks.
  bool scores_in_16_bits = false;
  // It quantises q and k before it multiplies them.
  bool scores_in_int8 = false;
  bool scores_in_e4m3 = false;

  // These two are computed in fp32, but may have been saved in 16 bits.
  DType lse_saved_as = DType::fp32;
  DType dsinks_saved_as = DType::fp32;
};

// This is the rounding of ringbench's own kernels and plans.
Rounding own_rounding(const Case& c);

// What one shard of the other side's tokens adds to a row. For `out` it is the change that
// doubling the shard's weights would start to make.
struct RowPart {
  std::vector<float> value;  // It is empty if the shard adds nothing.
  double weight = 0;         // The sum of its terms' weights.
  double squared_terms = 0;
  int64_t count = 0;
};

// The exact value of a row, and what may separate a correct result from it. Errors are norms.
struct ExpectedRow {
  std::vector<double> value;
  double size = 0;   // The row's error is quoted relative to this.
  double bound = 0;  // The row's error may not exceed this.
  // The part of the bound that is not the dtype's rounding, which is mostly fp32 arithmetic's. It
  // is relative to `size`, but absolute for an LSE.
  double noise = 0;

  // These describe the error's kinds, for the tests of many rows together.
  double bias = 0;       // The most that may lie along the row, in every row alike.
  double deviation = 0;  // The deviation, in any one direction, of the row's own error.
  double shared = 0;     // The same for an error that the rows of a head may have in common.
  double drift = 0;      // The deviation from running sums, which is spread over the elements.
  double underflow = 0;  // This much of the bound and of the bias is for weights that vanish.
  int64_t terms = 0;
  int64_t running_sums = 0;

  // Some rows have a list for each Split, with a part for each of its shards.
  std::vector<std::vector<RowPart>> parts;
};

// The relative error that an implementation can give one of a query's weights before it rounds
// them to the dtype. This is also the absolute error that it can give the query's LSE.
double weight_noise(const Case& c, const Rounding& rounding, const reference::Softmax& query);

// A row of any output but the LSE.
ExpectedRow expected_row(const Case& c, const Rounding& rounding, TensorId tensor,
                         const reference::Sum& sum, double noise);

ExpectedRow expected_lse(const Case& c, const Rounding& rounding, const reference::Softmax& query);

// The norm of a row's error. It is infinite if a value is not finite where the exact one is.
double row_error(std::span<const float> actual, const ExpectedRow& expected);

// Whether q = 0 makes every weight exactly 1, so that a 16-bit output is rounded only once.
inline bool rounds_only_the_output(const Case& c) {
  return is_narrower_than_fp32(c.dtype) && !c.alibi && !c.sinks && c.dropout == 0 && !c.layer;
}

// The share of such an output that may be misrounded. A correct kernel misrounds almost nothing.
constexpr double kMostMisrounded = 0.05;

// An error that is uniform within a bound has this share of the bound as its deviation.
constexpr double kDeviationOfBound = 0.58;

}  // namespace ringbench
