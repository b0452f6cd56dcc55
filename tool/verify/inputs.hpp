// This gives a case's inputs under one pattern, as functions of the global position. A rank makes
// only its own rows and the reference only those that it needs, and both get the same bits.
//
// So no process holds a whole sequence, unless it is saved, the algorithm gathers it, or the layer
// or a user's function is being checked.
#pragma once

#include <map>

#include "kernels/attention.hpp"
#include "tool/verify/rows.hpp"
#include "tool/verify/sample.hpp"

namespace ringbench {

// An input tensor is either random or read by `stored`, and may have a few rows replaced.
struct InputTensor {
  Shape shape;
  DType dtype = DType::fp32;
  // These two decide the random values. A device's Generate kernel takes them too.
  uint64_t key = 0;
  float deviation = 0;
  RowReader stored;                             // If it is set, no value is random.
  std::map<RowId, std::vector<float>> patches;  // These rows replace the tensor's own.

  // The values are rounded to `dtype`.
  void read(const RowId& row, std::span<float> values) const;

  // Whether it is zero outside its patches.
  bool is_sparse() const { return !stored && deviation == 0; }
};

using Inputs = std::map<TensorId, InputTensor>;

// Reads sinks, slopes or scales, as [batch, heads]. It is empty if there is no such input.
std::vector<float> per_head_values(const Inputs& inputs, TensorId tensor);

// If the sample is incomplete, a random dout is zero outside the sampled queries. The reference
// then gets exact dK and dV in linear time.
Inputs inputs_of(const Job& job, const Plan& plan, const Sample& sample, Pattern pattern);

// A sweep times the job's file if it has one, and else the random pattern. Its dout is dense.
Pattern timed_pattern(const Job& job);
Inputs timed_inputs_of(const Job& job, const Plan& plan);

// The slope that ALiBi's paper gives a head, for any number of heads.
double alibi_slope(int64_t head, int64_t heads);

// Reads each head's alibi_slope.
RowReader default_alibi_slopes(int64_t heads);

}  // namespace ringbench
