// This reads which tokens are padding, from the flags and from an attention_mask of two axes.
#pragma once

#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

// Whether the files have an attention_mask with a value for each key, and not for each pair.
bool has_padding_mask(const TensorSet& tensors);

// These are the case's rules without its documents, and with the keys that the files mark as real.
reference::MaskRules read_padding(const PlacedFiles& files);

}  // namespace ringbench
