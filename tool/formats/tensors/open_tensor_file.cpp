#include "tool/formats/tensors/open_tensor_file.hpp"

#include <set>

#include "tool/base/boot_id.hpp"
#include "tool/formats/tensors/tensor_file.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> arrays_in_folder(const std::string& path) {
  std::set<fs::path> arrays;
  std::string unread;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    const fs::path& file = entry->path();
    if (names_an_array(file)) arrays.insert(file);
    if (names_other_tensors(file)) unread = std::max(unread, file.filename().string());
  }
  if (error) refuse("cannot read {}: {}", quote(path), error.message());
  if (arrays.empty()) {
    refuse("{} is a folder without .npy files or a capture; name the tensor files themselves",
           quote(path));
  }
  if (!unread.empty()) {
    refuse(
        "only the .npy files of a folder are read, but {} also holds {}; name the tensor files "
        "themselves",
        quote(path), quote(unread));
  }
  return arrays;
}

}  // namespace

bool names_other_tensors(const fs::path& path) {
  constexpr std::array<std::string_view, 4> kExtensions = {".safetensors", ".npz", ".pt", ".pth"};
  return std::ranges::count(kExtensions, canonical(path.extension().string())) > 0 &&
         !path.stem().string().starts_with('.');
}

std::shared_ptr<const OpenTensorFile> OpenTensorFile::at(const std::string& path) {
  static std::mutex mutex;
  // It is never destroyed, since threads and other processes may read the tensors until the end.
  static auto& opened = *new std::map<std::string, std::shared_ptr<const OpenTensorFile>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const OpenTensorFile>& file = opened[path];
  if (!file) file = std::make_shared<const OpenTensorFile>(path);
  return file;
}

// The header's checksum is taken before it is parsed, so that no change can fall between the two.
OpenTensorFile::Member::Member(const std::string& path)
    : file(path), header(header_of_tensor_file(file.bytes())) {
  FileRange::load({&header}, reading_hooks.poll);
}

OpenTensorFile::OpenTensorFile(const std::string& path) {
  try {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      read_folder(path);
    } else {
      read_file(path);
    }
  } catch (const Error& error) {
    // A file that changes while it is parsed looks damaged.
    if (error.code() == ExitCode::bad_input) require_same_stamps();
    throw;
  }
  require_same_stamps();

  std::string stamps = boot_id();
  for (const Member& member : members_) {
    const FileStamp& stamp = member.file.stamp();
    stamps += text(" {} {} {} {} {}", stamp.device, stamp.inode, stamp.size, stamp.changed_seconds,
                   stamp.changed_nanoseconds);
  }
  identity_ = std::hash<std::string>()(stamps);
}

void OpenTensorFile::read_file(const std::string& path) {
  Member& member = members_.emplace_back(path);
  contents_ = parse_tensor_file(member.file.bytes(), path);
  for (const auto& [name, tensor] : contents_.tensors)
    member.tensors.push_back(tensor.bytes.range());
}

void OpenTensorFile::read_folder(const std::string& path) {
  for (const fs::path& array : arrays_in_folder(path)) {
    Member& member = members_.emplace_back(array);
    add_npy_file(contents_, member.file.bytes(), array);
    member.tensors = {contents_.tensors.at(array.stem()).bytes.range()};
  }
}

void OpenTensorFile::require_same_stamps() const {
  for (const Member& member : members_) member.file.require_same_stamp();
}

void OpenTensorFile::require_unchanged(const Poll& poll) const {
  for (const Member& member : members_) {
    member.file.require_same_stamp();
    const auto has_changed = [&](const FileRange* range) { return range->has_changed(poll); };
    if (has_changed(&member.header) || std::ranges::any_of(member.tensors, has_changed)) {
      member.file.require_same_stamp();  // By now it may be able to say how.
      member.file.refuse_change("changed");
    }
  }
}

}  // namespace ringbench
