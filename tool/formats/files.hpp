// Reads a small file, and replaces one so that a reader never sees half of it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace ringbench {

// Throws the error for a file that could not be opened or read, from errno.
[[noreturn]] void cannot_read(const std::string& path);

// Reads a small file, or a pipe such as <(...), whole. It refuses more than `limit` bytes.
std::string read_file(const std::string& path, size_t limit);

// Eight random hexadecimal digits, to make a file's name unique. A process id would not do, because
// containers and hosts that share a folder have the same ids.
std::string unique_word();

// Whether `path` is "-", /dev/stdout or another name for descriptor 1.
bool is_standard_output(const std::string& path);

// Whether `path` names an open descriptor, a device or a pipe. Those can be written to, but what
// was written cannot be replaced.
bool is_stream(const std::string& path);

// Whether replacing `path` would lose something, because it is a regular file that is not empty.
bool has_contents(const std::string& path);

// Whether two paths lead to one file, or would if it existed.
bool same_file(const std::string& first, const std::string& second);

// Fails now if replace_file would later fail for want of a folder or of permission.
void require_writable(const std::string& path);

// Writes the parts, one after another, under a temporary name beside `path`, and renames that file
// over `path`. A symbolic link is followed, and a file that is replaced keeps its permissions. A
// stream is written directly. `poll` is called between writes; if it throws, the old file stays.
// SIGKILL during a write also leaves the old file, with a .ringbench-*.tmp beside it.
void replace_file(
    const std::string& path, std::span<const std::string_view> parts,
    const std::function<void()>& poll = [] {});

}  // namespace ringbench
