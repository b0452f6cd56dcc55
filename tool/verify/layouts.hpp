// These functions order the axes of a tensor in a file, and choose a layout for a user's tensors
// when --layout does not give one.
#pragma once

#include "tool/verify/input_file.hpp"

namespace ringbench {

// The shape that a file gives a tensor in `layout`.
std::vector<int64_t> stored_shape(const Shape& shape, Layout layout);

// This is the layout that the files record, if any. Otherwise it is bshd, unless the shapes point
// to bhsd.
Layout likely_layout(const TensorSet& tensors);

// Asks for --layout if bshd gives the file no more tokens than heads, and bhsd would fit it too.
void refuse_if_ambiguous(const InputFile& file);

}  // namespace ringbench
