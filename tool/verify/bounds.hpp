// How far from the exact answer rounding can take a correct kernel. docs/validation.md derives
// these; none is fitted to a result.
#pragma once

#include "reference/attention.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

// Half the gap between neighbouring values, relative to the smaller.
constexpr double unit_roundoff(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::fp16 ? 0x1p-11 : 0x1p-24;
}

// What fp32 arithmetic can do to one of a query's weights, relatively, and so to its LSE,
// absolutely.
double fp32_noise(const Case& c, const reference::Query& query);

// The limit on the norm of a row's error.
double row_bound(DType dtype, const reference::Sum& row, double noise);

// What a row's error is quoted relative to: its norm, or its terms' where those nearly cancel.
double row_size(const reference::Sum& row);

// allclose's atol and rtol for values of ordinary size: five roundings, and 1e-4 in fp32.
constexpr double default_tolerance(DType dtype) {
  return dtype == DType::bf16 ? 2e-2 : dtype == DType::fp16 ? 2.5e-3 : 1e-4;
}

// Whether q = 0 makes every weight exactly 1, so that a 16-bit output is rounded only once.
inline bool rounds_only_the_output(const Case& c) {
  return c.dtype != DType::fp32 && !c.alibi && !c.sinks && c.dropout == 0 && !c.layer;
}

// A correct kernel then misrounds next to nothing.
constexpr double kMostMisrounded = 0.05;

}  // namespace ringbench
