// Reads tensors from a safetensors, .npz or .npy file, or from a folder of .npy files.
#pragma once

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

// The content tells the format, whatever the extension. The tensors point into `content`, unless
// they were compressed. The one tensor of a .npy file is named by the stem of `path`.
TensorFile parse_tensor_file(std::string_view content, const std::string& path);

// The files are mapped into memory, and not copied.
TensorFile read_tensor_file(const std::string& path);

}  // namespace ringbench
