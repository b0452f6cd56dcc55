// Finds and reads the result files that `report` and `compare` are given.
#pragma once

#include "tool/problem/result_file.hpp"

namespace ringbench {

constexpr size_t kMaxSources = 256;

// A folder stands for the .json files in it, and "-" for standard input. A file counts once.
std::vector<std::string> result_paths(const std::vector<std::string>& words);

// Refuses an output that would replace one of the inputs.
void require_not_an_input(std::string_view flag, const std::string& output,
                          const std::vector<std::string>& inputs);

std::vector<ResultFile> read_sources(const std::vector<std::string>& paths);

}  // namespace ringbench
