// Reads NumPy's .npy format: a magic string, a header that is a Python dict, and one array's bytes.
#pragma once

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The tensor points into `content`. An array of objects is a pickle, and is left unread: its type
// is Stored::other. `what` names it in messages.
StoredTensor parse_npy(std::string_view content, const std::string& what);

}  // namespace ringbench
