// These bounds say how far rounding can take a correct kernel from the exact answer.
// docs/validation.md derives them, and none is fitted to a result.
#pragma once

#include "reference/attention.hpp"
#include "tool/problem/case.hpp"
#include "tool/problem/dtypes.hpp"

namespace ringbench {

// The relative error that fp32 arithmetic can give one of a query's weights. This is also the
// absolute error that it can give the query's LSE.
double fp32_noise(const Case& c, const reference::Query& query);

// The largest norm that a row's error may have.
double row_bound(DType dtype, const reference::Sum& row, double noise);

// A row's error is quoted relative to this size. It is the row's norm, or that of its terms if they
// nearly cancel.
double row_size(const reference::Sum& row);

// Whether q = 0 makes every weight exactly 1, so that a 16-bit output is rounded only once.
inline bool rounds_only_the_output(const Case& c) {
  return is_narrower_than_fp32(c.dtype) && !c.alibi && !c.sinks && c.dropout == 0 && !c.layer;
}

// The share of such an output that may be misrounded. A correct kernel misrounds almost nothing.
constexpr double kMostMisrounded = 0.05;

}  // namespace ringbench
