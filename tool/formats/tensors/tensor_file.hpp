// Tells the format of a safetensors, .npz or .npy file, and lists its tensors. Only headers are
// read: a tensor's bytes are loaded when they are first used.
#pragma once

#include <filesystem>

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

// The content tells the format, whatever the extension, and must outlive the tensors. The one
// tensor of a .npy file is named by the stem of `path`.
TensorFile parse_tensor_file(std::string_view content, const std::string& path);

// The bytes that say what the tensors are. An archive gives none, because the header of a member
// lies within its range.
std::string_view header_of_tensor_file(std::string_view content);

// Whether a file of a folder or of an archive is read as a tensor.
bool names_an_array(const std::filesystem::path& path);

// Adds the tensor of the .npy file at `path`, under the stem of that.
void add_npy_file(TensorFile& file, std::string_view content, const std::string& path);

}  // namespace ringbench
