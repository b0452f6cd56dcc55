// These functions read the tensors that hold ids, indices and flags, in whatever type they were
// saved.
#pragma once

#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

using TokenValues = reference::ByBatchRow<int64_t>;

// All the elements of a small tensor, with the last axis varying fastest. It has at most two axes.
// This refuses a float that is not a whole number.
TokenValues whole_numbers_of(const TensorPart& part);

// Refuses a list that is far longer than the tokens, before it is inflated and copied.
void require_few_entries(const TensorPart& part, int64_t tokens);

// Views a tensor that has one value for each token: [tokens], [1, tokens] or [batch, tokens].
std::vector<StoredView> token_views(const InputFile& file, TensorId tensor);

// Reads such a tensor in the order of the side's tokens, whether it is whole or sharded.
TokenValues token_values(const PlacedFiles& files, TensorId tensor, Side side);

// The side that such a tensor is for: the keys, unless it fits only the queries.
Side side_that_fits(const PlacedFiles& files, TensorId tensor);

// Whether the number is whole, and small enough to have been saved exactly.
bool is_whole_number(double value);

}  // namespace ringbench
