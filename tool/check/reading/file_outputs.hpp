// This reads the outputs that are to be judged.
#pragma once

#include "tool/check/check_input.hpp"
#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

// The outputs that `check` can judge, in the order in which they are computed.
std::vector<TensorId> judgeable_outputs();

// Those of them that the files hold.
std::vector<TensorId> outputs_in(const TensorSet& tensors);

// Whether the files' copies of dsinks differ, and so are the ranks' shares of it.
bool dsinks_are_shares(const InputFile& file);

std::map<TensorId, GivenOutput> read_outputs(const PlacedFiles& files);

// Under --shards partial, each rank has outputs of its own for all the queries.
std::vector<std::map<TensorId, GivenOutput>> read_partial_outputs(const PlacedFiles& files);

// The sum of the ranks' shares of dsinks.
GivenOutput summed_dsinks(const std::vector<RowReader>& shares, DType saved_as);

}  // namespace ringbench
