// A CheckInput is what `check` was given: the inputs of attention, the outputs that another
// implementation computed from them, and the rows of those that are to be judged.
#pragma once

#include "tool/verify/input_file.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// The outputs that `check` can judge, in the order in which they are computed.
std::vector<TensorId> judged_tensors();

struct CheckInput {
  Job job;
  Plan plan;
  InputFile file;
  Inputs inputs;
  std::vector<TensorId> outputs;         // The files hold these of judged_tensors().
  std::vector<RowId> nonzero_dout_rows;  // Only these queries contribute to dK and dV.
  Sample sample;                         // It has no padding, which other stacks leave undefined.

  const Case& c() const { return job.c; }
  bool has_output(TensorId tensor) const { return std::ranges::count(outputs, tensor) > 0; }
};

// Refuses files that do not fit the job.
CheckInput check_input_of(const Job& job, InputFile file);

// The file's inputs for `c`, which may differ from the case that the flags describe.
Inputs inputs_from(const InputFile& file, const Case& c);

// The rows of an input that are neither padding nor all zeros.
std::vector<RowId> nonzero_rows(const CheckInput& input, TensorId tensor);

// Estimates the time that the reference needs, on one core, for the queries that dK and dV depend
// on.
double key_gradient_seconds(const CheckInput& input);

}  // namespace ringbench
