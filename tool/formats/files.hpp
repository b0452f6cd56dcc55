// Reading a file without copying it, and replacing one without ever leaving half of it.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ringbench {

// A regular file, mapped read-only. One that cannot be opened is bad input.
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

// A small file, or a pipe such as <(...). Refuses more than `limit` bytes.
std::string read_file(const std::string& path, size_t limit);

// For a file's name. A process id would not do: containers and hosts that share a folder repeat
// them.
std::string unique_word();

bool is_standard_output(const std::string& path);

// Whether `path` is that, a device or a pipe: something that takes one write and no replacing.
bool is_stream(const std::string& path);

bool same_file(const std::string& first, const std::string& second);

// Fails now if replace_file would fail for want of a folder or of permission.
void require_writable(const std::string& path);

// Writes the parts to a new file beside `path` and renames it over `path`. A link is followed.
void replace_file(const std::string& path, std::span<const std::string_view> parts);

}  // namespace ringbench
