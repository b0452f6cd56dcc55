// These functions gather a case's tensors in token order, for --save and --save-inputs.
#pragma once

#include "tool/base/parallel_for.hpp"
#include "tool/formats/tensors/stored_tensor.hpp"
#include "tool/verify/observed.hpp"

namespace ringbench {

TensorFile file_of_inputs(const Case& c, const Inputs& inputs, ParallelFor& parallel);

// Adds a tensor of the case's whole shape.
void add_tensor(TensorFile& file, const Case& c, TensorId tensor, const RowReader& read);

// Adds what the ranks computed. `by_rank` holds each rank's whole outputs, in port order. The
// ranks' page pools become one cache, with one table for each sequence.
void add_outputs(TensorFile& file, const Case& c, const Plan& plan,
                 const std::vector<std::vector<Observed>>& by_rank);

}  // namespace ringbench
