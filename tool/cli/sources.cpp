#include "tool/cli/sources.hpp"

#include <algorithm>
#include <filesystem>

#include "tool/formats/results/result_reader.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> files_named(const std::string& word) {
  std::error_code error;
  if (word == "-") return {"/dev/stdin"};
  if (!fs::is_directory(word, error)) return {word};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(word, error)) {
    const fs::path& path = entry.path();
    if (canonical(path.extension().string()) == ".json" &&
        !path.filename().string().starts_with('.')) {
      files.push_back(path.string());
    }
  }
  if (error) refuse("cannot read {}: {}", quote(word), error.message());
  if (files.empty()) refuse("the folder {} holds no .json file", quote(word));
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::vector<std::string> result_paths(const std::vector<std::string>& words) {
  std::vector<std::string> paths;
  for (const std::string& word : words) {
    for (const std::string& file : files_named(word)) {
      std::error_code ignored;
      const auto is_same = [&](const std::string& path) {
        return path == file || fs::equivalent(path, file, ignored);
      };
      if (std::ranges::none_of(paths, is_same)) paths.push_back(file);
      if (paths.size() > kMaxSources) refuse("more than the limit of {} files", kMaxSources);
    }
  }
  return paths;
}

std::vector<ResultFile> read_sources(const std::vector<std::string>& paths) {
  std::vector<ResultFile> sources;
  sources.reserve(paths.size());
  for (const std::string& path : paths) sources.push_back({path, read_report(path)});
  return sources;
}

}  // namespace ringbench
