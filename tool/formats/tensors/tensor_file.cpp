#include "tool/formats/tensors/tensor_file.hpp"

#include <filesystem>

#include "tool/formats/files.hpp"
#include "tool/formats/mapped_file.hpp"
#include "tool/formats/tensors/npy.hpp"
#include "tool/formats/tensors/safetensors.hpp"
#include "tool/formats/tensors/zip.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

// Hidden files are skipped, because a Mac adds one for each file when it zips a folder.
bool names_an_array(const fs::path& path) {
  return canonical(path.extension().string()) == ".npy" && !path.stem().string().starts_with('.');
}

// A folder's reader would pass over these, though they may hold results.
bool names_other_tensors(const fs::path& path) {
  constexpr std::array<std::string_view, 4> kExtensions = {".safetensors", ".npz", ".pt", ".pth"};
  return std::ranges::count(kExtensions, canonical(path.extension().string())) > 0 &&
         !path.stem().string().starts_with('.');
}

// A pickle begins with 0x80 and its protocol, from 2 to 5. So does a safetensors file whose header
// is 640 (0x280) bytes long, but there the header's brace follows the 8 bytes of that length.
bool is_pickle(std::string_view content) {
  return content.size() > 8 && content[0] == '\x80' && content[1] >= 2 && content[1] <= 5 &&
         content[8] != '{';
}

[[noreturn]] void refuse_pickle(const std::string& path) {
  refuse(
      "{0} is a pickle, which only Python can read; convert it with: import torch, "
      "safetensors.torch as st; st.save_file({{n: t.detach().contiguous().clone() for n, t in "
      "torch.load({0}, map_location='cpu').items() if torch.is_tensor(t)}}, {1})",
      quote(path), quote(fs::path(path).replace_extension("safetensors").string()));
}

// The tensor is named by the stem of `array`.
void add_array(TensorFile& file, const fs::path& array, std::string_view content,
               const std::string& what) {
  if (!file.tensors.emplace(array.stem().string(), parse_npy(content, what)).second) {
    refuse("{} is there twice; keep one", what);
  }
}

TensorFile parse_single_npy(std::string_view content, const std::string& path) {
  TensorFile file;
  add_array(file, path, content, quote(path));
  const StoredTensor& array = file.tensors.begin()->second;
  if (array.type == Stored::other && is_pickle(array.bytes)) {
    refuse(
        "{0} holds a pickle, which only Python can read; convert it with: import numpy as np; "
        "np.savez({1}, **np.load({0}, allow_pickle=True).item())",
        quote(path), quote(fs::path(path).replace_extension("npz").string()));
  }
  return file;
}

TensorFile parse_npz(std::string_view content, const std::string& path) {
  TensorFile file;
  for (const ZipMember& member : zip_members(content, quote(path))) {
    if (member.name.ends_with("data.pkl")) refuse_pickle(path);  // torch.save writes this member.
    if (!names_an_array(member.name)) continue;
    const std::string what = text("{} in {}", quote(member.name), quote(path));
    add_array(file, member.name, unpack(member, file.storage, what), what);
  }
  return file;
}

// Maps the file at `path` for as long as `file` lives.
std::string_view map_into(TensorFile& file, const std::string& path) {
  const auto mapped = std::make_shared<const MappedFile>(path);
  file.storage.push_back(mapped);
  return mapped->bytes();
}

TensorFile read_folder(const std::string& path) {
  TensorFile file;
  std::string unread;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    const fs::path& array = entry->path();
    if (names_an_array(array)) add_array(file, array, map_into(file, array), quote(array.string()));
    if (names_other_tensors(array)) unread = std::max(unread, array.filename().string());
  }
  if (error) refuse("cannot read {}: {}", quote(path), error.message());
  if (file.tensors.empty()) {
    refuse("{} is a folder without .npy files; name the tensor files themselves", quote(path));
  }
  if (!unread.empty()) {
    refuse(
        "only the .npy files of a folder are read, but {} also holds {}; name the tensor files "
        "themselves",
        quote(path), quote(unread));
  }
  return file;
}

}  // namespace

TensorFile parse_tensor_file(std::string_view content, const std::string& path) {
  if (content.starts_with(kNpyMagic)) return parse_single_npy(content, path);
  if (is_zip(content)) return parse_npz(content, path);
  if (is_pickle(content)) refuse_pickle(path);
  return parse_safetensors(content, quote(path));
}

TensorFile read_tensor_file(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return read_folder(path);
  const auto mapped = std::make_shared<const MappedFile>(path);
  TensorFile file = parse_tensor_file(mapped->bytes(), path);
  file.storage.push_back(mapped);
  return file;
}

}  // namespace ringbench
