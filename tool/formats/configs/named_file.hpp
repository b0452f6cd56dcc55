// A flag's value that is either a file or the name of one under configs/.
#pragma once

#include <string>
#include <vector>

namespace ringbench {

struct BuiltinFolder {
  std::string_view flag;
  std::string_view folder;  // of configs/
  std::string_view noun;    // for one of its files
  size_t most_bytes;        // of a user's own
};

struct NamedFile {
  std::string name;  // the built-in name, or the path as it was given
  std::string what;  // for messages
  std::string content;
};

// The file at `path` if there is one, and else the shelf's file of that name.
NamedFile load_named(const BuiltinFolder& shelf, const std::string& name, const std::string& path);

std::vector<std::string> built_in_names(std::string_view folder);

}  // namespace ringbench
