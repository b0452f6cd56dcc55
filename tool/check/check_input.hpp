// What `check` has to go on: the inputs, what another implementation claims came of them, and the
// reference's answer for the checked rows.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {

// The tensors that can be judged, in the order in which they are computed.
std::vector<TensorId> judged_tensors();

struct CheckInput {
  Job job;
  Plan plan;
  InputFile file;
  Inputs inputs;
  std::vector<TensorId> claimed;         // those of judged_tensors() that the files hold
  std::vector<RowId> nonzero_dout_rows;  // the queries whose dout is not zero
  Sample sample;                         // without padding, which other stacks leave undefined
  Expected expected;                     // empty until `judge`

  const Case& c() const { return job.c; }
  bool claims(TensorId name) const { return std::ranges::count(claimed, name) > 0; }
};

// Refuses files that do not fit the job.
CheckInput check_input_of(const Job& job, InputFile file);

// The file's inputs for `c`, which may be another case than the one claimed.
Inputs inputs_from(const InputFile& file, const Case& c);

// Roughly what the reference needs, on one core, for the queries that dK and dV depend on.
double key_gradient_seconds(const CheckInput& input);

// Widens the bounds by the roundings that other people's kernels make and ours do not.
void allow_for_other_kernels(Expected& expected, const CheckInput& input);

// Fills in `expected`, and gives the verdict on each claimed tensor.
std::vector<Check> judge(CheckInput& input, ParallelFor& parallel);

// The norm of a row's error; infinite if a value is not finite where the reference's is.
double row_error(std::span<const float> actual, const ExpectedRow& expected);

}  // namespace ringbench
