#include "tool/formats/configs/named_file.hpp"

#include <filesystem>

#include "tool/formats/configs/embedded.hpp"
#include "tool/formats/files.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

NamedFile load_named(const BuiltinFolder& shelf, const std::string& name, const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored) || std::filesystem::is_directory(path, ignored)) {
    for (const EmbeddedFile& file : embedded_files()) {
      if (file.folder != shelf.folder || file.name != canonical(name)) continue;
      return {std::string(file.name), text("the {} {}", shelf.noun, file.name),
              std::string(file.content)};
    }
    // Otherwise a path was meant, and reading it says what is wrong with it.
    if (path.find('/') == std::string::npos && !canonical(path).ends_with(".json")) {
      const std::vector<std::string> known = built_in_names(shelf.folder);
      refuse("--{} {} is neither a file nor a built-in {} ({}){}", shelf.flag, quote(name),
             shelf.noun, join(known), suggestion(name, known));
    }
  }
  return {name, quote(path), read_file(path, shelf.most_bytes)};
}

std::vector<std::string> built_in_names(std::string_view folder) {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.folder == folder) names.emplace_back(file.name);
  }
  return names;
}

}  // namespace ringbench
