// Reads a large file without copying it.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

// A regular file, mapped read-only. One that cannot be opened is refused as bad input.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace ringbench
