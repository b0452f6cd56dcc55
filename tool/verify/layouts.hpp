// These functions order the axes of a tensor in a file, and choose a layout for a user's tensors
// when --layout does not give one.
#pragma once

#include "tool/verify/input_file.hpp"

namespace ringbench {

// The shape that a file gives a tensor in `layout`.
std::vector<int64_t> stored_shape(const Shape& shape, Layout layout);

// This is the layout that the files record, if any. Otherwise it is bshd, unless the shapes point
// to another. It refuses files that bshd would read as sequences of one token, if they point to
// none.
Layout likely_layout(const TensorSet& tensors);

// Whether the file was read as bshd, which gives it no more tokens than heads, although another
// layout would fit it as well.
bool is_ambiguous(const InputFile& file);

// Asks for --layout if the file is ambiguous.
void refuse_if_ambiguous(const InputFile& file);

}  // namespace ringbench
