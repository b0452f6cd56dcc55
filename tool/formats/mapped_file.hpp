// Reads a large file without copying it, and notices if the file is then changed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tool/formats/mapping_guard.hpp"

namespace ringbench {

// What the file system says of a file. Another host may give the same file other numbers.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  // This is the ctime. Unlike the time of modification, no program can set it back.
  int64_t changed_seconds = 0;
  int64_t changed_nanoseconds = 0;

  bool operator==(const FileStamp&) const = default;
};

// A regular file, mapped read-only. One that cannot be opened is refused as bad input.
class MappedFile {
 public:
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // These follow the file if it is written to. If it is truncated, they may all become zeros.
  std::string_view bytes() const { return bytes_; }

  const FileStamp& stamp() const { return stamp_; }

  // Refuses a file that was deleted, replaced or written to, as far as its stamp shows. A write
  // within one tick of the file system's clock, or through a mapping, may not show.
  void require_same_stamp() const;

  // `how` is a verb, such as "changed".
  [[noreturn]] void refuse_change(std::string_view how) const;

 private:
  FileStamp current_stamp() const;  // It is that of whatever file has the path now.

  std::string path_;
  FileStamp stamp_;
  std::string_view bytes_;
  std::optional<MappingGuard> guard_;
};

}  // namespace ringbench
