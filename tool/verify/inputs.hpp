// A case's inputs under one pattern, as functions of the global position. A rank makes only its own
// rows and the reference only those that it needs, and both get the same bits.
#pragma once

#include "kernels/attention.hpp"
#include "tool/verify/input_file.hpp"
#include "tool/verify/sample.hpp"

namespace ringbench {

// One input tensor: generated or stored, with a few rows replaced.
struct Source {
  Shape shape;
  DType dtype = DType::fp32;
  uint64_t key = 0;  // with `deviation`, what a device's Generate kernel needs
  float deviation = 0;
  RowReader stored;  // if set, in place of generated values
  std::map<RowId, std::vector<float>> patches;

  // Rounded to `dtype`.
  void read(const RowId& row, std::span<float> values) const;
  bool is_sparse() const { return !stored && deviation == 0; }
};

using Inputs = std::map<TensorId, Source>;

// With a backward pass and an incomplete sample, a generated dout is zero outside the sampled
// queries: dK and dV are then exact in linear time.
Inputs inputs_of(const Job& job, const Plan& plan, const Sample& sample, Pattern pattern);

// What a sweep times: the file or the random pattern, with a dense dout.
Pattern timed_pattern(const Job& job);
Inputs timed_inputs_of(const Job& job, const Plan& plan);

// The slope of ALiBi's paper, for any number of heads.
double alibi_slope(int64_t head, int64_t heads);

}  // namespace ringbench
