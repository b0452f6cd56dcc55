#include "tool/formats/tensors/tensor_file.hpp"

#include "tool/formats/tensors/file_range.hpp"
#include "tool/formats/tensors/npy.hpp"
#include "tool/formats/tensors/safetensors.hpp"
#include "tool/formats/tensors/zip.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

// A pickle begins with 0x80 and its protocol, from 2 to 5. So does a safetensors file whose header
// is 640 (0x280) bytes long, but there the header's brace follows the 8 bytes of that length.
bool is_pickle(std::string_view content) {
  return content.size() > 8 && content[0] == '\x80' && content[1] >= 2 && content[1] <= 5 &&
         content[8] != '{';
}

// The path as a string of Python's, for code that the user may copy.
std::string python_string(const std::string& path) {
  std::string escaped;
  for (const char c : path) {
    if (c == '\\' || c == '\'') escaped += '\\';
    escaped += c;
  }
  return text("'{}'", escape_text(escaped, Escape::ascii_controls));
}

[[noreturn]] void refuse_pickle(const std::string& path) {
  refuse(
      "{0} is a pickle, which only Python can read; convert it with: import torch, "
      "safetensors.torch as st; st.save_file({{n: t.detach().contiguous().clone() for n, t in "
      "torch.load({0}, map_location='cpu').items() if torch.is_tensor(t)}}, {1})",
      python_string(path), python_string(fs::path(path).replace_extension("safetensors").string()));
}

TensorBytes range_of(std::string_view stored) {
  return {std::make_shared<FileRange>(stored), 0, stored.size()};
}

// The tensor is named by the stem of `array`.
void add_array(TensorFile& file, const fs::path& array, StoredTensor tensor,
               const std::string& what) {
  if (!file.tensors.emplace(array.stem().string(), std::move(tensor)).second) {
    refuse("{} is there twice; keep one", what);
  }
}

TensorFile parse_single_npy(std::string_view content, const std::string& path) {
  TensorFile file;
  add_npy_file(file, content, path);
  const StoredTensor& array = file.tensors.begin()->second;
  if (array.type == Stored::other && is_pickle(content.substr(array.bytes.offset()))) {
    refuse(
        "{0} holds a pickle, which only Python can read; convert it with: import numpy as np; "
        "np.savez({1}, **np.load({0}, allow_pickle=True).item())",
        python_string(path), python_string(fs::path(path).replace_extension("npz").string()));
  }
  return file;
}

StoredTensor parse_member(const ZipMember& member) {
  // Nearly every header lies within these. A member that does so too is verified at once.
  constexpr size_t kFirstBytes = 1024;
  if (member.size <= kFirstBytes) unpack(member, [](std::string_view) { reading_hooks.poll(); });
  std::string start = start_of(member, kFirstBytes);
  const size_t header_bytes = npy_header_bytes(start);
  if (header_bytes > start.size()) start = start_of(member, header_bytes);
  return parse_npy(start, {std::make_shared<FileRange>(member), 0, member.size}, member.label);
}

TensorFile parse_npz(std::string_view content, const std::string& path) {
  TensorFile file;
  for (const ZipMember& member : zip_members(content, quote(path))) {
    if (member.name.ends_with("data.pkl")) refuse_pickle(path);  // torch.save writes this member.
    if (names_an_array(member.name))
      add_array(file, member.name, parse_member(member), member.label);
  }
  allow_inflating_for(content.size());
  return file;
}

}  // namespace

// Hidden files are skipped, because a Mac adds one for each file when it zips a folder.
bool names_an_array(const fs::path& path) {
  return canonical(path.extension().string()) == ".npy" && !path.stem().string().starts_with('.');
}

void add_npy_file(TensorFile& file, std::string_view content, const std::string& path) {
  add_array(file, path, parse_npy(content, range_of(content), quote(path)), quote(path));
}

TensorFile parse_tensor_file(std::string_view content, const std::string& path) {
  if (content.starts_with(kNpyMagic)) return parse_single_npy(content, path);
  if (is_zip(content)) return parse_npz(content, path);
  if (is_pickle(content)) refuse_pickle(path);
  TensorFile file = parse_safetensors(content, quote(path));
  for (auto& [name, tensor] : file.tensors) tensor.bytes = range_of(tensor.bytes);
  return file;
}

std::string_view header_of_tensor_file(std::string_view content) {
  if (content.starts_with(kNpyMagic)) return content.substr(0, npy_header_bytes(content));
  if (is_zip(content)) return {};
  return content.substr(0, safetensors_header_bytes(content));
}

}  // namespace ringbench
