// Any of the files in which people save tensors: safetensors, .npz, .npy, or a folder of .npy.
#pragma once

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

// The format is told by the content. The tensors point into it, unless they were compressed. A
// .npy file's one tensor is named by `path`.
TensorFile parse_tensor_file(std::string_view content, const std::string& path);

// Maps files rather than reading them.
TensorFile read_tensor_file(const std::string& path);

}  // namespace ringbench
