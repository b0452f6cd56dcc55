// The layout of tensors when --layout does not give it.
#pragma once

#include "tool/verify/input_file.hpp"

namespace ringbench {

// The one that the files record; else bshd, unless the shapes speak for bhsd.
Layout likely_layout(const TensorSet& tensors);

// Asks for --layout if bshd gives the file no more tokens than heads, and bhsd would fit it too.
void refuse_if_ambiguous(const InputFile& file);

}  // namespace ringbench
