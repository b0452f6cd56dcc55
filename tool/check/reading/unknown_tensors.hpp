// These functions deal with tensors whose names mean nothing here. To ignore one that is a mask or
// a result would be to pass what was not judged.
#pragma once

#include "tool/verify/input_file.hpp"

namespace ringbench {

// Refuses an unknown tensor that could be a mask or a result, and gives the nearest known name.
void refuse_unknown_tensors(const InputFile& file, const Case& c);

// Says which flag gives what an ignored number seems to hold, such as --scale for softmax_scale.
std::vector<std::string> notes_on_ignored_settings(const TensorSet& tensors);

}  // namespace ringbench
