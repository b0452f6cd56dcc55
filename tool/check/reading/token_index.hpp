// These functions read `token_index`, which gives the global token of each row of a rank's file.
#pragma once

#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

// Whether the tensor has, in each file, the rows that token_index describes.
bool is_indexed(const InputFile& file, TensorId tensor);

// This is one more than the highest token.
int64_t indexed_length(const InputFile& file);

// The index places each side that is as long as it says. This refuses one that leaves out a token.
FileShards indexed_shards(const InputFile& file, const Case& c);

}  // namespace ringbench
