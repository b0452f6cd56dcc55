// Reads and writes the safetensors format: an 8-byte length, a JSON header of that length, and the
// tensors' bytes.
#pragma once

#include <functional>

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

// The bytes that come before the tensors, as the first 8 claim, but no more than
// parse_safetensors accepts.
size_t safetensors_header_bytes(std::string_view start);

// The tensors point into `content`. `what` names it in messages.
TensorFile parse_safetensors(std::string_view content, const std::string& what);

// The tensors must be little-endian and row-major, and of a type other than Stored::other. `poll`
// is called between writes, and may throw.
void write_safetensors(const std::string& path, const TensorFile& file,
                       const std::function<void()>& poll);

}  // namespace ringbench
