// Finds and reads the result files that `report` and `compare` are given.
#pragma once

#include "tool/problem/result_file.hpp"

namespace ringbench {

constexpr size_t kMaxSources = 256;

// A folder stands for the .json files in it, and "-" for standard input. A file counts once.
std::vector<std::string> result_paths(const std::vector<std::string>& words);

std::vector<ResultFile> read_sources(const std::vector<std::string>& paths);

}  // namespace ringbench
