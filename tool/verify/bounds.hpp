// How far from the exact answer rounding can take a correct kernel. docs/validation.md derives
// these; none is fitted to a result.
#pragma once

#include "reference/attention.hpp"
#include "tool/problem/case.hpp"
#include "tool/problem/dtypes.hpp"

namespace ringbench {

// What fp32 arithmetic can do to one of a query's weights, relatively, and so to its LSE,
// absolutely.
double fp32_noise(const Case& c, const reference::Query& query);

// The limit on the norm of a row's error.
double row_bound(DType dtype, const reference::Sum& row, double noise);

// What a row's error is quoted relative to: its norm, or its terms' where those nearly cancel.
double row_size(const reference::Sum& row);

// Whether q = 0 makes every weight exactly 1, so that a 16-bit output is rounded only once.
inline bool rounds_only_the_output(const Case& c) {
  return c.dtype != DType::fp32 && !c.alibi && !c.sinks && c.dropout == 0 && !c.layer;
}

// A correct kernel then misrounds next to nothing.
constexpr double kMostMisrounded = 0.05;

}  // namespace ringbench
