// Loads what a flag names, which is either a user's file or one of the built-in files of configs/.
#pragma once

#include <string>
#include <vector>

namespace ringbench {

// One kind of file that a flag can name: suites, models or hardware profiles.
struct ConfigKind {
  std::string_view flag;
  std::string_view folder;  // The folder of configs/ that holds the built-in ones.
  std::string_view noun;    // What messages call a built-in one.
  size_t most_bytes;        // A larger file of the user's is refused.
};

struct NamedFile {
  std::string name;  // The built-in name, or the path as it was given.
  std::string what;  // What messages call it.
  std::string content;
};

// Gives the file at `path` if there is one, and else the built-in file called `name`.
NamedFile load_named(const ConfigKind& kind, const std::string& name, const std::string& path);

std::vector<std::string> built_in_names(const ConfigKind& kind);

}  // namespace ringbench
