// Reads NumPy's .npy format: a magic string, a header that is a Python dict, and one array's bytes.
#pragma once

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The bytes that come before the array, as the first 12 claim, but no more than parse_npy accepts.
size_t npy_header_bytes(std::string_view start);

// `whole` is the file, and is not loaded. `start` is its beginning, with at least the header. An
// array of objects is a pickle, and is left unread: its type is Stored::other. `what` names it in
// messages.
StoredTensor parse_npy(std::string_view start, const TensorBytes& whole, const std::string& what);

}  // namespace ringbench
