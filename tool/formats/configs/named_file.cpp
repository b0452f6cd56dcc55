#include "tool/formats/configs/named_file.hpp"

#include <filesystem>

#include "tool/formats/configs/embedded.hpp"
#include "tool/formats/files.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Hugging Face names a model as owner/name, which differs from a path in that no such folder
// exists.
bool is_hub_name(const std::filesystem::path& path) {
  const std::filesystem::path owner = path.parent_path();
  std::error_code ignored;
  return !owner.empty() && !owner.has_parent_path() && !std::filesystem::exists(owner, ignored);
}

}  // namespace

NamedFile load_named(const ConfigKind& kind, const std::string& name, const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored) || std::filesystem::is_directory(path, ignored)) {
    for (const EmbeddedFile& file : embedded_files()) {
      if (file.folder != kind.folder || file.name != canonical(name)) continue;
      return {.name = std::string(file.name),
              .what = text("the {} {}", kind.noun, file.name),
              .content = std::string(file.content)};
    }
    // If a path was meant, the attempt to read it below says what is wrong with it.
    const bool is_json = canonical(path).ends_with(".json");
    const bool looks_like_path = path.find('/') != std::string::npos && !is_hub_name(path);
    if (!is_json && !looks_like_path) {
      const std::string without_owner = canonical(std::filesystem::path(name).filename().string());
      const std::vector<std::string> known = built_in_names(kind);
      refuse("--{} {} is neither a file nor a built-in {} ({}){}", kind.flag, quote(name),
             kind.noun, join(known), suggestion(without_owner, known));
    }
  }
  return {.name = name, .what = quote(path), .content = read_file(path, kind.most_bytes)};
}

std::vector<std::string> built_in_names(const ConfigKind& kind) {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.folder == kind.folder) names.emplace_back(file.name);
  }
  return names;
}

}  // namespace ringbench
