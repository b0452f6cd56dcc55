// This reads a mask that has a value for each pair of a query and a key, or broadcasts to one. It
// is read where it lies in the file, and never copied.
#pragma once

#include "tool/base/parallel_for.hpp"
#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

// One rule of a mask, with the words that describe it to the user.
struct MaskPattern {
  reference::AddBias add_bias;
  std::string words;
};

// These are attn_mask and an attention_mask of four axes, as far as the files have them.
std::vector<TensorId> dense_masks_in(const TensorSet& tensors);

MaskPattern read_dense_mask(const PlacedFiles& files, TensorId tensor, ParallelFor& parallel);

}  // namespace ringbench
