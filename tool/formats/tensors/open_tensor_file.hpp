// A tensor file, or a folder of .npy files, that is mapped into memory and watched for changes.
#pragma once

#include <deque>
#include <filesystem>

#include "tool/formats/mapped_file.hpp"
#include "tool/formats/tensors/file_range.hpp"
#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

// Whether a file of a folder may hold tensors, though it is not a .npy file.
bool names_other_tensors(const std::filesystem::path& path);

class OpenTensorFile {
 public:
  // A process opens each path once and keeps it open. All its cases thus see one version of the
  // file, and nothing is inflated twice.
  static std::shared_ptr<const OpenTensorFile> at(const std::string& path);

  explicit OpenTensorFile(const std::string& path);

  const TensorFile& contents() const { return contents_; }

  // It is equal in two processes if they have the very same files mapped, on one host.
  uint64_t identity() const { return identity_; }

  // Both refuse a file that is no longer what was opened. The first only asks the file system, and
  // the second also reads again all that has been loaded.
  void require_same_stamps() const;
  void require_unchanged(const Poll& poll) const;

 private:
  struct Member {
    explicit Member(const std::string& path);

    MappedFile file;
    FileRange header;
    std::vector<const FileRange*> tensors;
  };

  void read_file(const std::string& path);
  void read_folder(const std::string& path);

  std::deque<Member> members_;  // Only a folder has more than one.
  TensorFile contents_;
  uint64_t identity_ = 0;
};

}  // namespace ringbench
